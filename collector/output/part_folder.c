#include "collector/output/part_folder.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

enum {
	/* A look at a large folder is slow. So each makes this share of the size free, and they are this share of the
	   age apart. If all files are still being written, this share of them must end first. */
	SLACK_SHARE = 16,
	/* Other runs and the user change the folder too. */
	LONGEST_PAUSE_MS = 60000,
	/* A file that is being written cannot be removed, so new parts start once this share of the size is written. */
	ROTATING_SHARE = 4,
	/* Short-lived processes leave many files that are smaller than what they take on the disk. */
	DISK_BLOCK_BYTES = 4096,
};

struct found_part {
	char *name;
	uint64_t bytes, end_unix_ms;
};

typedef ARRAY(struct found_part) found_parts;

void part_folder_init(struct part_folder *folder, const struct control_settings *settings)
{
	*folder = (struct part_folder){ settings, .lock = PTHREAD_MUTEX_INITIALIZER };
}

static char *path_of(const struct part_folder *folder, const struct part_name *name)
{
	AUTO_FREE char *text = part_name_format(name);
	return must_format("%s/%s", folder->settings->output_path, text);
}

int part_folder_create(struct part_folder *folder, const struct part_name *name)
{
	AUTO_FREE char *path = path_of(folder, name);
	/* A search for leaks puts the contents of blocks in the file. */
	mode_t mode = folder->settings->wire_flags & WIRE_FIND_LEAKS ? 0600 : 0666;
	pthread_mutex_lock(&folder->lock);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0 && errno == ENOENT && make_parent_folders(path))
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd >= 0) {
		mark_as_being_written(fd);
		folder->total_bytes += DISK_BLOCK_BYTES;
	}
	pthread_mutex_unlock(&folder->lock);
	return fd;
}

void part_folder_finish(struct part_folder *folder, const struct part_name *name, int fd, uint64_t end_unix_ms)
{
	struct stat status;
	if (fstat(fd, &status) == 0 && status.st_size == 0) {
		AUTO_FREE char *path = path_of(folder, name);
		unlink(path);
		return;
	}
	/* The age of a part is that of its last event, whenever that was written and whatever clock the disk has. */
	struct timespec end = { (time_t)(end_unix_ms / 1000), (long)(end_unix_ms % 1000 * 1000000) };
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, end });
	pthread_mutex_lock(&folder->lock);
	folder->oldest_end_unix_ms = MIN(folder->oldest_end_unix_ms, end_unix_ms);
	folder->awaited_ends -= folder->awaited_ends > 0;
	pthread_mutex_unlock(&folder->lock);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct found_part *)left)->name, ((const struct found_part *)right)->name);
}

/* Returns their bytes. */
static uint64_t find_parts(DIR *listing, found_parts *parts)
{
	uint64_t bytes = 0;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		struct part_name name;
		struct stat status;
		if (!part_name_parse(entry->d_name, &name) ||
		    fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		uint64_t end_unix_ms = (uint64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
		uint64_t disk_bytes = ALIGN_UP((uint64_t)status.st_size, DISK_BLOCK_BYTES);
		*ARRAY_APPEND(parts) = (struct found_part){ must_strdup(entry->d_name), disk_bytes, end_unix_ms };
		bytes += disk_bytes;
	}
	ARRAY_SORT(parts, compare_names);
	return bytes;
}

/* Returns whether the file no longer counts: it is gone, or is not ours after all. */
static bool remove_part(int folder_fd, const struct found_part *part, uint64_t now_unix_ms)
{
	AUTO_CLOSE int fd = openat(folder_fd, part->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return errno == ENOENT;
	/* Another run may have made an empty file, and not locked it yet. */
	if (is_being_written(fd) || (!part->bytes && part->end_unix_ms + LONGEST_PAUSE_MS > now_unix_ms))
		return false;
	uint32_t magic;
	if (part->bytes && (!read_all(fd, &magic, sizeof magic) || le32toh(magic) != ZSTD_MAGICNUMBER))
		return true;
	return unlinkat(folder_fd, part->name, 0) == 0 || errno == ENOENT;
}

static bool is_too_old(const struct part_folder *folder, uint64_t end_unix_ms, uint64_t now_unix_ms)
{
	uint64_t keep_ms = folder->settings->keep_ms;
	return keep_ms && end_unix_ms < now_unix_ms && now_unix_ms - end_unix_ms > keep_ms;
}

static void remove_old_parts(struct part_folder *folder, uint64_t coming_bytes, uint64_t now_unix_ms)
{
	folder->looked_unix_ms = now_unix_ms;
	folder->oldest_end_unix_ms = UINT64_MAX;
	AUTO_CLOSEDIR DIR *listing = opendir(folder->settings->output_path);
	found_parts parts = { 0 };
	folder->total_bytes = listing ? find_parts(listing, &parts) : 0;
	uint64_t limit = folder->settings->keep_bytes ?: UINT64_MAX;
	uint64_t goal = folder->total_bytes + coming_bytes > limit ? limit - limit / SLACK_SHARE : limit;
	size_t left_count = parts.count;
	for (size_t i = 0; i < parts.count; i++) {
		const struct found_part *part = &parts.items[i];
		bool must_go =
			folder->total_bytes + coming_bytes > goal || is_too_old(folder, part->end_unix_ms, now_unix_ms);
		if (!must_go) {
			folder->oldest_end_unix_ms = MIN(folder->oldest_end_unix_ms, part->end_unix_ms);
		} else if (remove_part(dirfd(listing), part, now_unix_ms)) {
			folder->total_bytes -= part->bytes;
			left_count--;
		}
		free(part->name);
	}
	free(parts.items);
	bool fits = folder->total_bytes + coming_bytes <= limit;
	folder->awaited_ends = fits ? 0 : left_count / SLACK_SHARE + 1;
	folder->is_too_small |= !fits;
}

static bool needs_look(const struct part_folder *folder, uint64_t coming_bytes, uint64_t now_unix_ms)
{
	const struct control_settings *settings = folder->settings;
	/* Each writer tells the time of its own chunk, so it may seem to go back a little. */
	uint64_t pause_ms = MAX(now_unix_ms, folder->looked_unix_ms) - MIN(now_unix_ms, folder->looked_unix_ms);
	return pause_ms >= LONGEST_PAUSE_MS ||
	       (settings->keep_bytes && !folder->awaited_ends &&
		folder->total_bytes + coming_bytes > settings->keep_bytes) ||
	       (is_too_old(folder, folder->oldest_end_unix_ms, now_unix_ms) &&
		pause_ms >= settings->keep_ms / SLACK_SHARE);
}

void part_folder_make_room(struct part_folder *folder, uint64_t bytes, bool is_carried, uint64_t now_unix_ms)
{
	const struct control_settings *settings = folder->settings;
	if (!settings->keep_bytes && !settings->keep_ms)
		return;
	pthread_mutex_lock(&folder->lock);
	if (needs_look(folder, bytes, now_unix_ms))
		remove_old_parts(folder, bytes, now_unix_ms);
	folder->total_bytes += bytes;
	folder->bytes_since_rotation = is_carried ? 0 : folder->bytes_since_rotation + bytes;
	if (settings->keep_bytes && folder->bytes_since_rotation > settings->keep_bytes / ROTATING_SHARE) {
		folder->bytes_since_rotation = 0;
		folder->extra_rotations++;
	}
	pthread_mutex_unlock(&folder->lock);
}
