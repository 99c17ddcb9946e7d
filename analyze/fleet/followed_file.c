#include "analyze/fleet/followed_file.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/pprof/importer.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"

enum { LABEL_VALUE_LIMIT = 256 };

/* A file without an end or a lock has lost its collector, or is being copied here, or is an older collector's, which
 * writes every second. So it soon stops counting as live, but is given longer to go on. */
enum { UNLOCKED_CURRENT_MS = 5000, UNLOCKED_OPEN_MS = 5 * 60 * 1000 };
/* How long a part stands in for the next one. */
enum { NEXT_PART_MS = 30000 };

void labeller_deinit(struct labeller *labeller)
{
	string_table_deinit(&labeller->processes);
	string_table_deinit(&labeller->threads);
}

static const char *admit_label(struct string_table *values, const char *text)
{
	if (values->strings.count < LABEL_VALUE_LIMIT)
		string_table_intern(values, text, strlen(text));
	return !*text || string_table_find(values, text, strlen(text)) ? text : "[other]";
}

static void add_sample(struct sample_importer *importer, struct labeller *labeller, const struct thread_row *row,
		       const int64_t *values)
{
	char pid[16] = "";
	if (labeller->by_pid && row->pid)
		snprintf(pid, sizeof pid, "%" PRIu32, row->pid);
	struct sample_labels labels = { { [LABEL_PROCESS] = admit_label(&labeller->processes, row->program),
					  [LABEL_PID] = pid,
					  [LABEL_THREAD] = admit_label(&labeller->threads, row->thread) } };
	sample_importer_add(importer, row->row, row->program_path, &labels, values);
}

/* The program's suppressions say which leaks are no fault. Their blocks are in use all the same. */
static const struct load_options load_options = { .thread_rows = true,
						  .no_timeline = true,
						  .no_embedded_suppressions = true };

struct followed_file *followed_file_create(const char *path, int fd, const struct file_head *head, struct error *err)
{
	struct followed_file *file = must_calloc(1, sizeof *file);
	*file = (struct followed_file){ .head = *head, .fd = fd };
	if ((file->loader = loader_create(&file->profile, path, &load_options, err)))
		return file;
	followed_file_destroy(file);
	return NULL;
}

static void stop_reading(struct followed_file *file)
{
	loader_destroy(TAKE(file->loader));
	cleanup_close(&file->fd);
	file->fd = -1;
}

void followed_file_destroy(struct followed_file *file)
{
	stop_reading(file);
	profile_deinit(&file->profile);
	free(file->counted.items);
	pair_map_deinit(&file->counted_ids);
	free(file);
}

static struct counted_allocations *counted_for(struct followed_file *file, const struct thread_row *row)
{
	uint32_t id = pair_map_get(&file->counted_ids, (uintptr_t)row->thread, row->row);
	if (!id) {
		*ARRAY_APPEND(&file->counted) = (struct counted_allocations){ 0 };
		pair_map_set(&file->counted_ids, (uintptr_t)row->thread, row->row, id = file->counted.count);
	}
	return &file->counted.items[id - 1];
}

static void add_new_allocations(struct followed_file *file, struct labeller *labeller, struct samples *allocated)
{
	AUTO(sample_importer_deinit)
	struct sample_importer importer = { .samples = allocated, .profile = &file->profile, .limits_depth = true };
	bool is_sampled = followed_file_input(file)->sample_bytes;
	for (size_t i = 0; i < file->profile.thread_rows.count; i++) {
		const struct thread_row *row = &file->profile.thread_rows.items[i];
		struct counted_allocations *counted = counted_for(file, row);
		int64_t calls = MAX(row->allocations - counted->calls, 0);
		int64_t bytes = MAX(row->allocated_bytes - counted->bytes, 0);
		/* Estimated calls are rounded anew at each reading, so they may move by one with nothing allocated. */
		if (!bytes && (!calls || is_sampled))
			continue;
		add_sample(&importer, labeller, row,
			   (int64_t[SAMPLE_VALUES]){ [ALLOC_OBJECTS] = calls, [ALLOC_SPACE] = bytes });
		counted->calls += calls;
		counted->bytes += bytes;
	}
}

/* The bytes just before `end`. At the end of a chunk they hold its checksum. */
static uint64_t read_tail(int fd, off_t end)
{
	uint64_t tail = 0;
	off_t length = MIN(end, (off_t)sizeof tail);
	return pread(fd, &tail, length, end - length) == length ? tail : 0;
}

uint64_t silence_ms(const struct stat *status)
{
	int64_t written_ms = status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000;
	return MAX((int64_t)unix_time_ms() - written_ms, 0);
}

bool followed_file_read(struct followed_file *file, struct labeller *labeller, struct samples *allocated,
			struct error *err)
{
	if (!file->loader)
		return true;
	/* The lock is looked at first: once it has gone, the file is whole. */
	struct stat status;
	file->is_written = is_being_written(file->fd);
	if (fstat(file->fd, &status) != 0)
		return fail_errno(err, "cannot read a recording");
	if (file->status.st_size && read_tail(file->fd, file->status.st_size) != file->tail) {
		/* A new run has taken its name, and is found as a new file. */
		file->is_written = false;
		file->is_superseded = true;
		stop_reading(file);
		return true;
	}
	if (status.st_size != file->status.st_size) {
		file->status = status;
		file->tail = read_tail(file->fd, status.st_size);
		if (!loader_refresh(file->loader, err))
			return false;
		add_new_allocations(file, labeller, allocated);
	}
	const struct input *input = followed_file_input(file);
	bool is_given_up = file->is_superseded || silence_ms(&file->status) > UNLOCKED_OPEN_MS;
	if (input->complete || (!file->is_written && (*input->end_how || is_given_up)))
		stop_reading(file);
	return true;
}

void followed_file_add_live(const struct followed_file *file, struct labeller *labeller, struct samples *live)
{
	AUTO(sample_importer_deinit)
	struct sample_importer importer = { .samples = live, .profile = &file->profile, .limits_depth = true };
	for (size_t i = 0; i < file->profile.thread_rows.count; i++) {
		const struct thread_row *row = &file->profile.thread_rows.items[i];
		if (row->leaked_blocks > 0 || row->leaked_bytes > 0)
			add_sample(&importer, labeller, row,
				   (int64_t[SAMPLE_VALUES]){ [INUSE_OBJECTS] = MAX(row->leaked_blocks, 0),
							     [INUSE_SPACE] = MAX(row->leaked_bytes, 0) });
	}
}

bool followed_file_is_current(const struct followed_file *file)
{
	const struct input *input = followed_file_input(file);
	if (file->is_superseded || input->is_carrying)
		return false;
	if (strcmp(input->end_how, ENDING_ROTATE) == 0)
		return silence_ms(&file->status) < NEXT_PART_MS;
	return file->loader && !*input->end_how &&
	       (file->is_written || silence_ms(&file->status) < UNLOCKED_CURRENT_MS);
}
