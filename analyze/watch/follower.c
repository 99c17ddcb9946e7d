#include "analyze/watch/follower.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { CLOCK_JITTER_MS = 5 };

void follower_deinit(struct follower *follower)
{
	loader_destroy(follower->loader);
	profile_deinit(&follower->profile);
	free(follower->paces.items);
}

static bool start_over(struct follower *follower, struct error *err)
{
	follower_deinit(follower);
	*follower = (struct follower){ .path = follower->path,
				       .grouping = follower->grouping,
				       .options = follower->options };
	follower->profile.grouping = follower->grouping;
	follower->loader = loader_create(&follower->profile, follower->path, follower->options, err);
	return follower->loader != NULL;
}

static int64_t per_second(int64_t now, int64_t before, uint64_t elapsed_ms)
{
	if (!elapsed_ms)
		return 0;
	double rate = ((double)now - (double)before) * 1000 / (double)elapsed_ms;
	return (int64_t)MAX(MIN(rate, 1e18), -1e18);
}

static void measure_pace(struct site_pace *pace, const struct costs *costs, uint64_t elapsed_ms)
{
	pace->allocations_per_second = per_second(costs->of[COST_ALLOCATIONS], pace->allocations, elapsed_ms);
	pace->bytes_per_second = per_second(costs->of[COST_LEAKED], pace->live_bytes, elapsed_ms);
	pace->allocations = costs->of[COST_ALLOCATIONS];
	pace->live_bytes = costs->of[COST_LEAKED];
}

static void measure_paces(struct follower *follower)
{
	const struct profile *profile = &follower->profile;
	ARRAY_EXTEND(&follower->paces, profile->sites.count);
	const struct input *run = follower_input(follower);
	uint64_t recorded_ms = run->start_ms + run->duration_ms;
	/* When a folder's oldest files are left behind, the clock and the calls start anew. */
	if (imaxabs((int64_t)(run->started_unix_ms - follower->started_unix_ms)) > CLOCK_JITTER_MS)
		follower->recorded_ms = 0;
	follower->started_unix_ms = run->started_unix_ms;
	if (recorded_ms <= follower->recorded_ms)
		return;
	/* The first reading has no pace: a mean over the whole run would pass for the present. */
	uint64_t elapsed_ms = follower->recorded_ms ? recorded_ms - follower->recorded_ms : 0;
	for (size_t site = 0; site < profile->sites.count; site++)
		measure_pace(&follower->paces.items[site], &profile->sites.items[site].costs, elapsed_ms);
	measure_pace(&follower->total_pace, &profile->totals, elapsed_ms);
	follower->recorded_ms = recorded_ms;
}

/* The bytes just before `end`. At the end of a chunk they hold its checksum. */
static uint64_t read_tail(int fd, off_t end)
{
	uint64_t tail = 0;
	off_t length = MIN(end, (off_t)sizeof tail);
	return pread(fd, &tail, length, end - length) == length ? tail : 0;
}

static bool is_same_recording(const struct follower *follower, int fd, const struct stat *status)
{
	return follower->loader && status->st_ino == follower->inode && status->st_size >= follower->file_bytes &&
	       read_tail(fd, follower->file_bytes) == follower->tail;
}

static void take_news(struct follower *follower)
{
	measure_paces(follower);
	follower->news_at_ms = monotonic_ms();
}

static bool poll_run(struct follower *follower, bool *changed, struct error *err)
{
	follower->profile.grouping = follower->grouping;
	if (!run_follower_poll(&follower->run, &follower->profile, follower->path, follower->options, changed, err))
		return false;
	ARRAY_EXTEND(&follower->paces, follower->profile.sites.count);
	if (*changed)
		take_news(follower);
	return true;
}

static bool poll_file(struct follower *follower, bool *changed, struct error *err)
{
	struct stat status;
	AUTO_CLOSE int fd = open(follower->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* The name is absent for a moment when the process execs and its recording moves. */
	if (fd < 0 || fstat(fd, &status) != 0)
		return follower->loader || fail_errno(err, "cannot open %s", follower->path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a regular file; --watch follows the file that heaptrack writes",
			    follower->path);

	if (!is_same_recording(follower, fd, &status)) {
		if (!start_over(follower, err))
			return false;
	} else if (status.st_size == follower->file_bytes) {
		return true;
	}
	follower->tail = read_tail(fd, status.st_size);
	if (!loader_refresh(follower->loader, err))
		return false;
	profile_merge_sites(&follower->profile);
	take_news(follower);
	follower->inode = status.st_ino;
	follower->file_bytes = status.st_size;
	*changed = true;
	return true;
}

bool follower_poll(struct follower *follower, bool *changed, struct error *err)
{
	struct stat status;
	const struct load_options *options = follower->options;
	*changed = false;
	if (!follower->loader && !follower->follows_run) {
		if (stat(follower->path, &status) != 0)
			return fail_errno(err, "cannot open %s", follower->path);
		follower->run.is_folder = S_ISDIR(status.st_mode);
		follower->run.has_children = follower->children;
		follower->follows_run =
			follower->run.is_folder ||
			(S_ISREG(status.st_mode) && (follower->children || options->pid || options->program));
	}
	return (follower->follows_run ? poll_run : poll_file)(follower, changed, err);
}

bool follower_poll_now(struct follower *follower, bool *changed, struct error *err)
{
	follower->run.next_reading_ms = MIN(follower->run.next_reading_ms, monotonic_ms());
	return follower_poll(follower, changed, err);
}

uint64_t follower_silence_ms(const struct follower *follower)
{
	return monotonic_ms() - follower->news_at_ms;
}

const struct input *follower_input(const struct follower *follower)
{
	static const struct input nothing_yet = { .path = "", .command = "", .program = "", .end_how = "" };
	const struct profile *profile = &follower->profile;
	return profile->runs.count ? &profile->runs.items[profile->runs.count - 1] : &nothing_yet;
}

bool follower_has_ended(const struct follower *follower)
{
	const struct input *input = follower_input(follower);
	return follower->follows_run ? follower->run.has_ended : input->complete || *input->end_how;
}
