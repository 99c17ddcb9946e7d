#include "analyze/fleet/options.h"

#include <limits.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "common/protocol/export.h"

enum { DEFAULT_EVERY_MS = 15000, SHORTEST_EVERY_MS = 100, LONGEST_EVERY_MS = 30 * 60 * 1000 };

/* Pyroscope takes 16,000 samples. Its rate limiter never lets more than 2 MiB through at once, labels included. */
enum { DEFAULT_SAMPLES = 16000, DEFAULT_BYTES = 2000000 };

enum { ANY, ONLY_PUSH };

static bool store_every(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *ms = value->field;
	return parse_duration(value->text, ms) && *ms >= SHORTEST_EVERY_MS && *ms <= LONGEST_EVERY_MS;
}

static bool store_label(const struct option_value *value, UNUSED struct error *err)
{
	label_list *labels = value->field;
	*ARRAY_APPEND(labels) = value->text;
	return true;
}

static bool store_pid(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *pid = value->field;
	return parse_number(value->text, pid) && *pid && *pid <= INT_MAX;
}

static bool store_run(const struct option_value *value, UNUSED struct error *err)
{
	size_t length = strspn(value->text, "0123456789abcdef");
	return !value->text[length] && length <= 16 && (*(uint64_t *)value->field = strtoull(value->text, NULL, 16));
}

static const struct option_type as_run = { VALUE_NEEDED, store_run, .expects = "a run's id in hex" };
static const struct option_type as_every = { VALUE_NEEDED, store_every, .expects = "a time from 100ms to 30m" };
static const struct option_type as_label = { VALUE_NEEDED, .store = store_label };
static const struct option_type as_pid = { VALUE_NEEDED, store_pid, .expects = "a process id" };

#define OPTION_VALUES struct export_options

static const struct option_spec table[] = {
	{ .help = "Push, to Pyroscope:" },
	OPTION(0, "push", " URL", option_text, push_url, "send profiles to this server's /ingest"),
	OPTION(0, "every", " TIME", as_every, every_ms, "how often (15s)", .group = ONLY_PUSH),
	OPTION(0, "service", " NAME", option_text, service, "the service's name (the program's)", .group = ONLY_PUSH),
	OPTION(0, "label", " KEY=VALUE", as_label, labels, "a label for every profile; repeatable", .group = ONLY_PUSH),
	OPTION(0, "tenant", " ID", option_text, tenant, "send this X-Scope-OrgID", .group = ONLY_PUSH),
	OPTION(0, "credentials", " FILE", option_text, credentials_path,
	       "holds USER:PASSWORD or a token ($" EXPORT_CREDENTIALS_VARIABLE ")", .group = ONLY_PUSH),
	OPTION(0, "ca-file", " FILE", option_text, ca_path, "trust these certificates instead of the system's",
	       .group = ONLY_PUSH),
	OPTION(0, "from-start", "", option_flag, from_start, "also send the allocations that are in the files already",
	       .group = ONLY_PUSH),
	{ .help = "Pull, for Parca, Alloy and go tool pprof:" },
	OPTION(0, "listen", " [HOST:]PORT", option_text, listen_address,
	       "serve /debug/pprof/heap and /debug/pprof/allocs; a bare port is on loopback"),
	{ .help = "Both:" },
	OPTION(0, "max-samples", " N", pprof_sample_limit, limits.samples,
	       "merge the smallest stacks until a profile has at most N (16000)"),
	OPTION(0, "max-size", " SIZE", pprof_size_limit, limits.bytes,
	       "likewise, until it is at most SIZE before compression (2MB)"),
	OPTION(0, "by-pid", "", option_flag, by_pid, "label samples with their pid, as well as process and thread"),
	OPTION(0, "run", " ID", as_run, run_id, "follow only this run, as a folder's file names give it"),
	OPTION(0, "pid", " PID", as_pid, pid, "finish when this process has ended"),
	OPTION(0, "check", "", option_flag, check, "check the options and credentials, and exit; uses no network"),
	OPTION('q', "quiet", "", option_flag, quiet, "print only warnings and errors"),
	OPTION('v', "version", "", option_flag, version, "print the version"),
	OPTION('h', "help", "", option_flag, help, "print this help"),
	{ 0 },
};

void export_options_help(FILE *out)
{
	fputs("Usage: heaptrack-export [OPTION]... FILE|FOLDER\n"
	      "Follows a run as heaptrack writes it, with its children and across rotation, and feeds a continuous profiler.\n"
	      "\n"
	      "  heaptrack-export /var/lib/heaptrack/app --push http://pyroscope:4040 --label env=prod\n"
	      "  heaptrack-export app.zst --listen 6060       then: go tool pprof localhost:6060/debug/pprof/heap\n"
	      "  heaptrack-export /var/lib/heaptrack/app --listen 0.0.0.0:6060\n",
	      out);
	options_print(out, table);
	fputs("\nExit status: 0, 1 for unreadable input or a last profile that was not delivered, 2 for wrong usage.\n",
	      out);
}

bool export_options_parse(struct export_options *options, int argc, char **argv, struct error *err)
{
	*options =
		(struct export_options){ .every_ms = DEFAULT_EVERY_MS, .limits = { DEFAULT_SAMPLES, DEFAULT_BYTES } };
	struct option_parser parser = { table, options, .next = argv + MIN(argc, 1) };
	const char *push_option = NULL;
	do {
		if (!option_next(&parser, err))
			return false;
		if (parser.operand && options->path)
			return fail(err, "name one file or folder; a file's children are followed with it");
		options->path = parser.operand ?: options->path;
		if (parser.option && parser.option->group == ONLY_PUSH)
			push_option = parser.option->name;
	} while (parser.option || parser.operand);
	if (options->help || options->version)
		return true;
	if (!options->path && !options->check)
		return fail(err, "name the recording or the folder to follow");
	if (push_option && !options->push_url)
		return fail(err, "--%s needs --push URL", push_option);
	return options->push_url || options->listen_address || fail(err, "give --push URL or --listen PORT");
}

void export_options_deinit(struct export_options *options)
{
	free(options->labels.items);
}
