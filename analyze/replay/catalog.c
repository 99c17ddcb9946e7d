#include "analyze/replay/catalog.h"

#include <string.h>

#include "analyze/replay/player.h"
#include "common/base/cleanup.h"
#include "common/base/known_allocators.h"
#include "common/base/macros.h"
#include "common/base/messages.h"

#define CATALOG_ENTRY(name, has_own_entries, variable_prefix, package, ...) { name, package, { __VA_ARGS__ } },

static const struct known {
	const char *name, *package, *libraries[5];
} catalog[] = { { "glibc", "libc6", { "" } }, KNOWN_ALLOCATORS(CATALOG_ENTRY) };

enum outcome { FOUND, ABSENT, UNUSABLE };

static enum outcome outcome_of_probe(const struct mailbox *mailbox, struct error *err)
{
	switch (mailbox->verdict) {
	case PROBE_SERVES:
		return FOUND;
	case PROBE_NOT_LOADED:
		error_set(err, "cannot load it: %s", mailbox->failure);
		return ABSENT;
	case PROBE_PASSES_ON:
		error_set(err, "%s passes its calls on to glibc; name an allocator that serves them itself",
			  mailbox->server);
		return UNUSABLE;
	default:
		error_set(err, "it would not be the one measured, since %s serves %s; %s", mailbox->server,
			  mailbox->function,
			  *mailbox->library ? "name a build of it that replaces malloc" : "see /etc/ld.so.preload");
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
	snprintf(player.mailbox->library, sizeof player.mailbox->library, "%s", library);
	if (!player_start(&player, allocator, err))
		return UNUSABLE;
	enum outcome outcome = outcome_of_probe(player.mailbox, err);
	if (outcome == FOUND)
		allocator->file = must_strdup(player.mailbox->server);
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
	if (strchr(allocator->name, '='))
		return fail(err, "a setting is an environment variable in upper case, as in glibc,MALLOC_ARENA_MAX=2");
	return fail(err, "no such allocator; give --allocator a library's path, or one of " KNOWN_ALLOCATOR_NAMES);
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
