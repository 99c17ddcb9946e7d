/* heaptrack-interpret: the helper program to which `heaptrack --interpret` hands over. */
#include <signal.h>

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

int main(int argc, char **argv)
{
	if (argc != 1 + INTERPRET_WORD_COUNT) {
		say_as("heaptrack-interpret", "this is started by heaptrack --interpret; see heaptrack --help");
		return 2;
	}
	char **words = argv + 1;
	/* A failed write then removes the unfinished output. */
	signal(SIGXFSZ, SIG_IGN);
	struct symbolizer_options options = { words[INTERPRET_SYSROOT], words[INTERPRET_DEBUG_PATHS],
					      words[INTERPRET_EXTRA_PATHS] };
	struct interpret_summary summary;
	struct error err;
	bool done = interpret_recording(words[INTERPRET_INPUT], words[INTERPRET_OUTPUT], &options, &summary, &err);
	if (done)
		print_summary(&summary, words[INTERPRET_OUTPUT], *words[INTERPRET_QUIET]);
	else
		say_as("heaptrack", "%s", err.text);
	buffer_deinit(&summary.problems);
	return !done;
}
