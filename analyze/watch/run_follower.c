#include "analyze/watch/run_follower.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/load/runs.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"

enum {
	LEAST_PAUSE_MS = 500,
	PAUSE_PER_READING = 4, /* As a multiple of the time that it took. */
	SAME_ROTATION_MS = 1000,
	LONGEST_VIEW_MS = 60 * 60 * 1000,
	/* A file may be removed, or moved by an exec, while it is being read. */
	FAILURE_LIMIT = 3,
};

bool input_has_ended(const struct input *input)
{
	return *input->end_how ? strcmp(input->end_how, ENDING_ROTATE) != 0 : input->complete;
}

static bool list_files(const struct run_follower *follower, struct run_list *list, const char *path, struct error *err)
{
	if (follower->is_folder)
		return run_list_add_folder(list, path, err);
	run_list_add_file(list, path, true);
	return !follower->has_children || run_list_add_children(list, path, err);
}

static const struct run_file *newest_part(const struct run_list *list)
{
	const struct run_file *newest = NULL;
	for (const struct run_file *file = list->files.items; file < list->files.items + list->files.count; file++)
		if (file->part && (!newest || file->unix_ms > newest->unix_ms))
			newest = file;
	return newest;
}

/* A part is wanted if its recording went on past that time. One that has only just begun may lack its carried blocks,
 * so the part before the newest is read as well. */
static void take_recent_files(struct run_follower *follower, const struct run_list *all, struct run_list *recent)
{
	const struct run_file *newest = newest_part(all), *files = all->files.items;
	uint64_t ended_before = 0;
	if (newest) {
		uint64_t oldest_ms = newest->unix_ms - MIN(newest->unix_ms, (uint64_t)LONGEST_VIEW_MS);
		follower->since_unix_ms = MAX(follower->since_unix_ms ?: newest->unix_ms - SAME_ROTATION_MS, oldest_ms);
		size_t first = 0;
		while (files[first].run_id != newest->run_id)
			first++;
		ended_before = run_files_ended_before(&(struct run_files){ all->files.items, all->files.count }, first,
						      follower->since_unix_ms);
	}
	bool follows_unread_part = false;
	for (size_t i = 0; i < all->files.count; i++) {
		bool goes_on = i + 1 < all->files.count && files[i + 1].run_id == files[i].run_id &&
			       files[i + 1].recording == files[i].recording;
		bool is_wanted = !newest || !files[i].part ||
				 (files[i].run_id == newest->run_id &&
				  (goes_on ? files[i + 1].unix_ms >= follower->since_unix_ms
					   : !run_file_had_ended(&files[i], ended_before, follower->since_unix_ms)));
		if (is_wanted) {
			run_list_add_file(recent, files[i].path, true);
			recent->files.items[recent->files.count - 1].follows_unread_part = follows_unread_part;
		}
		follows_unread_part = goes_on && !is_wanted;
	}
}

static uint64_t total_bytes(const struct run_list *list)
{
	uint64_t bytes = 0;
	struct stat status;
	for (size_t i = 0; i < list->files.count; i++)
		bytes += stat(list->files.items[i].path, &status) == 0 ? status.st_size : 0;
	return bytes;
}

/* A process that has only just started has an empty file. */
static bool is_any_being_written(const struct run_list *list)
{
	for (size_t i = 0; i < list->files.count; i++) {
		AUTO_CLOSE int fd = open(list->files.items[i].path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 && is_being_written(fd))
			return true;
	}
	return false;
}

static bool load(struct run_follower *follower, struct profile *profile, struct run_list *list,
		 struct load_options options, struct error *err)
{
	profile_clear_figures(profile);
	options.only_running = !follower->has_ended;
	if (!runs_load(profile, list, &options, err))
		return false;
	profile_merge_sites(profile);
	follower->running_count = 0;
	for (size_t i = 0; i < profile->inputs.count; i++)
		follower->running_count += !input_has_ended(&profile->inputs.items[i]);
	return true;
}

/* Once the run has ended, the view shows what its processes left behind, as that of a single recording does. */
static bool read_run(struct run_follower *follower, struct profile *profile, struct run_list *list,
		     const struct load_options *options, struct error *err)
{
	follower->has_ended = false;
	if (!load(follower, profile, list, *options, err))
		return false;
	follower->has_ended = !follower->running_count && !follower->has_writer;
	return !follower->has_ended || load(follower, profile, list, *options, err);
}

bool run_follower_poll(struct run_follower *follower, struct profile *profile, const char *path,
		       const struct load_options *options, bool *changed, struct error *err)
{
	uint64_t start_ms = monotonic_ms();
	if (start_ms < follower->next_reading_ms)
		return true;
	AUTO(run_list_deinit) struct run_list all = { 0 }, recent = { 0 };
	if (!list_files(follower, &all, path, err))
		return false;
	run_list_group(&all);
	take_recent_files(follower, &all, &recent);
	follower->has_writer = is_any_being_written(&recent);
	uint64_t bytes = total_bytes(&recent);
	*changed = bytes != follower->read_bytes || !follower->next_reading_ms || follower->failures ||
		   (bytes && !follower->running_count && !follower->has_ended);
	if (bytes && *changed) {
		run_list_group(&recent);
		follower->failures = read_run(follower, profile, &recent, options, err) ? 0 : follower->failures + 1;
	}
	if (follower->failures)
		profile_clear_figures(profile);
	if (!profile->stacks.count)
		profile_sum_up(profile);
	follower->read_bytes = bytes;
	follower->next_reading_ms =
		monotonic_ms() + MAX((monotonic_ms() - start_ms) * PAUSE_PER_READING, (uint64_t)LEAST_PAUSE_MS);
	return follower->failures < FAILURE_LIMIT;
}
