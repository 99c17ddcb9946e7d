#include "analyze/report/missing_names.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "analyze/report/tables.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"

#define PACKAGE_LISTS "/var/lib/dpkg/info"

enum { TOP_ROWS = 3, MODULES_NAMED = 2, LIST_LIMIT_BYTES = 16 << 20, LIKE_NAME_BYTES = 4 };

/* /lib and /usr/lib are one folder on most systems, and a package may list either. */
static bool lists_file(const char *list_name, const char *module)
{
	AUTO_FREE char *path = must_format(PACKAGE_LISTS "/%s", list_name);
	AUTO_FREE char *line = must_format("%s\n", module + (strncmp(module, "/usr/", 5) == 0 ? strlen("/usr") : 0));
	AUTO(buffer_deinit) struct buffer list = { 0 };
	return read_file(path, LIST_LIMIT_BYTES, &list) && strstr(list.bytes, line);
}

/* The Debian package that holds the file, or NULL. Reading every list is slow, so those of a like name come first. */
static char *find_package(const char *module)
{
	DIR *folder = opendir(PACKAGE_LISTS);
	char *package = NULL;
	for (int round = 0; folder && round < 2 && !package; round++) {
		rewinddir(folder);
		for (const struct dirent *entry; !package && (entry = readdir(folder));) {
			const char *name = entry->d_name, *suffix = strrchr(name, '.');
			bool alike = strncasecmp(name, path_base_name(module), LIKE_NAME_BYTES) == 0;
			if (alike == (round == 0) && suffix && strcmp(suffix, ".list") == 0 && lists_file(name, module))
				package = must_strndup(name, MIN(strcspn(name, ":"), (size_t)(suffix - name)));
		}
	}
	if (folder)
		closedir(folder);
	return package;
}

/* Most of Debian's debug packages are made automatically, and named after their package. */
static char *name_debug_package(const char *module)
{
	AUTO_FREE char *direct = path_without_detours(module);
	AUTO_FREE char *package = find_package(direct ?: module);
	if (!package)
		return must_strdup("its debug package");
	if (strcmp(package, "libc6") == 0)
		return must_strdup("libc6-dbg");
	return must_format("the debug package of %s (usually %s-dbgsym)", package, package);
}

static void write_advice(const struct screen *screen, const struct frame *frame)
{
	const struct profile *profile = screen->profile;
	const char *name = path_base_name(frame->module), *lacking = frame->unnamed ? "symbols" : "source lines";
	/* KDE's files do not say where a module was loaded, so they cannot be given names later. */
	bool interpretable = profile->modules.count > 0;
	AUTO_FREE char *file = escape_for_shell(profile->inputs.count == 1 ? profile->inputs.items[0].path : "FILE");
	AUTO_FREE char *package = module_is_installed(frame->module) ? name_debug_package(frame->module) : NULL;
	AUTO_FREE char *advice = NULL;
	if (package && interpretable)
		advice = must_format(
			"Install %s and run heaptrack --interpret %s, or add --debuginfod to that to fetch them.",
			package, file);
	else if (package)
		advice = must_format("Install %s and record again.", package);
	else if (interpretable)
		advice = must_format(
			"Build it with -g and do not strip it, or run heaptrack --interpret %s with --debug-paths or --debuginfod.",
			file);
	else
		advice = must_strdup("Build it with -g, do not strip it, and record again.");
	AUTO_FREE char *text = must_format("%s has no %s. %s", name, lacking, advice);
	screen_paragraph(screen, STYLE_HEADING, "Names:", text);
}

static bool module_has_lines(const struct profile *profile, const char *module)
{
	for (size_t i = 0; i < profile->frames.count; i++)
		if (profile->frames.items[i].module == module && profile->frames.items[i].line)
			return true;
	return false;
}

/* The frame that names the site, if debug data would improve it. A function's name is enough for an installed module,
 * and libstdc++ is a site of its own only as it starts. */
static const struct frame *lacking_frame(const struct profile *profile, const struct site *site)
{
	const struct frame *frame = &profile->frames.items[site->own ? site->own - 1 : site->frame];
	bool lacks = frame->unnamed || (!frame->line && !module_is_installed(frame->module));
	if (!lacks || frame->script || *frame->module != '/' || strstr(frame->module, "/libstdc++."))
		return NULL;
	return module_has_lines(profile, frame->module) ? NULL : frame;
}

void missing_names_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (profile->inputs.items[i].raw)
			return;
	const char *named[MODULES_NAMED];
	size_t count = 0;
	for (enum table table = 0; table < TABLE_COUNT && profile->grouping == GROUP_BY_LINE; table++) {
		struct ranking sites =
			table_is_shown(screen, table) ? table_sites(screen, table) : (struct ranking){ 0 };
		for (size_t i = 0; i < MIN(sites.count, TOP_ROWS) && count < MODULES_NAMED; i++) {
			const struct frame *frame = lacking_frame(profile, &profile->sites.items[sites.items[i]]);
			for (size_t known = 0; frame && known < count; known++)
				frame = named[known] == frame->module ? NULL : frame;
			if (!frame)
				continue;
			fputs(count ? "" : "\n", screen->out);
			write_advice(screen, frame);
			named[count++] = frame->module;
		}
		free(sites.items);
	}
}
