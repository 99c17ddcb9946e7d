#include "analyze/replay/catalog.h"

#include <string.h>

#include "analyze/replay/player.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/messages.h"

static const struct known {
	const char *name, *package, *libraries[5];
} catalog[] = {
	{ "glibc", "libc6", { "" } },
	{ "jemalloc", "libjemalloc2", { "libjemalloc.so.2", "libjemalloc.so.1", "libjemalloc.so" } },
	{ "tcmalloc",
	  "libtcmalloc-minimal4",
	  { "libtcmalloc_minimal.so.4", "libtcmalloc.so.4", "libtcmalloc_minimal.so", "libtcmalloc.so" } },
	{ "mimalloc",
	  "libmimalloc-dev",
	  { "libmimalloc.so.3", "libmimalloc.so.2", "libmimalloc.so.1", "libmimalloc.so" } },
	{ "tbbmalloc", "libtbbmalloc2", { "libtbbmalloc_proxy.so.2" } },
	{ "snmalloc", NULL, { "libsnmallocshim.so" } },
	{ "hoard", NULL, { "libhoard.so" } },
};

enum outcome { FOUND, ABSENT, UNUSABLE };

static enum outcome judge(const struct score *score, struct error *err)
{
	switch (score->verdict) {
	case PROBE_SERVES:
		return FOUND;
	case PROBE_NOT_LOADED:
		error_set(err, "cannot load it: %s", score->failure);
		return ABSENT;
	case PROBE_PASSES_ON:
		error_set(err, "%s passes its calls on to glibc; name an allocator that serves them itself",
			  score->server);
		return UNUSABLE;
	default:
		error_set(err, "it would not be the one measured, since %s serves %s; %s", score->server,
			  score->function,
			  *score->library ? "name a build of it that replaces malloc" : "see /etc/ld.so.preload");
		return UNUSABLE;
	}
}

static enum outcome try_library(struct allocator *allocator, const char *library, struct error *err)
{
	free(allocator->library);
	allocator->library = must_strdup(library);
	AUTO(player_deinit) struct player player = PLAYER_NONE;
	if (!player_init(&player, JOB_PROBE, err))
		return UNUSABLE;
	snprintf(player.score->library, sizeof player.score->library, "%s", library);
	if (!player_start(&player, allocator, err))
		return UNUSABLE;
	enum outcome outcome = judge(player.score, err);
	if (outcome == FOUND)
		allocator->file = must_strdup(player.score->server);
	return outcome;
}

static enum outcome find_known(struct allocator *allocator, const struct known *known, struct error *err)
{
	for (const char *const *library = known->libraries; *library; library++) {
		enum outcome outcome = try_library(allocator, *library, err);
		if (outcome != ABSENT)
			return outcome;
	}
	error_set(err, "it is not installed; install it%s%s%s, or give its library's path to --allocator",
		  known->package ? " (Debian: " : "", known->package ?: "", known->package ? ")" : "");
	return ABSENT;
}

static bool find_file(struct allocator *allocator, struct error *err)
{
	AUTO_FREE char *path = realpath(allocator->name, NULL);
	if (!path && strchr(allocator->name, '/'))
		return fail_errno(err, "cannot open it");
	const char *library = path ?: allocator->name;
	if (strpbrk(library, " :"))
		return fail(err,
			    "the loader cannot preload a path with a space or a colon; copy the library elsewhere");
	return try_library(allocator, library, err) == FOUND;
}

static bool find(struct allocator *allocator, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(catalog); i++)
		if (strcmp(allocator->name, catalog[i].name) == 0)
			return find_known(allocator, &catalog[i], err) == FOUND;
	if (strchr(allocator->name, '/') || strstr(allocator->name, ".so"))
		return find_file(allocator, err);
	return fail(err, "no such allocator; give --allocator a library's path, or one of glibc, jemalloc, tcmalloc, "
			 "mimalloc, tbbmalloc, snmalloc and hoard");
}

bool catalog_find(struct allocator *allocator, struct error *err)
{
	return find(allocator, err) || fail_within(err, "%s", allocator->name);
}

bool catalog_add_installed(struct allocators *allocators, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(catalog); i++) {
		struct allocator allocator = { .name = must_strdup(catalog[i].name) };
		enum outcome outcome = find_known(&allocator, &catalog[i], err);
		if (outcome == FOUND) {
			*ARRAY_APPEND(allocators) = allocator;
			continue;
		}
		free(allocator.name);
		free(allocator.library);
		if (!allocators->count)
			return fail_within(err, "%s", catalog[i].name);
		if (outcome == UNUSABLE)
			say_as("heaptrack-replay", "%s is left out: %s", catalog[i].name, err->text);
	}
	return true;
}
