#include "common/base/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"

bool write_all(int fd, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
		if (written < 0)
			return false;
		done += written;
	}
	return true;
}

bool read_all(int fd, void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, length - done));
		if (got == 0)
			errno = EPIPE;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

bool read_file(const char *path, size_t limit_bytes, struct buffer *contents)
{
	enum { STEP_BYTES = 16384 };
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	for (size_t total = 0; total <= limit_bytes;) {
		char *end = buffer_reserve(contents, STEP_BYTES);
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, STEP_BYTES));
		if (got <= 0) {
			*end = '\0';
			return got == 0;
		}
		contents->length += got;
		total += got;
	}
	errno = EFBIG;
	return false;
}

void mark_as_being_written(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
}

bool is_being_written(int fd)
{
	struct flock lock = { .l_type = F_RDLCK };
	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool make_parent_folders(const char *path)
{
	AUTO_FREE char *copy = must_strdup(path);
	for (char *slash = strchr(copy + (*copy == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(copy, 0777) != 0 && errno != EEXIST)
			return false;
		*slash = '/';
	}
	return true;
}

const char *path_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *path_without_detours(const char *path)
{
	if (!strstr(path, "/../"))
		return NULL;
	char *direct = must_calloc(strlen(path) + 1, 1), *end = direct;
	const char *kept = direct; /* What comes before this cannot be left by a "..". */
	for (const char *part = path, *next; *part; part = next) {
		next = strchrnul(part, '/');
		next += *next == '/';
		bool goes_up = strncmp(part, "../", strlen("../")) == 0;
		if (goes_up && end > kept) {
			for (end--; end > kept && end[-1] != '/';)
				end--;
		} else if (part == path || (*part != '/' && strncmp(part, "./", strlen("./")) != 0)) {
			end = mempcpy(end, part, next - part);
			kept = goes_up || *part == '/' || strncmp(part, "./", strlen("./")) == 0 ? end : kept;
		}
	}
	*end = '\0';
	return direct;
}

static void drop_last_component(char *path)
{
	char *slash = strrchr(path, '/');
	if (slash)
		*slash = '\0';
}

char *path_of_children(const char *recording_path)
{
	return must_format("%.*s.children", (int)(strlen(recording_path) - strlen(".zst")), recording_path);
}

char *private_file_path(const char *name)
{
	AUTO_FREE char *folder = realpath("/proc/self/exe", NULL);
	if (!folder)
		return must_strdup(name);
	drop_last_component(folder);
	char *beside = must_format("%s/%s", folder, name);
	if (access(beside, F_OK) == 0)
		return beside;
	free(beside);
	drop_last_component(folder);
	return must_format("%s/" HEAPTRACK_PRIVATE_DIR "/%s", folder, name);
}
