#include "analyze/replay/options.h"

#include <stdlib.h>

#include "analyze/replay/benchmark.h"
#include "common/base/known_allocators.h"
#include "common/base/macros.h"
#include "common/base/options.h"
#include "common/base/units.h"

enum { DEFAULT_RUNS = 5 };

static bool store_allocator(const struct option_value *value, struct error *err)
{
	return allocators_add(value->field, value->text, err);
}

static bool store_runs(const struct option_value *value, struct error *err)
{
	char *end;
	long runs = strtol(value->text, &end, 10);
	*(unsigned *)value->field = runs;
	return (!*end && runs >= 1 && runs <= BENCHMARK_MAX_RUNS) ||
	       fail(err, "--runs needs a number from 1 to %d", BENCHMARK_MAX_RUNS);
}

static bool store_size(const struct option_value *value, UNUSED struct error *err)
{
	return parse_bytes(value->text, value->field);
}

static const struct option_type as_allocator = { VALUE_NEEDED, .store = store_allocator };
static const struct option_type as_runs = { VALUE_NEEDED, .store = store_runs };
static const struct option_type as_size = { VALUE_NEEDED, store_size, .expects = "a size such as 64kB" };

#define OPTION_VALUES struct replay_options

static const struct option_spec table[] = {
	OPTION('a', "allocator", " NAME|PATH[,VARIABLE=VALUE]...", as_allocator, allocators,
	       "try this allocator, with these settings; may be repeated"),
	OPTION('r', "runs", " N", as_runs, runs, "timed runs of each allocator (default 5)"),
	OPTION(0, "touch", " SIZE", as_size, touch_bytes, "write to only the first SIZE bytes of each block"),
	OPTION(0, "json", "", option_flag, json, "print one JSON object"),
	OPTION('q', "quiet", "", option_flag, quiet, "show no progress"),
	OPTION('h', "help", "", option_flag, help, "show this help"),
	OPTION(0, "version", "", option_flag, version, "show the version"),
	{ 0 },
};

void replay_options_help(FILE *out)
{
	fputs("Usage: heaptrack-replay [OPTION]... FILE\n"
	      "Replays a recording made with heaptrack --replayable against several allocators,\n"
	      "and compares their time and resident size. By default it tries those that are installed of:\n" KNOWN_ALLOCATOR_NAMES
	      ".\n\n",
	      out);
	options_print(out, table);
	fputs("\n"
	      "Examples:\n"
	      "  heaptrack --replayable -o run ./server\n"
	      "  heaptrack-replay run.zst\n"
	      "  heaptrack-replay run.zst -a glibc -a glibc,MALLOC_ARENA_MAX=2\n"
	      "  heaptrack-replay run.zst -a jemalloc -a jemalloc,MALLOC_CONF=dirty_decay_ms:0\n"
	      "  heaptrack-replay run.zst -a glibc -a ./libmyalloc.so --json\n"
	      "\n"
	      "Exit status: 0; 1 if the file or an allocator cannot be used; 2 for wrong usage.\n",
	      out);
}

void replay_options_deinit(struct replay_options *options)
{
	allocators_deinit(&options->allocators);
}

/* After an --allocator, a word is a setting of that one, or the file, or else one more allocator. */
static bool take_word(struct replay_options *options, const char *word, struct error *err)
{
	struct allocators *allocators = &options->allocators;
	if (allocators->count && allocator_is_setting(word))
		return allocator_add_settings(&allocators->items[allocators->count - 1], word, err);
	if (!options->path) {
		options->path = word;
		return true;
	}
	if (!allocators->count)
		return fail(err, "one recording is replayed at a time, and '%s' is a second", word);
	return allocators_add(allocators, word, err);
}

bool replay_options_parse(struct replay_options *options, int argc, char **argv, struct error *err)
{
	*options = (struct replay_options){ .runs = DEFAULT_RUNS, .touch_bytes = UINT64_MAX };
	struct option_parser parser = { table, options, .next = argv + MIN(argc, 1) };
	do {
		if (!option_next(&parser, err) || (parser.operand && !take_word(options, parser.operand, err)))
			return false;
	} while (parser.option || parser.operand);
	return options->path || options->help || options->version || fail(err, "name a recording to replay");
}
