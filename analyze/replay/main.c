#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/replay/catalog.h"
#include "analyze/replay/json.h"
#include "analyze/replay/options.h"
#include "analyze/replay/table.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/messages.h"
#include "common/base/options.h"
#include "common/base/units.h"
#include "common/process/proc_files.h"

enum status { STATUS_OK, STATUS_FAILED, STATUS_USAGE };

enum { MEMINFO_LIMIT_BYTES = 1 << 20 };

static void say(const char *text, const char *ending)
{
	say_as("heaptrack-replay", "%s%s", text, ending);
}

static bool open_recording(const char *path, int *fd, struct error *err)
{
	struct stat status;
	*fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				     : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (*fd < 0 || fstat(*fd, &status) != 0)
		return fail_errno(err, "cannot open %s", path);
	return S_ISREG(status.st_mode) || fail(err, "%s: not a file, and a replay reads it once for each run", path);
}

static bool find_allocators(struct allocators *allocators, struct error *err)
{
	for (size_t i = 0; i < allocators->count; i++)
		if (!catalog_find(&allocators->items[i], err))
			return false;
	return allocators->count || catalog_add_installed(allocators, err);
}

/* A program can allocate far more than it uses, and writing to all of that would exhaust the machine. */
static bool check_memory(const struct survey *survey, struct error *err)
{
	AUTO(buffer_deinit) struct buffer meminfo = { 0 };
	if (!read_file("/proc/meminfo", MEMINFO_LIMIT_BYTES, &meminfo))
		return true;
	uint64_t available_bytes = proc_size_bytes(&meminfo, "MemAvailable:", UINT64_MAX);
	return survey->peak_touched_bytes <= available_bytes ||
	       fail(err,
		    "the replay would write to %s, and %s of memory is available; use --touch 1MB, or a larger machine",
		    format_bytes(survey->peak_touched_bytes).text, format_bytes(available_bytes).text);
}

static bool replay(struct replay_options *options, struct progress *progress, struct error *err)
{
	struct survey survey;
	AUTO_CLOSE int fd = -1;
	if (!open_recording(options->path, &fd, err) || !find_allocators(&options->allocators, err))
		return false;
	if (!survey_take(&survey, fd, options->touch_bytes, progress, err) || !check_memory(&survey, err))
		return fail_within(err, "%s", options->path);
	progress_clear(progress);
	AUTO(caveats_deinit) struct caveats caveats = { 0 };
	caveats_gather(&caveats, &survey);
	for (size_t i = 0; i < caveats.count; i++)
		say(caveats.items[i], "");

	AUTO(benchmark_deinit) struct benchmark benchmark = { 0 };
	if (!benchmark_run(&benchmark, &survey, &options->allocators, options->runs, progress, err))
		return false;
	progress_clear(progress);
	if (options->json)
		replay_json_write(stdout, &benchmark, &caveats);
	else
		replay_table_write(stdout, &benchmark);
	return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(err, "cannot write the report");
}

int main(int argc, char **argv)
{
	struct error err;
	AUTO(replay_options_deinit) struct replay_options options = { 0 };
	if (!replay_options_parse(&options, argc, argv, &err)) {
		say(err.text, " (see --help)");
		return STATUS_USAGE;
	}
	if (options_answer("heaptrack-replay", options.help, options.version, replay_options_help))
		return STATUS_OK;
	/* If it was inherited as ignored, a player's status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	struct progress progress = progress_start("heaptrack-replay", !options.quiet);
	if (replay(&options, &progress, &err))
		return STATUS_OK;
	progress_clear(&progress);
	say(err.text, "");
	return STATUS_FAILED;
}
