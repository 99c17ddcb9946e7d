/* heaptrack-interpret: the helper program to which `heaptrack --interpret` hands over. */
#include <dirent.h>
#include <signal.h>
#include <string.h>

#include "analyze/interpret/debuginfod.h"
#include "analyze/interpret/interpret.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/messages.h"
#include "common/base/units.h"
#include "common/protocol/control.h"

static void print_summary(const struct interpret_summary *summary, const char *path, bool quiet)
{
	if (summary->problems.length)
		fprintf(stderr,
			"heaptrack: not every file could be read; --sysroot, --debug-paths and --extra-paths say where to look\n%s",
			summary->problems.bytes);
	if (quiet)
		return;
	AUTO_FREE char *word = escape_for_shell(path);
	say_as("heaptrack", "%s of %s addresses have names. Next: heaptrack-print %s",
	       format_count(summary->named).text, format_count(summary->addresses).text, word);
}

static bool interpret_and_report(const char *input, const char *output, const struct symbolizer_options *options,
				 bool summarize, bool quiet)
{
	struct interpret_summary summary;
	struct error err;
	bool done = interpret_recording(input, output, options, &summary, &err);
	if (!done)
		say_as("heaptrack", "%s", err.text);
	else if (summarize)
		print_summary(&summary, output, quiet);
	buffer_deinit(&summary.problems);
	return done;
}

typedef ARRAY(char *) path_list;

static void path_list_deinit(path_list *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		free(paths->items[i]);
	free(paths->items);
}

static path_list list_recordings(const char *first, const char *children_folder)
{
	path_list paths = { 0 };
	*ARRAY_APPEND(&paths) = must_strdup(first);
	DIR *folder = opendir(children_folder);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (strcmp(strrchr(entry->d_name, '.') ?: "", ".zst") == 0)
			*ARRAY_APPEND(&paths) = must_format("%s/%s", children_folder, entry->d_name);
	if (folder)
		closedir(folder);
	return paths;
}

int main(int argc, char **argv)
{
	if (argc != 1 + INTERPRET_WORD_COUNT) {
		say_as("heaptrack-interpret", "this is started by heaptrack --interpret; see heaptrack --help");
		return 2;
	}
	char **words = argv + 1;
	bool quiet = *words[INTERPRET_QUIET];
	/* A failed write then removes the unfinished output. */
	signal(SIGXFSZ, SIG_IGN);
	struct symbolizer_options options = { words[INTERPRET_SYSROOT], words[INTERPRET_DEBUG_PATHS],
					      words[INTERPRET_EXTRA_PATHS] };
	AUTO(path_list_deinit) path_list paths = list_recordings(words[INTERPRET_INPUT], words[INTERPRET_CHILDREN]);

	AUTO(debuginfod_deinit) struct debuginfod debuginfod = { 0 };
	uint64_t limit_ms = strtoull(words[INTERPRET_DEBUGINFOD_MS], NULL, 10);
	for (size_t i = 0; limit_ms && i < paths.count; i++)
		debuginfod_add_recording(&debuginfod, paths.items[i]);
	size_t fetched = debuginfod.wanted.count ? debuginfod_fetch(&debuginfod, &options, limit_ms) : 0;
	if (fetched && !quiet)
		say_as("heaptrack", "debuginfod gave %s", format_amount(fetched, "debug file").text);
	AUTO_FREE char *debug_paths = must_format("%s:%s", options.debug_paths, debuginfod.folder ?: "");
	options.debug_paths = debug_paths;

	if (*words[INTERPRET_OUTPUT])
		return !interpret_and_report(words[INTERPRET_INPUT], words[INTERPRET_OUTPUT], &options, true, quiet);
	bool done = true;
	for (size_t i = 0; fetched && i < paths.count; i++)
		done &= interpret_and_report(paths.items[i], paths.items[i], &options, false, quiet);
	return !done;
}
