#include "analyze/replay/options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "analyze/replay/contest.h"
#include "common/base/units.h"

enum { DEFAULT_RUNS = 5, PLAIN_WORD = 1, OPTION_JSON = 256, OPTION_TOUCH, OPTION_VERSION };

const char replay_help[] = "Usage: heaptrack-replay [OPTION]... FILE\n"
			   "Replays a recording made with heaptrack --replayable against several allocators,\n"
			   "and compares their time and resident size.\n"
			   "\n"
			   "  -a, --allocator NAME|PATH[,VARIABLE=VALUE]...\n"
			   "                    try this allocator, with these settings; may be repeated.\n"
			   "                    Names: glibc, jemalloc, tcmalloc, mimalloc, tbbmalloc,\n"
			   "                    snmalloc, hoard. The default is all that are installed\n"
			   "  -r, --runs N      timed runs of each allocator (default 5)\n"
			   "      --touch SIZE  write to only the first SIZE bytes of each block\n"
			   "      --json        print one JSON object\n"
			   "  -q, --quiet       show no progress\n"
			   "  -h, --help        show this help\n"
			   "      --version     show the version\n"
			   "\n"
			   "Examples:\n"
			   "  heaptrack --replayable -o run ./server\n"
			   "  heaptrack-replay run.zst\n"
			   "  heaptrack-replay run.zst -a glibc -a glibc,MALLOC_ARENA_MAX=2\n"
			   "  heaptrack-replay run.zst -a jemalloc -a jemalloc,MALLOC_CONF=dirty_decay_ms:0\n"
			   "  heaptrack-replay run.zst -a glibc -a ./libmyalloc.so --json\n"
			   "\n"
			   "Exit status: 0; 1 if the file or an allocator cannot be used; 2 for wrong usage.\n";

static const struct option long_options[] = {
	{ "allocator", required_argument, NULL, 'a' },
	{ "runs", required_argument, NULL, 'r' },
	{ "touch", required_argument, NULL, OPTION_TOUCH },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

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

static bool take_runs(struct replay_options *options, const char *text, struct error *err)
{
	char *end;
	long runs = strtol(text, &end, 10);
	if (*end || runs < 1 || runs > CONTEST_MAX_RUNS)
		return fail(err, "--runs needs a number from 1 to %d", CONTEST_MAX_RUNS);
	options->runs = runs;
	return true;
}

static bool take_option(struct replay_options *options, int option, const char *word, struct error *err)
{
	switch (option) {
	case PLAIN_WORD:
		return take_word(options, optarg, err);
	case 'a':
		return allocators_add(&options->allocators, optarg, err);
	case 'r':
		return take_runs(options, optarg, err);
	case OPTION_TOUCH:
		return parse_bytes(optarg, &options->touch_bytes) || fail(err, "--touch needs a size, such as 64kB");
	case OPTION_JSON:
		return options->json = true;
	case 'q':
		return options->quiet = true;
	case 'h':
		return options->help = true;
	case OPTION_VERSION:
		return options->version = true;
	case ':':
		return fail(err, "%s needs a value", word);
	default:
		return fail(err, "unknown option %s", word);
	}
}

bool replay_options_parse(struct replay_options *options, int argc, char **argv, struct error *err)
{
	*options = (struct replay_options){ .runs = DEFAULT_RUNS, .touch_bytes = UINT64_MAX };
	for (int word = optind, option; (option = getopt_long(argc, argv, "-:a:r:qh", long_options, NULL)) != -1;
	     word = optind)
		if (!take_option(options, option, argv[word], err))
			return false;
	for (int i = optind; i < argc; i++)
		if (!take_word(options, argv[i], err))
			return false;
	return options->path || options->help || options->version || fail(err, "name a recording to replay");
}
