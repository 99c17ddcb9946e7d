#include "injector/command/options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/allocators/named_entries.h"
#include "common/base/macros.h"
#include "common/base/options.h"
#include "common/base/units.h"

enum { DEFAULT_SAMPLE_BYTES = 512 << 10, LARGEST_SAMPLE_BYTES = 1 << 30 };

static bool store_pid(const struct option_value *value, struct error *err)
{
	char *end;
	long pid = strtol(value->text, &end, 10);
	*ARRAY_APPEND(&((struct pid_list *)value->field)->pids) = (pid_t)pid;
	return (!*end && pid > 0 && pid <= INT_MAX) ||
	       fail(err, "'%s' is not a process id; -p takes one number, as pgrep prints it, and may be repeated",
		    value->text);
}

static bool store_sample(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *bytes = value->field;
	*bytes = DEFAULT_SAMPLE_BYTES;
	return !value->text || (parse_bytes(value->text, bytes) && *bytes && *bytes <= LARGEST_SAMPLE_BYTES);
}

static bool store_duration(const struct option_value *value, UNUSED struct error *err)
{
	return parse_duration(value->text, value->field) && *(uint64_t *)value->field;
}

/* "10m" is a time and "10M" a size, as people write them. A bare number could be either. */
static bool store_keep(const struct option_value *value, UNUSED struct error *err)
{
	struct keep_limits *keep = value->field;
	const char *unit = value->text + strspn(value->text, "0123456789. ");
	if (*unit && strcmp(unit, "M") != 0 && parse_duration(value->text, &keep->ms))
		return keep->ms != 0;
	return *unit && parse_bytes(value->text, &keep->bytes) && keep->bytes;
}

static bool store_path(const struct option_value *value, UNUSED struct error *err)
{
	*(const char **)value->field = value->text;
	return *value->text && strlen(value->text) < PATH_MAX;
}

static bool store_name(const struct option_value *value, UNUSED struct error *err)
{
	*ARRAY_APPEND(&((struct name_list *)value->field)->names) = value->text;
	return *value->text && strlen(value->text) < PATH_MAX;
}

static bool store_time_limit(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *ms = value->field;
	return parse_duration(value->text ?: "30s", ms) && *ms;
}

static bool store_hooks(const struct option_value *value, struct error *err)
{
	struct named_entries named;
	*(const char **)value->field = value->text;
	return (*value->text || fail(err, "--hook needs a list like malloc=NAME,free=NAME")) &&
	       named_entries_parse(&named, value->text, err);
}

static const struct option_type as_hooks = { VALUE_NEEDED, .store = store_hooks };
static const struct option_type as_time_limit = { VALUE_OPTIONAL, store_time_limit,
						  .expects = "a time such as 30s or 5m" };
static const struct option_type as_pid = { VALUE_NEEDED, .store = store_pid };
static const struct option_type as_sample = { VALUE_OPTIONAL, store_sample,
					      .expects = "a size from 1 to 1GiB, such as --sample=64KiB" };
static const struct option_type as_duration = { VALUE_NEEDED, store_duration, .expects = "a time such as 30s or 5m" };
static const struct option_type as_path = { VALUE_NEEDED, store_path, .expects = "a path of 1 to 4095 bytes" };
static const struct option_type as_name = { VALUE_NEEDED, store_name, .expects = "a name of 1 to 4095 bytes" };
static const struct option_type as_keep = { VALUE_NEEDED, store_keep,
					    .expects = "a size such as 2GB, or an age such as 7d" };
static const struct option_type as_unwind = { VALUE_NEEDED, option_store_word, "cached or libunwind",
					      .words = (const char *const[]){ "cached", "libunwind", NULL } };
static const struct option_type as_transport = { VALUE_NEEDED, option_store_word, "shared or fifo",
						 .words = (const char *const[]){ "shared", "fifo", NULL } };

#define OPTION_VALUES struct options

static const struct option_spec table[] = {
	{ .help = "What to record:" },
	OPTION('p', "pid", " PID", as_pid, targets, "attach to a running process, until Ctrl-C; may be repeated"),
	OPTION(0, "tree", "", option_flag, tree, "also attach to its running descendants"),
	OPTION(0, "cgroup", " PATH", as_name, cgroups, "attach to all processes of a control group"),
	OPTION(0, "unit", " NAME", as_name, units, "attach to all processes of a systemd unit"),
	OPTION(0, "duration", " TIME", as_duration, duration_ms,
	       "stop recording after this long (30s, 5m; a bare number is seconds)"),
	OPTION(0, "sample", "[=BYTES]", as_sample, sample_bytes,
	       "record one allocation in about so many bytes (512KiB); figures are estimates"),
	OPTION(0, "no-children", "", option_flag, no_children, "leave out the processes that the program starts"),
	OPTION(0, "native-only", "", option_flag, native_only, "leave out Ruby and Python frames"),
	OPTION(0, "python-objects", "", option_flag, python_objects,
	       "make Python's small objects visible (sets PYTHONMALLOC=malloc)"),
	OPTION(0, "find-leaks", "", option_flag, find_leaks, "at the end, tell lost blocks from held ones"),
	OPTION(0, "graph", " FILE", as_path, graph_path, "also save the heap graph, for heaptrack-graph"),
	OPTION(0, "replayable", "", option_flag, replayable, "keep what heaptrack-replay needs"),
	OPTION(0, "hook", " LIST", as_hooks, hooks,
	       "name the functions of the program's own allocator: malloc=NAME,free=NAME"),
	OPTION(0, "ignore-seccomp", "", option_flag, ignore_seccomp,
	       "attach although a seccomp filter might kill the process"),
	OPTION(0, "asan", "", option_flag, asan, "the program has its own __asan_default_options"),
	OPTION('d', "debug", "", option_flag, debug, "run the program in gdb"),
	{ .help = "How:" },
	OPTION(0, "exec", "", option_flag, exec, "give the program heaptrack's own pid, for a service manager"),
	OPTION(0, "best-effort", "", option_flag, best_effort, "run the program even if it cannot be recorded"),
	OPTION(0, "unwind", "=WALKER", as_unwind, unwind,
	       "take stacks from our own walker (cached), or from libunwind"),
	OPTION(0, "transport", "=WAY", as_transport, transport,
	       "send events through memory (shared), or a named pipe (fifo)"),
	{ .help = "Output:" },
	OPTION('o', "output", " NAME", as_path, output,
	       "write NAME.zst (heaptrack.PROGRAM.PID.zst); %p is the pid, %h the host"),
	OPTION(0, "rotate", " TIME", as_duration, rotate_ms,
	       "start new files this often, and on SIGUSR1; -o then names a folder"),
	OPTION(0, "keep", " LIMIT", as_keep, keep,
	       "with --rotate, remove the oldest files past a size (2GB) or an age (7d); may be repeated"),
	OPTION('q', "quiet", "", option_flag, quiet, "print only warnings and errors"),
	{ .help = "Pyroscope (see heaptrack-export --help):" },
	OPTION(0, "push", " URL", option_text, push.url, "also send profiles to this server while recording"),
	OPTION(0, "every", " TIME", option_text, push.every, "how often (15s)"),
	OPTION(0, "service", " NAME", option_text, push.service, "the service's name (the program's)"),
	OPTION(0, "label", " KEY=VALUE", as_name, push.labels, "a label for every profile; may be repeated"),
	OPTION(0, "tenant", " ID", option_text, push.tenant, "send this X-Scope-OrgID"),
	OPTION(0, "credentials", " FILE", option_text, push.credentials_path,
	       "holds USER:PASSWORD or a token ($HEAPTRACK_PUSH_CREDENTIALS)"),
	OPTION(0, "ca-file", " FILE", option_text, push.ca_path, "trust these certificates instead of the system's"),
	{ .help = "Symbols:" },
	OPTION('r', "raw", "", option_flag, raw, "record without symbols"),
	OPTION('i', "interpret", " FILE", as_path, interpret_path, "add symbols to a recording"),
	OPTION(0, "sysroot", " DIR", as_path, sysroot, "look for the program's files under this folder"),
	OPTION(0, "debug-paths", " DIRS", as_path, debug_paths, "more folders of debug files, separated by colons"),
	OPTION(0, "extra-paths", " DIRS", as_path, extra_paths, "more folders of programs and libraries"),
	OPTION(0, "debuginfod", "[=TIME]", as_time_limit, debuginfod_ms,
	       "afterwards, fetch missing debug files from $DEBUGINFOD_URLS for up to TIME (30s)"),
	{ .help = "Other:" },
	OPTION('a', "analyze", " FILE...", option_flag, analyze,
	       "open a recording in heaptrack_gui if there is one, or else heaptrack-print"),
	OPTION(0, "output-file", " NAME", as_path, output, "KDE heaptrack's name for --output"),
	OPTION(0, "record-only", "", option_flag, unused, "accepted as in KDE heaptrack; does nothing"),
	OPTION(0, "use-inject", "", option_flag, unused, "likewise"),
	OPTION('v', "version", "", option_flag, version, "print the version"),
	OPTION('h', "help", "", option_flag, help, "print this help"),
	{ 0 },
};

void options_print_help(FILE *out)
{
	fputs("Usage: heaptrack [OPTION]... PROGRAM [ARGUMENT]...\n"
	      "   or: heaptrack [OPTION]... -p PID [--tree] | --cgroup PATH | --unit NAME\n"
	      "Records every heap allocation of a program, with its stack. Read the file with heaptrack-print.\n",
	      out);
	options_print(out, table);
	fputs("\n"
	      "Examples:\n"
	      "  heaptrack ./server --port 8080\n"
	      "  heaptrack --sample --duration 10m -p 4242\n"
	      "  heaptrack --find-leaks -o run ./tests && heaptrack-print run.zst\n"
	      "\n"
	      "The exit status is the program's, or 125 if it succeeded but the recording failed.\n",
	      out);
}

static bool check_push(const struct options *options, struct error *err)
{
	const struct push_options *push = &options->push;
	if (push->url)
		return !options->interpret_path ||
		       fail(err, "--push goes with recording; for a file, use heaptrack-export");
	return !(push->every || push->service || push->labels.names.count || push->tenant || push->credentials_path ||
		 push->ca_path) ||
	       fail(err, "--every, --service, --label, --tenant, --credentials and --ca-file need --push URL");
}

static bool check_combination(struct options *options, struct error *err)
{
	bool has_cgroup = options->cgroups.names.count || options->units.names.count;
	bool attaches = options->targets.pids.count || has_cgroup;
	options->is_group = options->tree || has_cgroup || options->targets.pids.count > 1;
	options->action = attaches ? ACTION_ATTACH : ACTION_LAUNCH;
	options->find_leaks |= options->graph_path != NULL;
	if (options->interpret_path) {
		options->action = ACTION_INTERPRET;
		return (!attaches && !*options->command) ||
		       fail(err, "--interpret takes one file, and no program or -p");
	}
	if (has_cgroup && *options->command)
		return fail(err, "give a program or a group of running processes, not both");
	if (options->tree && !attaches)
		return fail(err, "--tree goes with -p; the children of a launched program are recorded anyway");
	if (attaches && (options->exec || options->best_effort))
		return fail(err, "%s is for a program that heaptrack starts; leave it out to attach",
			    options->exec ? "--exec" : "--best-effort");
	if (options->exec && options->debug)
		return fail(err, "gdb starts the program under a new pid; leave out --exec or --debug");
	if (attaches == (*options->command != NULL))
		return fail(err, attaches ? "give a program or -p, not both" : "give a program to run, or -p PID");
	if (options->sample_bytes && (options->find_leaks || options->replayable))
		return fail(err, "%s needs every block; leave out --sample",
			    options->find_leaks ? "--find-leaks" : "--replayable");
	if ((options->keep.bytes || options->keep.ms) && !options->rotate_ms)
		return fail(err, "--keep removes whole files; add --rotate, such as --rotate 10m");
	if (options->rotate_ms && options->replayable)
		return fail(err, "a replay needs the whole recording in one file; leave out --rotate or --replayable");
	if (options->rotate_ms && options->debuginfod_ms)
		return fail(
			err,
			"--debuginfod works at the end of a run; with --rotate, give it to --interpret for the file that you need");
	if (options->raw && options->debuginfod_ms)
		return fail(err, "--raw records without symbols; give --debuginfod to --interpret instead");
	if (options->find_leaks && options->transport == TRANSPORT_FIFO)
		return fail(err, "%s needs shared memory; leave out --transport=fifo",
			    options->graph_path ? "--graph" : "--find-leaks");
	if (attaches && options->python_objects)
		return fail(
			err,
			"--python-objects works only at launch; start the process with PYTHONMALLOC=malloc instead");
	return true;
}

void options_deinit(struct options *options)
{
	free(options->targets.pids.items);
	free(options->cgroups.names.items);
	free(options->units.names.items);
	free(options->push.labels.names.items);
	free(options->push.credentials);
}

bool options_show_progress(const struct options *options)
{
	return options->action == ACTION_ATTACH && !options->quiet && isatty(STDERR_FILENO);
}

bool options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	*options = (struct options){ 0 };
	struct option_parser parser = { table, options, .next = argv + MIN(argc, 1) };
	/* The options end at the program's name, and what follows --analyze is for another command. */
	do {
		if (!option_next(&parser, err))
			return false;
		options->command = parser.next - (parser.operand != NULL);
		if (options->help || options->version || options->analyze) {
			options->action = options->help      ? ACTION_HELP
					  : options->version ? ACTION_VERSION
							     : ACTION_ANALYZE;
			return true;
		}
	} while (parser.option);
	return check_push(options, err) && check_combination(options, err);
}
