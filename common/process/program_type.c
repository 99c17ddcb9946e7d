#include "common/process/program_type.h"

#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/loader_arguments.h"
#include "common/base/macros.h"
#include "common/protocol/wire.h"

/* The linker points this at the header of our own file, which says what processor we were built for. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

/* The kernel's own limits. */
enum { SCRIPT_LINE_BYTES = 256, MAX_SCRIPT_DEPTH = 5 };

static bool find_segment(Elf *elf, unsigned type, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(elf, i, segment); i++)
		if (segment->p_type == type)
			return true;
	return false;
}

/* The loader can be run as a program. Like a static one it names no loader, but it has a library's name. */
static bool has_soname(Elf *elf)
{
	GElf_Phdr segment;
	if (!find_segment(elf, PT_DYNAMIC, &segment))
		return false;
	Elf_Data *data = elf_getdata_rawchunk(elf, segment.p_offset, segment.p_filesz, ELF_T_DYN);
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_SONAME)
			return true;
	return false;
}

static enum program_type type_of_elf(Elf *elf, int fd)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return PROGRAM_UNKNOWN;
	if (header.e_ident[EI_CLASS] == ELFCLASS32)
		return PROGRAM_32_BIT;
	if (header.e_machine != own_header.e_machine)
		return PROGRAM_OTHER_MACHINE;
	GElf_Phdr segment;
	if (!find_segment(elf, PT_LOAD, &segment))
		return PROGRAM_UNKNOWN;
	if (!find_segment(elf, PT_INTERP, &segment))
		return has_soname(elf) ? PROGRAM_DYNAMIC : PROGRAM_STATIC;
	char loader[PATH_MAX] = "";
	if (pread(fd, loader, MIN(segment.p_filesz, sizeof loader - 1), segment.p_offset) <= 0)
		return PROGRAM_UNKNOWN;
	char target[PATH_MAX] = "";
	if (readlink(loader, target, sizeof target - 1) > 0 && loader_is_too_old(target))
		return PROGRAM_OLD_GLIBC;
	return loader_is_musls(loader) || loader_is_musls(target) ? PROGRAM_MUSL : PROGRAM_DYNAMIC;
}

static void inspect_elf(int fd, struct program *program)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!elf)
		return;
	program->type = type_of_elf(elf, fd);
	program->is_loader = program->type == PROGRAM_DYNAMIC && !find_segment(elf, PT_INTERP, &(GElf_Phdr){ 0 });
	elf_end(elf);
}

static enum program_privilege privilege_of(const char *path)
{
	struct stat file;
	struct statvfs mount;
	if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return PRIVILEGE_NONE;
	bool may_change_ids = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
	if (may_change_ids && (file.st_mode & S_ISUID) && file.st_uid != getuid())
		return PRIVILEGE_SETUID;
	if (may_change_ids && (file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid())
		return PRIVILEGE_SETGID;
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return PRIVILEGE_CAPABILITIES;
	return PRIVILEGE_NONE;
}

/* Replaces the path with the script's interpreter; false if the file is no script. */
static bool follow_script(int fd, struct program *program)
{
	char line[SCRIPT_LINE_BYTES + 1] = "";
	if (pread(fd, line, SCRIPT_LINE_BYTES, 0) < 2 || strncmp(line, "#!", 2) != 0)
		return false;
	const char *interpreter = line + 2 + strspn(line + 2, " \t");
	snprintf(program->path, sizeof program->path, "%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
	return true;
}

void program_inspect(const char *path, struct program *program)
{
	*program = (struct program){ .type = PROGRAM_UNKNOWN };
	snprintf(program->path, sizeof program->path, "%s", path);
	for (int depth = 0; depth <= MAX_SCRIPT_DEPTH; depth++) {
		struct stat file;
		if (stat(program->path, &file) != 0 || !S_ISREG(file.st_mode))
			return;
		AUTO_CLOSE int fd = open(program->path, O_RDONLY | O_CLOEXEC);
		if (fd >= 0 && follow_script(fd, program))
			continue;
		program->privilege = privilege_of(program->path);
		if (fd >= 0)
			inspect_elf(fd, program);
		return;
	}
}

const char *program_inspect_command(const char *path, char *const *command, struct program *program)
{
	program_inspect(path, program);
	/* Not every build of musl gives its loader a library's name. */
	bool is_musls = (program->is_loader || program->type == PROGRAM_STATIC) && loader_is_musls(program->path);
	if (is_musls)
		program->type = PROGRAM_MUSL;
	const char *given = program->is_loader || is_musls ? loader_find_program(command) : NULL;
	if (!given)
		return command[0];
	program_inspect(given, program);
	if (program->type == PROGRAM_DYNAMIC || program->type == PROGRAM_MUSL || program->type == PROGRAM_UNKNOWN)
		program->type = is_musls ? PROGRAM_MUSL : PROGRAM_DYNAMIC;
	/* The loader only maps the file, so its setuid bit and its capabilities have no effect. */
	program->privilege = PRIVILEGE_NONE;
	return given;
}

bool program_can_load_musl_library(const char *name, struct error *err)
{
	AUTO_FREE char *path = private_file_path(PRELOAD_FILE_NAME PRELOAD_MUSL_SUFFIX);
	return access(path, F_OK) == 0 ||
	       fail(err,
		    "%s uses musl, and heaptrack was built without that; on x86-64, install musl-tools and build it again",
		    name);
}

bool program_can_load_library(const struct program *program, const char *name, struct error *err)
{
	switch (program->type) {
	case PROGRAM_STATIC:
		return fail(err, "%s is statically linked, so no library can be loaded into it; link it dynamically",
			    name);
	case PROGRAM_MUSL:
		return program_can_load_musl_library(name, err);
	case PROGRAM_OLD_GLIBC:
		return fail(err, "%s has a glibc too old for heaptrack's library; run it on 2.28 or later", name);
	case PROGRAM_32_BIT:
		return fail(err, "%s is a 32-bit program, and heaptrack's library is 64-bit; use a 64-bit build of it",
			    name);
	case PROGRAM_OTHER_MACHINE:
		return fail(err, "%s is built for another processor; use a build for this machine", name);
	default:
		return true;
	}
}

bool program_honours_preload(const struct program *program, const char *name, struct error *err)
{
	static const char *const causes[] = {
		[PRIVILEGE_SETUID] = "is setuid",
		[PRIVILEGE_SETGID] = "is setgid",
		[PRIVILEGE_CAPABILITIES] = "has file capabilities",
	};
	if (program->privilege == PRIVILEGE_NONE)
		return true;
	return fail(err,
		    "%s %s, so the loader will not preload heaptrack's library; "
		    "record a plain copy of it, or start it and attach as root with -p",
		    name, causes[program->privilege]);
}
