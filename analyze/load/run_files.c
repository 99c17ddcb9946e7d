#include "analyze/load/run_files.h"

#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/string_table.h"
#include "common/format/part_name.h"

/* How far apart the processes of a run may rotate, and a file's modification time may be from its last chunk's. */
enum { SLACK_MS = 60 * 1000 };

static void run_file_deinit(struct run_file *file)
{
	free(file->path);
	free(file->head);
}

void run_list_deinit(struct run_list *list)
{
	for (size_t i = 0; i < list->files.count; i++)
		run_file_deinit(&list->files.items[i]);
	free(list->files.items);
	free(list->runs.items);
	*list = (struct run_list){ 0 };
}

const struct file_head *run_file_head(struct run_file *file)
{
	struct file_head head;
	if (!file->was_opened && file_read_head(file->path, &head))
		file->head = memcpy(must_calloc(1, sizeof head), &head, sizeof head);
	file->was_opened = true;
	return file->head;
}

static void add(struct run_list *list, char *path, bool is_in_folder)
{
	struct run_file file = { .order = list->files.count, .is_in_folder = is_in_folder };
	file.path = path;
	*ARRAY_APPEND(&list->files) = file;
}

void run_list_add_file(struct run_list *list, const char *path, bool is_in_folder)
{
	add(list, must_strdup(path), is_in_folder);
}

static bool is_recording_name(const char *name)
{
	const char *suffix = strrchr(name, '.');
	return name[0] != '.' && suffix && (strcmp(suffix, ".zst") == 0 || strcmp(suffix, ".gz") == 0);
}

static int compare_paths(const void *left, const void *right)
{
	return strverscmp(((const struct run_file *)left)->path, ((const struct run_file *)right)->path);
}

/* Parts are put in order later, and there may be a hundred thousand of them. So only other files are sorted here. */
static void sort_plain_files(struct run_list *list, size_t first)
{
	struct run_file *files = list->files.items;
	size_t end = first;
	for (size_t i = first; i < list->files.count; i++) {
		if (files[i].part)
			continue;
		struct run_file plain = files[i];
		files[i] = files[end];
		files[end++] = plain;
	}
	if (end > first)
		qsort(files + first, end - first, sizeof *files, compare_paths);
	for (size_t i = first; i < list->files.count; i++)
		files[i].order = MIN(i, end);
}

bool run_list_add_folder(struct run_list *list, const char *folder, struct error *err)
{
	AUTO_CLOSEDIR DIR *dir = opendir(folder);
	if (!dir)
		return fail_errno(err, "cannot read %s", folder);
	size_t first = list->files.count;
	const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
	for (const struct dirent *entry; errno = 0, (entry = readdir(dir));) {
		if (!is_recording_name(entry->d_name))
			continue;
		add(list, must_format("%s%s%s", folder, slash, entry->d_name), true);
		struct run_file *file = &list->files.items[list->files.count - 1];
		struct part_name name;
		if (part_name_parse(entry->d_name, &name)) {
			file->run_id = name.run_id;
			file->recording = name.recording;
			file->part = name.part;
			file->unix_ms = name.start_unix_ms;
		}
	}
	if (errno)
		return fail_errno(err, "cannot read %s", folder);
	sort_plain_files(list, first);
	return true;
}

bool run_list_add_children(struct run_list *list, const char *path, struct error *err)
{
	const char *suffix = strrchr(path, '.');
	if (!suffix || strcmp(suffix, ".zst") != 0)
		return true;
	AUTO_FREE char *folder = path_of_children(path);
	struct stat status;
	if (stat(folder, &status) != 0 ? errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG
				       : !S_ISDIR(status.st_mode))
		return true;
	return run_list_add_folder(list, folder, err);
}

static void identify(struct run_file *file)
{
	const struct file_head *head = file->part ? NULL : run_file_head(file);
	if (!head)
		return;
	file->run_id = head->place.recording ? head->place.run_id : 0;
	file->recording = head->place.recording;
	file->part = head->place.part;
	file->unix_ms = head->unix_ms;
}

/* Numbers the groups from 0, in the order in which their first files were named. */
static size_t *number_groups(struct run_list *list)
{
	size_t *groups = must_calloc(list->files.count, sizeof *groups), count = 0;
	AUTO(pair_map_deinit) struct pair_map of_run = { 0 }, of_folder = { 0 };
	AUTO(string_table_deinit) struct string_table folders = { 0 };
	for (size_t i = 0; i < list->files.count; i++) {
		struct run_file *file = &list->files.items[i];
		identify(file);
		uint32_t group = file->run_id ? pair_map_get(&of_run, file->run_id, 0) : ++count;
		if (!group && file->part) {
			uint32_t folder =
				string_table_intern(&folders, file->path, path_base_name(file->path) - file->path);
			if (!(group = pair_map_get(&of_folder, folder, 0)))
				pair_map_set(&of_folder, folder, 0, group = ++count);
		}
		group = group ?: ++count;
		if (file->run_id)
			pair_map_set(&of_run, file->run_id, 0, group);
		groups[i] = group - 1;
	}
	return groups;
}

static int compare_places(const struct run_file *left, const struct run_file *right)
{
	return COMPARE(left->run_id, right->run_id) ?: COMPARE(left->recording, right->recording) ?: COMPARE(left->part, right->part);
}

struct grouping_context {
	const struct run_file *files;
	const size_t *groups;
};

static int compare_indices(const void *left_item, const void *right_item, void *context_item)
{
	const struct grouping_context *context = context_item;
	size_t left = *(const size_t *)left_item, right = *(const size_t *)right_item;
	return COMPARE(context->groups[left], context->groups[right]) ?: compare_places(&context->files[left], &context->files[right]) ?: COMPARE(left, right);
}

static off_t size_of(const struct run_file *file)
{
	struct stat status;
	return stat(file->path, &status) == 0 ? status.st_size : 0;
}

/* Of a file and its copy, the longer one has all that the other has. */
static void keep_longer(struct run_file *kept, struct run_file other)
{
	if (size_of(&other) > size_of(kept)) {
		struct run_file shorter = *kept;
		*kept = other;
		other = shorter;
	}
	run_file_deinit(&other);
}

void run_list_group(struct run_list *list)
{
	size_t count = list->files.count, kept = 0;
	AUTO_FREE size_t *groups = number_groups(list);
	AUTO_FREE size_t *indices = must_calloc(count, sizeof *indices);
	AUTO_FREE struct run_file *files = list->files.items;
	for (size_t i = 0; i < count; i++)
		indices[i] = i;
	qsort_r(indices, count, sizeof *indices, compare_indices, &(struct grouping_context){ files, groups });
	struct run_file *sorted = must_calloc(count, sizeof *sorted);
	for (size_t i = 0; i < count; i++) {
		struct run_file file = files[indices[i]];
		if (groups[indices[i]] == list->runs.count) {
			*ARRAY_APPEND(&list->runs) = (struct run_files){ sorted + kept, 0 };
		} else if (compare_places(&sorted[kept - 1], &file) == 0) {
			keep_longer(&sorted[kept - 1], file);
			list->repeated_count++;
			continue;
		}
		sorted[kept++] = file;
		list->runs.items[list->runs.count - 1].count++;
	}
	list->files.items = sorted;
	list->files.count = list->files.capacity = kept;
}

bool run_list_has_lost_a_file(const struct run_list *list)
{
	struct stat status;
	for (size_t i = 0; i < list->files.count; i++)
		if (list->files.items[i].is_in_folder && lstat(list->files.items[i].path, &status) != 0)
			return true;
	return false;
}

size_t run_files_end_of_recording(const struct run_files *run, size_t index)
{
	const struct run_file *first = &run->items[index];
	while (index < run->count && run->items[index].run_id == first->run_id &&
	       run->items[index].recording == first->recording)
		index++;
	return index;
}

/* 0 if it is not known. */
static uint64_t modified_unix_ms(const struct run_file *file)
{
	struct stat status;
	if (stat(file->path, &status) != 0 || status.st_mtime < 0)
		return 0;
	return (uint64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
}

/* A copy of a folder may have lost its modification times. But all the processes of a run rotate together, so one that
 * missed a rotation was no longer there. */
uint64_t run_files_ended_before(const struct run_files *run, size_t first, uint64_t unix_ms)
{
	const struct run_file *files = run->items, *rotated = NULL;
	for (size_t i = first + 1; i < run->count && files[i].run_id == files[first].run_id; i++)
		if (files[i].recording == files[i - 1].recording && files[i].unix_ms + SLACK_MS <= unix_ms &&
		    (!rotated || files[i].unix_ms > rotated->unix_ms))
			rotated = &files[i];
	if (!rotated || modified_unix_ms(rotated - 1) <= rotated->unix_ms + SLACK_MS)
		return 0;
	return rotated->unix_ms - MIN(rotated->unix_ms, (uint64_t)SLACK_MS);
}

bool run_file_had_ended(const struct run_file *last_part, uint64_t ended_before, uint64_t unix_ms)
{
	if (!last_part->part || last_part->unix_ms + SLACK_MS >= unix_ms)
		return false;
	if (last_part->unix_ms < ended_before)
		return true;
	uint64_t modified_ms = modified_unix_ms(last_part);
	return modified_ms >= last_part->unix_ms && modified_ms + SLACK_MS < unix_ms;
}
