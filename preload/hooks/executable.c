#include "preload/hooks/executable.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/loader_arguments.h"
#include "preload/hooks/scratch.h"
#include "preload/platform/system.h"

enum { SCRIPT_DEPTH = 4, FIRST_LINE_BYTES = 256 };

/* Closing any descriptor of a file drops the process's fcntl locks on it, and so does an exec that closes one. A script
 * may lock itself to be the only instance. Such a file is opened once, and stays open. */
static struct locked_file {
	dev_t device;
	ino_t inode;
	enum executable_type type;
} locked_files[8];
static _Atomic size_t locked_count;

static enum executable_type inspect_path(int folder_fd, const char *path, int depth);

/* Like a static program the loader names no loader, but it has a library's name. */
static bool has_soname(long fd, long dynamic_offset)
{
	ElfW(Dyn) entry = { 0 };
	while (SYSCALL(SYS_pread64, fd, &entry, sizeof entry, dynamic_offset) == sizeof entry &&
	       entry.d_tag != DT_NULL && entry.d_tag != DT_SONAME)
		dynamic_offset += sizeof entry;
	return entry.d_tag == DT_SONAME;
}

static enum executable_type type_for_loader(const char *path)
{
	if (!loader_is_musls(path) && !loader_is_named_as_glibcs(path))
		return EXECUTABLE_UNKNOWN;
	return loader_is_musls(path) == LIBC_IS_MUSL ? EXECUTABLE_LOADS_US : EXECUTABLE_OTHER_LIBC;
}

/* Leaves the path empty if it is no link. A processor without readlink came after the old versions of glibc, and
 * readlinkat is not known to pass the seccomp filters that we have inherited. */
static void follow_link(char path[FIRST_LINE_BYTES])
{
#ifdef SYS_readlink
	long length = SYSCALL(SYS_readlink, path, path, FIRST_LINE_BYTES - 1);
	path[MAX(length, 0)] = '\0';
#else
	path[0] = '\0';
#endif
}

static enum executable_type inspect_elf(long fd, const ElfW(Ehdr) *header)
{
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != MACHINE_ELF)
		return EXECUTABLE_FOREIGN;
	long dynamic_offset = 0;
	for (size_t i = 0; i < header->e_phnum; i++) {
		ElfW(Phdr) segment = { 0 };
		char loader[FIRST_LINE_BYTES] = "";
		SYSCALL(SYS_pread64, fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment);
		if (segment.p_type == PT_DYNAMIC)
			dynamic_offset = (long)segment.p_offset;
		if (segment.p_type != PT_INTERP)
			continue;
		SYSCALL(SYS_pread64, fd, loader, sizeof loader - 1, segment.p_offset);
		enum executable_type type = type_for_loader(loader);
		follow_link(loader);
		if (loader_is_too_old(loader))
			return EXECUTABLE_OLD_GLIBC;
		return loader_is_musls(loader) ? type_for_loader(loader) : type;
	}
	return dynamic_offset && has_soname(fd, dynamic_offset) ? EXECUTABLE_LOADER : EXECUTABLE_STATIC;
}

static enum executable_type inspect_file(long fd, int depth)
{
	union {
		ElfW(Ehdr) header;
		char line[FIRST_LINE_BYTES];
	} start = { .line = "" };
	SYSCALL(SYS_pread64, fd, &start, sizeof start - 1, 0);
	if (memcmp(start.line, ELFMAG, SELFMAG) == 0)
		return inspect_elf(fd, &start.header);
	if (memcmp(start.line, "#!", 2) != 0 || depth == SCRIPT_DEPTH)
		return EXECUTABLE_UNKNOWN;
	char *interpreter = start.line + 2 + strspn(start.line + 2, " \t");
	interpreter[strcspn(interpreter, " \t\n")] = '\0';
	return inspect_path(AT_FDCWD, interpreter, depth + 1);
}

static enum executable_type inspect_path(int folder_fd, const char *path, int depth)
{
	struct stat status = { 0 };
	long result = SYSCALL(SYS_newfstatat, folder_fd, path, &status, 0);
	if (result < 0 && result != -ENOENT && result != -ENOTDIR && result != -EACCES && result != -ENAMETOOLONG)
		return EXECUTABLE_UNKNOWN;
	if (!S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return EXECUTABLE_ABSENT;
	for (size_t i = 0; i < MIN(locked_count, ARRAY_LENGTH(locked_files)); i++)
		if (locked_files[i].device == status.st_dev && locked_files[i].inode == status.st_ino)
			return locked_files[i].type;
	long fd = SYSCALL(SYS_openat, folder_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return EXECUTABLE_UNKNOWN;
	enum executable_type type = inspect_file(fd, depth);
	struct flock lock = { .l_type = F_WRLCK };
	if (SYSCALL(SYS_fcntl, fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ||
	    lock.l_pid != SYSCALL(SYS_getpid)) {
		SYSCALL(SYS_close, fd);
		return type;
	}
	SYSCALL(SYS_fcntl, fd, F_SETFD, 0);
	locked_files[locked_count++ % ARRAY_LENGTH(locked_files)] =
		(struct locked_file){ status.st_dev, status.st_ino, type };
	return type;
}

static enum executable_type inspect_in_folder(const char *folder, size_t folder_length, const char *name)
{
	size_t name_length = strlen(name);
	SCRATCH(scratch);
	char *path = scratch_take(&scratch, folder_length + name_length + 2);
	if (!path)
		return EXECUTABLE_UNKNOWN;
	char *end = mempcpy(path, folder, folder_length);
	if (folder_length)
		*end++ = '/';
	memcpy(end, name, name_length + 1);
	return inspect_path(AT_FDCWD, path, 0);
}

static enum executable_type find_and_inspect(int folder_fd, const char *path, bool search)
{
	if (!path)
		return EXECUTABLE_ABSENT;
	if (!*path)
		return inspect_file(folder_fd, 0);
	if (!search || strchr(path, '/'))
		return inspect_path(folder_fd, path, 0);
	const char *usual_folders = LIBC_IS_MUSL ? "/usr/local/bin:/bin:/usr/bin" : "/bin:/usr/bin";
	for (const char *folders = libc_find_variable(environ, "PATH") ?: usual_folders;; folders++) {
		size_t length = strcspn(folders, ":");
		enum executable_type type = inspect_in_folder(folders, length, path);
		folders += length;
		if (type != EXECUTABLE_ABSENT || !*folders)
			return type;
	}
}

enum executable_type executable_inspect(int folder_fd, const char *path, bool search, char *const *arguments)
{
	enum executable_type type = find_and_inspect(folder_fd, path, search);
	if (type != EXECUTABLE_LOADER && !(type == EXECUTABLE_STATIC && loader_is_musls(path)))
		return type;
	const char *program = loader_find_program(arguments);
	type = program ? inspect_path(AT_FDCWD, program, SCRIPT_DEPTH) : EXECUTABLE_ABSENT;
	return type == EXECUTABLE_STATIC || type == EXECUTABLE_FOREIGN ? type : type_for_loader(path);
}
