#include "common/process/remote/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/process/live_thread.h"
#include "common/process/process_memory.h"

enum { MAX_LIBRARY_BYTES = 64 << 20 };

/* A path that cannot exist, so that the loader's attempt to open it fails and we can hand it our copy. Unlike
 * /proc/self/fd/N it needs no /proc, and misleads neither a debugger nor a later dlopen by the program. */
#define STAND_IN_FOLDER "/dev/null/"

static const char *missing_version_in(Elf *elf, Elf_Scn *section, size_t strings, const struct target *target)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Verneed file;
	for (size_t at = 0; gelf_getverneed(data, (int)at, &file); at += file.vn_next) {
		GElf_Vernaux version;
		size_t version_at = at + file.vn_aux;
		for (int i = 0; i < file.vn_cnt && gelf_getvernaux(data, (int)version_at, &version); i++) {
			const char *name = elf_strptr(elf, strings, version.vna_name);
			if (name && strncmp(name, "GLIBC_", 6) == 0 &&
			    !modules_libc_has_version(&target->modules, name))
				return name;
			version_at += version.vna_next;
		}
		if (!file.vn_next)
			break;
	}
	return NULL;
}

static bool check_glibc_version(const struct library *library, const struct target *target, struct error *err)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(library->contents.bytes, library->contents.length);
	const char *missing = NULL;
	for (Elf_Scn *section = NULL; elf && !missing && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_GNU_verneed)
			missing = missing_version_in(elf, section, header.sh_link, target);
	}
	if (missing)
		error_set(err,
			  "%s has a glibc too old for heaptrack's library, which needs %s; "
			  "build heaptrack on a system as old as the process's",
			  target->name, missing);
	elf_end(elf);
	return !missing;
}

static bool sees_same_file(const struct target *target, const char *path)
{
	AUTO_CLOSE int root_fd = process_open_link(target->pid, "root", O_PATH | O_DIRECTORY);
	struct stat ours, theirs;
	return path[0] == '/' && stat(path, &ours) == 0 &&
	       fstatat(root_fd, path + strspn(path, "/"), &theirs, 0) == 0 && stat_is_same_file(&ours, &theirs);
}

/* The headers and the notes after them, with the build id, are in memory just as they are in the file. */
static bool is_same_build(const struct library *library, const struct target *target, const struct module *module)
{
	char start[MACHINE_PAGE_BYTES];
	size_t length = 0;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(library->contents.bytes, library->contents.length);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE && segment.p_offset + segment.p_filesz <= sizeof start)
			length = MAX(length, segment.p_offset + segment.p_filesz);
	elf_end(elf);
	length = MIN(MAX(length, sizeof(Elf64_Ehdr)), library->contents.length);
	return target_read(target, module->image.start, start, length) &&
	       memcmp(start, library->contents.bytes, length) == 0;
}

/* musl's exit waits for the constructors of each library that has destructors. A child that another thread forks while
 * ours run would wait for ever. The tags become one that the loader passes over. */
static void hide_destructors(struct buffer *contents)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(contents->bytes, contents->length);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		size_t end = MIN(segment.p_offset + segment.p_filesz, contents->length);
		Elf64_Dyn entry;
		for (size_t at = segment.p_offset; segment.p_type == PT_DYNAMIC && at + sizeof entry <= end;
		     at += sizeof entry) {
			memcpy(&entry, contents->bytes + at, sizeof entry);
			if (entry.d_tag == DT_FINI || entry.d_tag == DT_FINI_ARRAY || entry.d_tag == DT_FINI_ARRAYSZ)
				entry.d_tag = DT_CHECKSUM;
			memcpy(contents->bytes + at, &entry, sizeof entry);
		}
	}
	elf_end(elf);
}

bool library_prepare(struct library *library, const struct target *target, const char *path, const char *entry,
		     struct error *err)
{
	const struct modules *modules = &target->modules;
	*library = (struct library){ .path = path, .entry = entry };
	if (!read_file(path, MAX_LIBRARY_BYTES, &library->contents))
		return fail_errno(err, "cannot read %s", path);
	for (size_t i = 0; i < modules->all.count; i++) {
		const struct module *module = &modules->all.items[i];
		uint64_t address = module_symbol(modules, module, entry).address;
		if (address && !library->entry_address && is_same_build(library, target, module)) {
			library->entry_address = address;
			library->base = module->image.bias;
		} else if (address) {
			*ARRAY_APPEND(&library->other_entries) = address;
			library->first_other_base = library->first_other_base ?: module->image.bias;
		}
	}
	if (library->entry_address)
		return true;
	library->target_sees_path = sees_same_file(target, path);
	if (modules->is_musl)
		hide_destructors(&library->contents);
	return check_glibc_version(library, target, err);
}

void library_prefer_other_build(struct library *library)
{
	if (library->entry_address || !library->other_entries.count)
		return;
	library->entry_address = library->other_entries.items[0];
	library->base = library->first_other_base;
	library->other_entries.count = 0;
}

void library_deinit(struct library *library)
{
	buffer_deinit(&library->contents);
	free(library->other_entries.items);
}

/* Writing past the limit would leave the process a deadly SIGXFSZ. */
static bool check_file_size_limit(struct borrowed *borrowed, size_t length, struct error *err)
{
	const struct system_call query = { SYS_prlimit64, { 0, RLIMIT_FSIZE, 0, borrowed->scratch } };
	long result;
	uint64_t limit;
	if (!borrow_system_call(borrowed, &query, &result, err))
		return false;
	struct rlimit from_outside;
	if (result != 0 || !target_read(borrowed->target, borrowed->scratch, &limit, sizeof limit))
		limit = prlimit(borrowed->target->pid, RLIMIT_FSIZE, NULL, &from_outside) == 0 ? from_outside.rlim_cur
											       : RLIM_INFINITY;
	if (limit < length)
		return fail(
			err,
			"%s has a limit on the size of files that heaptrack would exceed; lift it with prlimit --fsize",
			borrowed->target->name);
	return true;
}

bool remote_create_file(struct borrowed *borrowed, const char *label, size_t max_bytes, int *fd, struct error *err)
{
	/* For where a seccomp filter denies memfd_create. */
	static const char *const folders[] = { "/tmp", "/dev/shm", "/var/tmp" };
	const struct system_call in_memory = { SYS_memfd_create, { borrowed->scratch, MFD_CLOEXEC } };
	const struct system_call in_folder = { SYS_openat,
					       { AT_FDCWD, borrowed->scratch, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600 } };
	long result;
	if (!check_file_size_limit(borrowed, max_bytes, err) || !borrow_put_text(borrowed, label, err) ||
	    !borrow_system_call(borrowed, &in_memory, &result, err))
		return false;
	int cause = (int)-result;
	for (size_t i = 0; result < 0 && i < ARRAY_LENGTH(folders); i++)
		if (!borrow_put_text(borrowed, folders[i], err) ||
		    !borrow_system_call(borrowed, &in_folder, &result, err))
			return false;
	if (result < 0)
		return fail(err, "%s cannot make a file in memory (%s); raise its limits or relax its sandbox",
			    borrowed->target->name,
			    borrow_is_forbidden(borrowed, &in_memory) ? "its seccomp filter forbids memfd_create"
								      : strerror(cause));
	*fd = (int)result;
	borrow_guard_fd(borrowed, *fd);
	return true;
}

/* The target does the writing. Were we to open its descriptor, it could swap that for a file that only we may write. */
static bool fill_file(struct borrowed *borrowed, int fd, const struct buffer *contents, struct error *err)
{
	for (size_t done = 0; done < contents->length;) {
		size_t length = MIN(contents->length - done, BORROW_SCRATCH_BYTES);
		const struct system_call write = { SYS_pwrite64, { fd, borrowed->scratch, length, done } };
		long written;
		if (!target_write(borrowed->target, borrowed->scratch, contents->bytes + done, length))
			return fail_errno(err, "cannot write to the memory of %s", borrowed->target->name);
		if (!borrow_system_call(borrowed, &write, &written, err))
			return false;
		if (written <= 0)
			return fail(err, "cannot copy heaptrack's library into %s: %s", borrowed->target->name,
				    borrow_is_forbidden(borrowed, &write) ? "its seccomp filter forbids pwrite64"
									  : strerror((int)-written));
		done += written;
	}
	return true;
}

/* The second call of dlerror frees the message. */
static bool fetch_loader_error(struct borrowed *borrowed, struct error *err)
{
	const struct target *target = borrowed->target;
	const struct remote_call fetch = { .function = modules_libc_function(&target->modules, "dlerror") };
	uint64_t address;
	char text[512] = "";
	if (!fetch.function) {
		error_set(err, "%s cannot load heaptrack's library, and its glibc does not say why", target->name);
		return true;
	}
	if (!borrow_call(borrowed, &fetch, &address, err))
		return false;
	process_memory_read(target->memory_fd, address, text, sizeof text - 1);
	AUTO_FREE char *message = escape_for_terminal(text);
	error_set(err, "%s cannot load heaptrack's library: %s", target->name, message);
	return borrow_call(borrowed, &fetch, &address, err);
}

/* A refusal by the loader gives true, no handle and the message in `err`. */
static bool call_dlopen(struct borrowed *borrowed, const char *path, bool stands_in, uint64_t *handle,
			struct error *err)
{
	uint64_t own_dlopen = modules_libc_function(&borrowed->target->modules, LIBC_OWN_DLOPEN);
	uint64_t flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | (own_dlopen ? LIBC_OPENED_AS_BY_DLOPEN : 0);
	const struct remote_call open = {
		.function = own_dlopen ?: modules_libc_function(&borrowed->target->modules, "dlopen"),
		.arguments = { borrowed->scratch, flags },
		.first_lock = FIRST_LOCK_LOADER,
		.stand_in_path = stands_in ? borrowed->scratch : 0
	};
	return borrow_put_text(borrowed, path, err) && borrow_call(borrowed, &open, handle, err) &&
	       (*handle || fetch_loader_error(borrowed, err));
}

/* Asked for a name under which it has loaded another build, the loader would return that. So each build's name has one
 * slash more. */
static char *unused_name(const struct library *library, const char *folder, size_t folder_length)
{
	struct buffer name = { 0 };
	buffer_append(&name, folder, folder_length);
	for (size_t i = 0; i < library->other_entries.count; i++)
		buffer_printf(&name, "/");
	buffer_printf(&name, "%s", path_base_name(library->path));
	return name.bytes;
}

static bool load_copy(const struct library *library, struct borrowed *borrowed, uint64_t *handle, struct error *err)
{
	const char *name = path_base_name(library->path);
	AUTO_FREE char *stand_in = unused_name(library, STAND_IN_FOLDER, strlen(STAND_IN_FOLDER));
	int fd;
	return remote_create_file(borrowed, name, library->contents.length, &fd, err) &&
	       fill_file(borrowed, fd, &library->contents, err) && call_dlopen(borrowed, stand_in, true, handle, err) &&
	       *handle;
}

/* dlsym would wait for the loader's lock again. */
uint64_t library_function(const struct library *library, const struct target *target, const char *name)
{
	return modules_symbol_at_base(&target->modules, library->base, name);
}

static bool find_entry(struct library *library, const struct target *target, uint64_t handle, struct error *err)
{
	/* The base is the first field of the link map, which is what a handle points to. */
	if (target_read(target, handle, &library->base, sizeof library->base))
		library->entry_address = library_function(library, target, library->entry);
	return library->entry_address || fail(err, "%s lacks %s; reinstall heaptrack", library->path, library->entry);
}

/* The borrowed thread may have suspended another inside malloc, as a garbage collector does, and dlopen would then wait
 * for ever halfway through. glibc's malloc can be dropped while it waits, so it is tried first. */
static bool try_allocator(struct borrowed *borrowed, struct error *err)
{
	enum { PAST_TCACHE_BYTES = 4096 };
	const struct modules *modules = &borrowed->target->modules;
	for (size_t i = 0; i < modules->all.count; i++)
		if (modules->program_has_allocator || modules->all.items[i].role == MODULE_ALLOCATOR)
			return true;
	const struct remote_call allocate = { .function = modules_libc_function(modules, "malloc"),
					      .arguments = { PAST_TCACHE_BYTES },
					      .first_lock = FIRST_LOCK_ALLOCATOR };
	struct remote_call release = { .function = modules_libc_function(modules, "free") };
	uint64_t nothing;
	return borrow_call(borrowed, &allocate, release.arguments, err) &&
	       borrow_call(borrowed, &release, &nothing, err);
}

bool library_load(struct library *library, struct borrowed *borrowed, struct error *err)
{
	if (library->entry_address)
		return true;
	if (!try_allocator(borrowed, err))
		return false;
	uint64_t handle = 0;
	/* Under musl a copy comes first, since only that can be without destructors. But a filter might kill
	 * for making one. */
	bool prefers_copy =
		borrowed->target->modules.is_musl && library->target_sees_path && !borrowed->thread.status.seccomp_mode;
	if (prefers_copy && load_copy(library, borrowed, &handle, err))
		return find_entry(library, borrowed->target, handle, err);
	/* By its path if possible: then debuggers find it. */
	AUTO_FREE char *path = unused_name(library, library->path, path_base_name(library->path) - library->path);
	if (library->target_sees_path && !call_dlopen(borrowed, path, false, &handle, err))
		return false;
	return (handle || load_copy(library, borrowed, &handle, err)) &&
	       find_entry(library, borrowed->target, handle, err);
}
