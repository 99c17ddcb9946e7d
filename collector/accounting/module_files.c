#include "collector/accounting/module_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"

#define DELETED " (deleted)"

void module_files_forget_view(struct module_files *files)
{
	files->root = ROOT_UNKNOWN;
	process_maps_deinit(&files->maps);
	files->maps = (struct process_maps){ 0 };
}

/* Looks before opening, since opening a device can have effects. */
static int open_if_mapped(const char *path, const struct mapping *mapping, bool check_inode)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (check_inode && status.st_ino != mapping->inode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static int open_mapped_file(pid_t pid, const struct mapping *mapping, bool deleted)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		AUTO_FREE char *in_root = must_format("/proc/%d/root%s", tid, mapping->path);
		int fd = open_if_mapped(mapping_link(tid, mapping).text, mapping, false);
		if (fd < 0)
			fd = open_if_mapped(deleted ? proc_path(tid, "exe").text : in_root, mapping, deleted);
		if (fd >= 0)
			return fd;
	}
	return -1;
}

static enum process_root compare_root(pid_t pid)
{
	struct stat theirs, ours, their_mounts, our_mounts;
	if (stat("/", &ours) != 0 || stat("/proc/self/ns/mnt", &our_mounts) != 0)
		return ROOT_UNKNOWN;
	THROUGH_LIVE_THREAD (tid, pid)
		if (stat(proc_path(tid, "root").text, &theirs) == 0 &&
		    stat(proc_path(tid, "ns/mnt").text, &their_mounts) == 0)
			return stat_is_same_file(&theirs, &ours) && stat_is_same_file(&their_mounts, &our_mounts)
				       ? ROOT_OURS
				       : ROOT_FOREIGN;
	return ROOT_UNKNOWN;
}

/* -1 where the process shares our root. */
static int open_foreign_root(struct module_files *files)
{
	files->root = files->root ?: compare_root(files->pid);
	return files->root == ROOT_FOREIGN ? process_open_link(files->pid, "root", O_PATH | O_DIRECTORY) : -1;
}

bool module_files_are_ours(const struct module_files *files)
{
	return compare_root(files->pid) == ROOT_OURS;
}

static const struct mapping *find_in_maps(struct module_files *files, uint64_t address)
{
	struct error ignored;
	if (!files->maps.mappings.count)
		process_maps_read(&files->maps, files->pid, &ignored);
	return process_maps_find(&files->maps, address);
}

static bool is_deleted(const char *path)
{
	size_t length = strlen(path);
	return length > strlen(DELETED) && strcmp(path + length - strlen(DELETED), DELETED) == 0;
}

/* Whether a program may have copied a part of a module there, to get huge pages. */
static bool may_be_copy(const char *path)
{
	return *path != '/' || (is_deleted(path) && (strstr(path, "/memfd:") == path || strstr(path, "hugepage")));
}

/* Data is the least likely part to have been moved. */
static const struct mapping *find_file(struct module_files *files, const struct module_identity *identity)
{
	const struct mapping *first = find_in_maps(files, identity->start), *found = first;
	const struct mapping *end = files->maps.mappings.items + files->maps.mappings.count;
	if (first && may_be_copy(first->path))
		for (const struct mapping *later = first; later < end && later->start < identity->end; later++)
			found = may_be_copy(later->path) ? found : later;
	return found && *found->path == '/' ? found : NULL;
}

static bool read_inode(pid_t pid, struct mapping *mapping)
{
	struct stat status;
	if (stat(mapping_link(pid, mapping).text, &status) != 0)
		return false;
	mapping->inode = status.st_ino;
	return true;
}

bool module_files_identify(struct module_files *files, const char *loader_name, struct range segment,
			   struct module_identity *identity)
{
	/* The whole map would take quadratic time for a program that loads many libraries, one after another. */
	uint64_t page_bytes = getpagesize();
	struct mapping guess = { ALIGN_DOWN(segment.start, page_bytes), .end = ALIGN_UP(segment.end, page_bytes) };
	/* The kernel's own module has no file, and finding that out would take the whole map. */
	bool is_vdso = identity->build_id_bytes && strcmp(loader_name, "linux-vdso.so.1") == 0;
	AUTO_FREE char *path = guess.path = is_vdso ? NULL : mapping_read_path(files->pid, &guess);
	bool is_by_descriptor = strncmp(loader_name, "/proc/", strlen("/proc/")) == 0;
	/* A deleted program can be told only by its inode. Without the right to follow the link, that is in the map. */
	bool is_enough = path && *path == '/' && (is_by_descriptor || !may_be_copy(path)) &&
			 (!is_deleted(path) || read_inode(files->pid, &guess));
	const struct mapping *mapping = is_enough ? &guess : is_vdso ? NULL : find_file(files, identity);
	bool deleted = mapping && is_deleted(mapping->path);
	if (mapping && (loader_name[0] != '/' || is_by_descriptor))
		identity->path = must_strndup(mapping->path, strlen(mapping->path) - (deleted ? strlen(DELETED) : 0));
	else
		identity->path = must_strdup(*loader_name ? loader_name : UNKNOWN_PROGRAM_PATH);
	if (!files->symbolizer)
		return true;
	AUTO_CLOSE int file_fd = mapping ? open_mapped_file(files->pid, mapping, deleted) : -1;
	/* What has taken a deleted file's place would give wrong names, and only a build id could tell. */
	if (file_fd < 0 && deleted && !identity->build_id_bytes)
		return false;
	/* Nor may a process have any file that it names read for it, with our rights. */
	if (!mapping && files->maps.mappings.count && !identity->build_id_bytes)
		return true;
	AUTO_CLOSE int root_fd = open_foreign_root(files);
	struct module_source source = { identity->path, identity->build_id, identity->build_id_bytes, file_fd,
					root_fd };
	identity->symbols = symbolizer_add_module(files->symbolizer, &source);
	return true;
}

int module_files_open(struct module_files *files, uint64_t start)
{
	const struct mapping *mapping = find_in_maps(files, start);
	return mapping && mapping->inode ? mapping_open_file(files->pid, mapping) : -1;
}
