#include "analyze/fleet/feed.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "analyze/fleet/messages.h"
#include "analyze/load/run_files.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/units.h"

enum { OLD_PART_MS = 60000, RETRY_MS = 10000, END_SILENCE_MS = 3000, SETTLED_MS = 2000 };

/* A long history may have more distinct stacks than are worth holding at once. */
enum { ALLOCATED_SAMPLE_LIMIT = 400000 };

/* Returns whether it was there already. */
static bool recent_set_add(struct recent_set *set, uint64_t hash)
{
	bool was_there = pair_map_get(&set->latest, hash, 0) || pair_map_get(&set->earlier[0], hash, 0) ||
			 pair_map_get(&set->earlier[1], hash, 0);
	pair_map_set(&set->latest, hash, 0, true);
	return was_there;
}

static void recent_set_age(struct recent_set *set)
{
	pair_map_deinit(&set->earlier[1]);
	*set = (struct recent_set){ .earlier = { set->latest, set->earlier[0] } };
}

static void recent_set_deinit(struct recent_set *set)
{
	pair_map_deinit(&set->latest);
	pair_map_deinit(&set->earlier[0]);
	pair_map_deinit(&set->earlier[1]);
}

void feed_deinit(struct feed *feed)
{
	for (size_t i = 0; i < feed->files.count; i++)
		followed_file_destroy(feed->files.items[i]);
	free(feed->files.items);
	free(feed->known.items);
	pair_map_deinit(&feed->of_signature);
	recent_set_deinit(&feed->recordings);
	recent_set_deinit(&feed->complaints);
	samples_deinit(&feed->allocated);
	labeller_deinit(&feed->labeller);
}

static uint64_t end_unix_ms(const struct followed_file *file)
{
	return file->head.unix_ms + followed_file_input(file)->duration_ms;
}

/* No block outlives an exec, and the process goes on in another file. */
static bool may_end_run(const struct followed_file *file)
{
	const struct input *input = followed_file_input(file);
	return !followed_file_is_current(file) && !file->is_superseded && !input->is_carrying &&
	       strcmp(input->end_how, ENDING_EXEC) != 0;
}

static void release_finished_files(struct feed *feed)
{
	feed->last_ended = NULL;
	for (size_t i = 0; i < feed->files.count; i++) {
		struct followed_file *file = feed->files.items[i];
		if (may_end_run(file) && (!feed->last_ended || end_unix_ms(file) > end_unix_ms(feed->last_ended)))
			feed->last_ended = file;
	}
	size_t kept = 0;
	for (size_t i = 0; i < feed->files.count; i++) {
		struct followed_file *file = feed->files.items[i];
		if (file->loader || file == feed->last_ended || followed_file_is_current(file))
			feed->files.items[kept++] = file;
		else
			followed_file_destroy(file);
	}
	feed->files.count = kept;
}

static bool is_part_of_same_recording(const struct followed_file *file, const struct followed_file *other)
{
	return file->head.place.part && file->head.place.run_id == other->head.place.run_id &&
	       file->head.place.recording == other->head.place.recording;
}

static void supersede_earlier_parts(struct feed *feed, const struct followed_file *file)
{
	for (size_t i = 0; file->head.place.part > 1 && i < feed->files.count; i++) {
		struct followed_file *earlier = feed->files.items[i];
		if (is_part_of_same_recording(file, earlier) && earlier->head.place.part < file->head.place.part)
			earlier->is_superseded = true;
	}
}

static void note_missed_parts(const struct feed *feed, const struct followed_file *file)
{
	uint64_t latest = 0;
	for (size_t i = 0; i < feed->files.count; i++)
		if (is_part_of_same_recording(file, feed->files.items[i]))
			latest = MAX(latest, feed->files.items[i]->head.place.part);
	if (feed->has_read && latest && file->head.place.part > latest + 1)
		say("the allocations in %s of process %" PRIu64 " are lost: they were removed or unreadable before "
		    "their turn; see heaptrack --keep",
		    format_amount(file->head.place.part - latest - 1, "file").text, file->head.pid);
}

static bool read_file_of_feed(struct feed *feed, struct followed_file *file, struct error *err)
{
	if (!followed_file_read(file, &feed->labeller, &feed->allocated, err))
		return false;
	if (!followed_file_input(file)->is_carrying)
		supersede_earlier_parts(feed, file);
	if (feed->allocated.rows.count > ALLOCATED_SAMPLE_LIMIT)
		feed->has_merged_stacks |=
			samples_fit(&feed->allocated, (struct pprof_limits){ .samples = ALLOCATED_SAMPLE_LIMIT / 2 });
	return true;
}

void feed_refresh(struct feed *feed)
{
	for (size_t i = 0; i < feed->files.count;) {
		struct error err;
		struct followed_file **file = &feed->files.items[i];
		if (read_file_of_feed(feed, *file, &err)) {
			i++;
			continue;
		}
		say("%s; the rest of that file is left out", err.text);
		followed_file_destroy(*file);
		memmove(file, file + 1, (--feed->files.count - i) * sizeof(struct followed_file *));
	}
	release_finished_files(feed);
}

static uint64_t hash_numbers(const uint64_t *numbers, size_t count)
{
	uint64_t hash = count;
	for (size_t i = 0; i < count; i++)
		hash = hash_number(hash, numbers[i]);
	return hash;
}

#define HASH(...) hash_numbers((uint64_t[]){ __VA_ARGS__ }, ARRAY_LENGTH(((uint64_t[]){ __VA_ARGS__ })))

/* What a recording is known by, whatever it is called. An exec moves its file, and --interpret replaces it. */
static uint64_t identify_recording(const struct file_head *head, const struct stat *status)
{
	if (!head->unix_ms)
		return HASH(status->st_dev, status->st_ino);
	return HASH(head->place.run_id, head->place.recording, head->place.part, head->pid, head->unix_ms);
}

/* While this stays the same, a file need not be opened again. A part's name is enough, which saves a call for each of
 * a week's files. Gives 0 for a file that has gone. */
static uint64_t file_signature(const struct run_file *file)
{
	struct stat status;
	if (file->part)
		return HASH(file->run_id, file->recording, file->part);
	uint64_t name = hash_text(0, file->path);
	if (stat(file->path, &status) != 0)
		return errno == ENOENT ? 0 : name;
	return HASH(name, status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

static const struct followed_file *find_open_file(const struct feed *feed, const struct stat *status)
{
	for (size_t i = 0; i < feed->files.count; i++) {
		const struct followed_file *file = feed->files.items[i];
		if (file->loader && stat_is_same_file(&file->status, status))
			return file;
	}
	return NULL;
}

static bool still_has_name(const char *path, const struct stat *status)
{
	struct stat now;
	return stat(path, &now) == 0 && now.st_ino == status->st_ino;
}

/* Sets `recording`, unless the file is to be looked at again in the next listing. */
static bool open_file(struct feed *feed, const struct run_file *listed, uint64_t *recording, struct error *err)
{
	struct stat status;
	AUTO_CLOSE int fd = open(listed->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) != 0)
		return errno == ENOENT || fail_errno(err, "cannot read %s", listed->path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a regular file; name what heaptrack -o writes", listed->path);
	const struct followed_file *open_already = find_open_file(feed, &status);
	if (open_already) {
		recent_set_add(&feed->recordings, identify_recording(&open_already->head, &status));
		return true;
	}
	bool is_written = is_being_written(fd);
	if (feed->skips_old_parts && !feed->has_read && listed->part && !is_written &&
	    silence_ms(&status) > OLD_PART_MS) {
		*recording = file_signature(listed);
		return true;
	}
	struct file_head head;
	if (!file_read_head(listed->path, &head)) {
		feed->awaits_file |= is_written || silence_ms(&status) < END_SILENCE_MS;
		return is_written || !status.st_size || !still_has_name(listed->path, &status) ||
		       fail(err, "%s is not a heaptrack recording", listed->path);
	}
	if (feed->run_id && head.place.run_id != feed->run_id) {
		*recording = identify_recording(&head, &status);
		return true;
	}
	struct followed_file *file = followed_file_create(listed->path, take_fd(&fd), &head, err);
	bool is_in_place = still_has_name(listed->path, &status);
	if (!file)
		return !is_in_place;
	*recording = is_in_place ? identify_recording(&head, &status) : 0;
	bool is_new = is_in_place && !recent_set_add(&feed->recordings, *recording);
	if (!is_new || !read_file_of_feed(feed, file, err)) {
		followed_file_destroy(file);
		return !is_new;
	}
	note_missed_parts(feed, file);
	*ARRAY_APPEND(&feed->files) = file;
	release_finished_files(feed);
	return true;
}

static void complain_once(struct feed *feed, const char *subject, const struct error *err)
{
	if (!recent_set_add(&feed->complaints, hash_text(0, subject)))
		say("%s; it is left out", err->text);
}

static bool visit(struct feed *feed, const struct run_file *listed, struct known_file *known, struct error *err)
{
	*known = (struct known_file){ .signature = file_signature(listed) };
	uint32_t id = pair_map_get(&feed->of_signature, known->signature, 0);
	if (id)
		*known = feed->known.items[id - 1];
	else if (feed->run_id && listed->part && listed->run_id != feed->run_id)
		known->recording = known->signature;
	if (known->recording) {
		recent_set_add(&feed->recordings, known->recording);
	} else if (known->retry_at_ms > monotonic_ms()) {
		recent_set_add(&feed->complaints, hash_text(0, listed->path));
	} else if (known->signature && !open_file(feed, listed, &known->recording, err)) {
		if (!feed->has_read && !listed->is_in_folder)
			return false;
		known->retry_at_ms = monotonic_ms() + RETRY_MS;
		complain_once(feed, listed->path, err);
	}
	return true;
}

/* Each part comes right after the one that it replaces, so a history is read with one file in memory. */
static int compare_listed(const void *left_item, const void *right_item)
{
	const struct run_file *left = left_item, *right = right_item;
	return COMPARE(left->run_id, right->run_id)         ?:
	       COMPARE(left->recording, right->recording) ?:
	       COMPARE(left->part, right->part)           ?:
							    COMPARE(left->order, right->order);
}

static bool list_files(struct feed *feed, struct run_list *list, struct error *err)
{
	struct stat status;
	if (stat(feed->path, &status) == 0)
		feed->is_folder = S_ISDIR(status.st_mode);
	else if (!feed->has_read && !(feed->may_be_absent && errno == ENOENT))
		return fail_errno(err, "cannot read %s", feed->path);
	if (!feed->is_folder)
		run_list_add_file(list, feed->path, false);
	if (!(feed->is_folder ? run_list_add_folder : run_list_add_children)(list, feed->path, err))
		return false;
	ARRAY_SORT(&list->files, compare_listed);
	return true;
}

/* Parts come and go only by changing their folder, so a week's worth need not be listed again until it has changed.
 * Gives 0 where a change might not show yet, since a file system's clock is coarse. */
static uint64_t folder_signature(const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0 || silence_ms(&status) < SETTLED_MS)
		return 0;
	return HASH(status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

bool feed_discover(struct feed *feed, struct error *err)
{
	uint64_t signature = folder_signature(feed->path);
	if (signature && signature == feed->settled_signature)
		return true;
	AUTO(run_list_deinit) struct run_list list = { 0 };
	/* What is known stays so through a listing that fails, or all would be counted again afterwards. */
	if (!list_files(feed, &list, err)) {
		if (feed->has_read)
			complain_once(feed, feed->path, err);
		return feed->has_read;
	}
	recent_set_age(&feed->recordings);
	recent_set_age(&feed->complaints);
	feed->awaits_file = false;
	AUTO_FREE struct known_file *known = must_calloc(list.files.count, sizeof *known);
	for (size_t i = 0; i < list.files.count; i++)
		if (!visit(feed, &list.files.items[i], &known[i], err))
			return false;
	pair_map_deinit(&feed->of_signature);
	feed->known.count = 0;
	feed->settled_signature = feed->awaits_file ? 0 : signature;
	for (size_t i = 0; i < list.files.count; i++) {
		if (!list.files.items[i].part || (!known[i].recording && known[i].retry_at_ms))
			feed->settled_signature = 0;
		*ARRAY_APPEND(&feed->known) = known[i];
		pair_map_set(&feed->of_signature, known[i].signature, 0, feed->known.count);
	}
	feed->has_read = true;
	return true;
}

bool feed_is_running(const struct feed *feed)
{
	for (size_t i = 0; i < feed->files.count; i++)
		if (followed_file_is_current(feed->files.items[i]))
			return true;
	return false;
}

bool feed_has_ended(const struct feed *feed)
{
	return feed->last_ended && silence_ms(&feed->last_ended->status) >= END_SILENCE_MS && !feed->awaits_file &&
	       !feed_is_running(feed);
}

static void add_comment(struct pprof_head *head, const char *text)
{
	for (size_t i = 0; i < head->comments.count; i++)
		if (strcmp(head->comments.items[i], text) == 0)
			return;
	*ARRAY_APPEND(&head->comments) = text;
}

/* The warnings that start with a file's name say that it is still being written. */
static void describe_file(const struct followed_file *file, struct pprof_head *head)
{
	const struct input *input = followed_file_input(file);
	head->sample_bytes = MAX(head->sample_bytes, input->sample_bytes);
	if (input->sample_bytes)
		add_comment(head, "Figures are estimates: allocations were sampled.");
	if (input->attached)
		add_comment(head, "Recorded by attaching: blocks allocated before that are not counted.");
	for (size_t i = 0; i < file->profile.notes.count; i++) {
		const struct note *note = &file->profile.notes.items[i];
		if (note->warning && strncmp(note->text, input->path, strlen(input->path)) != 0)
			add_comment(head, note->text);
	}
}

void feed_add_live(struct feed *feed, bool at_end, struct samples *live, struct pprof_head *head)
{
	bool is_running = feed_is_running(feed);
	for (size_t i = 0; i < feed->files.count; i++) {
		const struct followed_file *file = feed->files.items[i];
		if (is_running ? !followed_file_is_current(file) : file != feed->last_ended)
			continue;
		describe_file(file, head);
		if (is_running || at_end)
			followed_file_add_live(file, &feed->labeller, live);
	}
	if (!is_running)
		add_comment(head, at_end && feed->last_ended
					  ? "The run has ended. In use is what its last process had at the end."
					  : "No process is being recorded.");
}

const char *feed_program(const struct feed *feed)
{
	const struct followed_file *first = NULL;
	for (size_t i = 0; i < feed->files.count; i++) {
		const struct followed_file *file = feed->files.items[i];
		if (followed_file_is_current(file) &&
		    (!first || file->head.place.recording < first->head.place.recording))
			first = file;
	}
	first = first ?: feed->last_ended;
	return first ? first->head.program : "";
}
