#include "injector/command/options.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/units.h"

enum { DEFAULT_SAMPLE_BYTES = 512 << 10, LARGEST_SAMPLE_BYTES = 1 << 30 };

enum {
	OPTION_DURATION = 256,
	OPTION_SAMPLE,
	OPTION_NO_CHILDREN,
	OPTION_NATIVE_ONLY,
	OPTION_PYTHON_OBJECTS,
	OPTION_FIND_LEAKS,
	OPTION_GRAPH,
	OPTION_REPLAYABLE,
	OPTION_IGNORE_SECCOMP,
	OPTION_SYSROOT,
	OPTION_DEBUG_PATHS,
	OPTION_EXTRA_PATHS,
	OPTION_ASAN,
	OPTION_NEEDLESS,
};

static const struct option long_options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "output-file", required_argument, NULL, 'o' },
	{ "pid", required_argument, NULL, 'p' },
	{ "duration", required_argument, NULL, OPTION_DURATION },
	{ "sample", optional_argument, NULL, OPTION_SAMPLE },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	{ "native-only", no_argument, NULL, OPTION_NATIVE_ONLY },
	{ "python-objects", no_argument, NULL, OPTION_PYTHON_OBJECTS },
	{ "find-leaks", no_argument, NULL, OPTION_FIND_LEAKS },
	{ "graph", required_argument, NULL, OPTION_GRAPH },
	{ "replayable", no_argument, NULL, OPTION_REPLAYABLE },
	{ "ignore-seccomp", no_argument, NULL, OPTION_IGNORE_SECCOMP },
	{ "raw", no_argument, NULL, 'r' },
	{ "interpret", required_argument, NULL, 'i' },
	{ "sysroot", required_argument, NULL, OPTION_SYSROOT },
	{ "debug-paths", required_argument, NULL, OPTION_DEBUG_PATHS },
	{ "extra-paths", required_argument, NULL, OPTION_EXTRA_PATHS },
	{ "analyze", no_argument, NULL, 'a' },
	{ "debug", no_argument, NULL, 'd' },
	{ "asan", no_argument, NULL, OPTION_ASAN },
	{ "record-only", no_argument, NULL, OPTION_NEEDLESS },
	{ "use-inject", no_argument, NULL, OPTION_NEEDLESS },
	{ "quiet", no_argument, NULL, 'q' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

void options_print_help(FILE *out)
{
	fputs("Usage: heaptrack [OPTION]... PROGRAM [ARGUMENT]...\n"
	      "   or: heaptrack [OPTION]... -p PID\n"
	      "Records every heap allocation of a program, with its stack. Read the file with heaptrack-print.\n"
	      "\n"
	      "What to record:\n"
	      "  -p, --pid PID           attach to a running process, until Ctrl-C\n"
	      "      --duration TIME     stop recording after this long (30s, 5m; a bare number is seconds)\n"
	      "      --sample[=BYTES]    record one allocation in about so many bytes (512KiB); figures are estimates\n"
	      "      --no-children       leave out the processes that the program starts\n"
	      "      --native-only       leave out Ruby and Python frames\n"
	      "      --python-objects    make Python's small objects visible (sets PYTHONMALLOC=malloc)\n"
	      "      --find-leaks        at the end, tell lost blocks from held ones\n"
	      "      --graph FILE        also save the heap graph, for heaptrack-graph\n"
	      "      --replayable        keep what heaptrack-replay needs\n"
	      "      --ignore-seccomp    attach although a seccomp filter might kill the process\n"
	      "      --asan              the program has its own __asan_default_options\n"
	      "  -d, --debug             run the program in gdb\n"
	      "\n"
	      "Output:\n"
	      "  -o, --output NAME       write NAME.zst (heaptrack.PROGRAM.PID.zst); %p is the pid, %h the host\n"
	      "  -q, --quiet             print only warnings and errors\n"
	      "\n"
	      "Symbols:\n"
	      "  -r, --raw               record without symbols\n"
	      "  -i, --interpret FILE    add symbols to a recording\n"
	      "      --sysroot DIR       look for the program's files under this folder\n"
	      "      --debug-paths DIRS  more folders of debug files, separated by colons\n"
	      "      --extra-paths DIRS  more folders of programs and libraries\n"
	      "\n"
	      "Other:\n"
	      "  -a, --analyze FILE...   open a recording in heaptrack_gui if there is one, or else heaptrack-print\n"
	      "      --record-only, --use-inject, --output-file NAME   accepted as in KDE heaptrack\n"
	      "  -v, --version           print the version\n"
	      "  -h, --help              print this help\n"
	      "\n"
	      "Examples:\n"
	      "  heaptrack ./server --port 8080\n"
	      "  heaptrack --sample --duration 10m -p 4242\n"
	      "  heaptrack --find-leaks -o run ./tests && heaptrack-print run.zst\n"
	      "\n"
	      "The exit status is the program's, or 125 if it succeeded but the recording failed.\n",
	      out);
}

static bool parse_pid(struct options *options, const char *text, struct error *err)
{
	char *end;
	long pid = strtol(text, &end, 10);
	if (*end || pid <= 0 || pid > INT_MAX)
		return fail(err, "'%s' is not a process id; -p takes one number, as pgrep prints it", text);
	options->pid = (pid_t)pid;
	options->action = ACTION_ATTACH;
	return true;
}

static bool parse_sample(struct options *options, const char *text, struct error *err)
{
	options->sample_bytes = DEFAULT_SAMPLE_BYTES;
	if (text && (!parse_bytes(text, &options->sample_bytes) || !options->sample_bytes ||
		     options->sample_bytes > LARGEST_SAMPLE_BYTES))
		return fail(err, "--sample takes a size from 1 to 1GiB, such as --sample=64KiB, not '%s'", text);
	return true;
}

static bool *flag_for(struct options *options, int option)
{
	switch (option) {
	case 'q':
		return &options->quiet;
	case 'r':
		return &options->raw;
	case 'd':
		return &options->debug;
	case OPTION_ASAN:
		return &options->asan;
	case OPTION_NO_CHILDREN:
		return &options->no_children;
	case OPTION_NATIVE_ONLY:
		return &options->native_only;
	case OPTION_PYTHON_OBJECTS:
		return &options->python_objects;
	case OPTION_FIND_LEAKS:
		return &options->find_leaks;
	case OPTION_REPLAYABLE:
		return &options->replayable;
	case OPTION_IGNORE_SECCOMP:
		return &options->ignore_seccomp;
	default:
		return NULL;
	}
}

static const char **path_for(struct options *options, int option)
{
	switch (option) {
	case 'o':
		return &options->output;
	case 'i':
		return &options->interpret_path;
	case OPTION_GRAPH:
		return &options->graph_path;
	case OPTION_SYSROOT:
		return &options->sysroot;
	case OPTION_DEBUG_PATHS:
		return &options->debug_paths;
	case OPTION_EXTRA_PATHS:
		return &options->extra_paths;
	default:
		return NULL;
	}
}

static bool take_option(struct options *options, int option, const char *word, struct error *err)
{
	bool *flag = flag_for(options, option);
	const char **path = path_for(options, option);
	if (flag)
		*flag = true;
	else if (path && (!*optarg || strlen(optarg) >= PATH_MAX))
		return fail(err, "%s needs a path of 1 to %d bytes", word, PATH_MAX - 1);
	else if (path)
		*path = optarg;
	else if (option == 'p')
		return parse_pid(options, optarg, err);
	else if (option == OPTION_SAMPLE)
		return parse_sample(options, optarg, err);
	else if (option == OPTION_DURATION && (!parse_duration(optarg, &options->duration_ms) || !options->duration_ms))
		return fail(err, "--duration takes a time such as 30s or 5m, not '%s'", optarg);
	else if (option == ':')
		return fail(err, "%s needs a value", word);
	else if (option == '?')
		return fail(err, "unknown option %s", word);
	return true;
}

static bool check_combination(struct options *options, struct error *err)
{
	bool attaches = options->action == ACTION_ATTACH;
	options->find_leaks |= options->graph_path != NULL;
	if (options->interpret_path) {
		options->action = ACTION_INTERPRET;
		return (!attaches && !*options->command) ||
		       fail(err, "--interpret takes one file, and no program or -p");
	}
	if (attaches == (*options->command != NULL))
		return fail(err, attaches ? "give a program or -p, not both" : "give a program to run, or -p PID");
	if (options->sample_bytes && (options->find_leaks || options->replayable))
		return fail(err, "%s needs every block; leave out --sample",
			    options->find_leaks ? "--find-leaks" : "--replayable");
	if (attaches && options->python_objects)
		return fail(
			err,
			"--python-objects works only at launch; start the process with PYTHONMALLOC=malloc instead");
	return true;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	*options = (struct options){ .action = ACTION_LAUNCH };
	optind = 0;
	for (int option, at = 1; (option = getopt_long(argc, argv, "+:o:p:i:raqdvh", long_options, NULL)) != -1;
	     at = optind) {
		options->command = argv + optind;
		if (option == 'h' || option == 'v' || option == 'a') {
			options->action = option == 'h' ? ACTION_HELP : option == 'v' ? ACTION_VERSION : ACTION_ANALYZE;
			return true;
		}
		if (!take_option(options, option, argv[at], err))
			return false;
	}
	options->command = argv + optind;
	return check_combination(options, err);
}
