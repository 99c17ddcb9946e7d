#include "analyze/load/run_clock.h"

#include <stdlib.h>

#include "common/base/macros.h"

static int compare_starts(const void *left_item, const void *right_item)
{
	const struct run_file *left = *(struct run_file *const *)left_item,
			      *right = *(struct run_file *const *)right_item;
	return COMPARE(left->unix_ms, right->unix_ms) ?: COMPARE(left, right);
}

/* Several runs meet on the wall clock, each by the time at which it began. */
static uint64_t absolute_ms(const struct file_head *head)
{
	return head->place.run_unix_ms + head->place.start_ms;
}

void run_clock_init(struct run_clock *clock, struct run_files run)
{
	*clock = (struct run_clock){ .run = run };
	for (size_t i = 0; i < run.count; i++)
		*ARRAY_APPEND(&clock->by_time) = &run.items[i];
	ARRAY_SORT(&clock->by_time, compare_starts);
	for (size_t i = 0; i < run.count; i++) {
		const struct file_head *head = run_file_head(clock->by_time.items[i]);
		if (head) {
			clock->origin_ms = absolute_ms(head);
			clock->first_unix_ms = head->unix_ms;
			break;
		}
	}
}

void run_clock_deinit(struct run_clock *clock)
{
	free(clock->by_time.items);
}

uint64_t run_clock_offset_ms(const struct run_clock *clock, const struct file_head *head)
{
	return MAX(absolute_ms(head), clock->origin_ms) - clock->origin_ms;
}

/* The last of the first `count` files that has a head, or NULL. */
static struct run_file *last_readable(const struct run_clock *clock, size_t count)
{
	while (count && !run_file_head(clock->by_time.items[count - 1]))
		count--;
	return count ? clock->by_time.items[count - 1] : NULL;
}

uint64_t run_clock_from_unix_ms(const struct run_clock *clock, uint64_t unix_ms)
{
	struct run_file *file =
		last_readable(clock, ARRAY_PARTITION_POINT(&clock->by_time, (*item)->unix_ms <= unix_ms));
	return file ? run_clock_offset_ms(clock, file->head) + unix_ms - MIN(file->head->unix_ms, unix_ms) : 0;
}

static bool began_by(const struct run_clock *clock, size_t index, uint64_t ms)
{
	const struct run_file *file = last_readable(clock, index + 1);
	return !file || run_clock_offset_ms(clock, file->head) <= ms;
}

uint64_t run_clock_to_unix_ms(const struct run_clock *clock, uint64_t ms)
{
	struct run_file *file = last_readable(
		clock, ARRAY_PARTITION_POINT(&clock->by_time, began_by(clock, item - clock->by_time.items, ms)));
	return file ? file->unix_ms + ms - MIN(run_clock_offset_ms(clock, file->head), ms) : ms;
}

uint64_t run_clock_last_unix_ms(struct run_clock *clock, bool no_index)
{
	const struct run_file *newest = last_readable(clock, clock->by_time.count);
	if (clock->last_unix_ms || !newest)
		return clock->last_unix_ms;
	struct run_file *files = clock->run.items;
	uint64_t ended_before = 0;
	for (size_t first = 0, end; first < clock->run.count; first = end) {
		end = run_files_end_of_recording(&clock->run, first);
		if (!first || files[first].run_id != files[first - 1].run_id)
			ended_before = run_files_ended_before(&clock->run, first, newest->unix_ms);
		struct run_file *last = &files[end - 1];
		if (!run_file_had_ended(last, ended_before, newest->unix_ms))
			clock->last_unix_ms =
				MAX(clock->last_unix_ms, last->unix_ms + file_duration_ms(last->path, no_index));
	}
	return clock->last_unix_ms;
}
