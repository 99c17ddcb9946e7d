#include "common/process/remote/modules.h"

#include <link.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/live_thread.h"
#include "common/process/platform/platform.h"
#include "common/process/proc_files.h"
#include "common/process/process_maps.h"
#include "common/process/process_memory.h"

/* The process may be hostile, so every table has a bound. */
enum { MAX_LIBC_SYMBOLS = 1 << 16, MAX_LIBC_STRING_BYTES = 1 << 22 };

static bool read_for_elf(void *memory_fd, uint64_t address, void *bytes, size_t length)
{
	return process_memory_read((int)(intptr_t)memory_fd, address, bytes, length) == length;
}

static bool fetch(const struct modules *modules, uint64_t address, void *bytes, size_t length)
{
	return elf_fetch(&modules->memory, address, bytes, length);
}

struct remote_symbol module_symbol(const struct modules *modules, const struct module *module, const char *name)
{
	Elf64_Sym symbol;
	if (!module || !elf_image_find_symbol(&modules->memory, &module->image, name, &symbol))
		return (struct remote_symbol){ 0 };
	uint64_t base = ELF64_ST_TYPE(symbol.st_info) == STT_TLS ? 0 : module->image.bias;
	return (struct remote_symbol){ base + symbol.st_value, symbol.st_size };
}

uint64_t modules_libc_function(const struct modules *modules, const char *name)
{
	return module_symbol(modules, modules->libc, name).address;
}

const struct module *modules_defining(const struct modules *modules, const char *name)
{
	for (size_t i = 0; i < modules->all.count; i++)
		if (module_symbol(modules, &modules->all.items[i], name).address)
			return &modules->all.items[i];
	return NULL;
}

static bool module_holds(const struct module *module, uint64_t address)
{
	const struct elf_image *image = &module->image;
	bool is_in_gap = module->role == MODULE_LOADER && elf_image_has_gap(image) && address >= image->read_only_end &&
			 address < image->data_start;
	return elf_image_holds(image, address) && !is_in_gap;
}

const struct module *modules_at(const struct modules *modules, uint64_t address)
{
	for (size_t i = 0; i < modules->all.count; i++)
		if (module_holds(&modules->all.items[i], address))
			return &modules->all.items[i];
	return NULL;
}

/* Aliases count too: once our library is loaded, libc's symbol "malloc" names the hook, and only __libc_malloc the
 * function. */
static bool is_among(const char *name, const char *const *names)
{
	if (strncmp(name, "__libc_", strlen("__libc_")) == 0)
		name += strlen("__libc_");
	name += strspn(name, "_");
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

const char *modules_libc_function_at(const struct modules *modules, uint64_t address, const char *const *names)
{
	for (size_t i = 0; i < modules->libc_symbols.count; i++) {
		const Elf64_Sym *symbol = &modules->libc_symbols.items[i];
		if (address - symbol->st_value >= symbol->st_size || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
			continue;
		const char *name = modules->libc_strings.items + symbol->st_name;
		if (!names || is_among(name, names))
			return name;
	}
	return NULL;
}

bool modules_libc_function_precedes(const struct modules *modules, uint64_t address, const char *const *names)
{
	const Elf64_Sym *last = NULL;
	for (size_t i = 0; i < modules->libc_symbols.count; i++) {
		const Elf64_Sym *symbol = &modules->libc_symbols.items[i];
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value <= address &&
		    (!last || symbol->st_value > last->st_value))
			last = symbol;
	}
	return last && is_among(modules->libc_strings.items + last->st_name, names);
}

bool modules_libc_has_version(const struct modules *modules, const char *version)
{
	return memmem(modules->libc_strings.items, modules->libc_strings.count, version, strlen(version) + 1);
}

/* Headers are read entry by entry, and a system call for each would be slow. */
struct read_ahead {
	int memory_fd;
	uint64_t address, length;
	char bytes[1024];
};

static bool read_ahead(void *context, uint64_t address, void *bytes, size_t length)
{
	struct read_ahead *ahead = context;
	if (address < ahead->address || address - ahead->address >= ahead->length ||
	    length > ahead->length - (address - ahead->address)) {
		ahead->address = address;
		ahead->length = process_memory_read(ahead->memory_fd, address, ahead->bytes, sizeof ahead->bytes);
	}
	return length <= ahead->length && memcpy(bytes, ahead->bytes + (address - ahead->address), length);
}

static bool read_module(const struct modules *modules, uint64_t start, struct module *module)
{
	struct read_ahead ahead = { .memory_fd = (int)(intptr_t)modules->memory.context };
	*module = (struct module){ 0 };
	return elf_image_read_at(&(struct elf_memory){ read_ahead, &ahead }, start, &module->image) &&
	       module->image.code_end;
}

uint64_t modules_symbol_at_base(const struct modules *modules, uint64_t base, const char *name)
{
	struct module module;
	return read_module(modules, base, &module) ? module_symbol(modules, &module, name).address : 0;
}

static bool defines_allocator(const struct modules *modules, const struct module *module)
{
	static const char *const names[] = { "malloc", "je_malloc", "tc_malloc", "mi_malloc" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (module_symbol(modules, module, names[i]).address)
			return true;
	return false;
}

static enum module_role role_of_library(const struct modules *modules, const struct module *module)
{
	if (module_symbol(modules, module, LOADER_STATE_SYMBOL).address)
		return MODULE_LOADER;
	if (module_symbol(modules, module, "heaptrack_attach").address)
		return MODULE_HEAPTRACK;
	if (!defines_allocator(modules, module))
		return MODULE_OTHER;
	bool is_libc = module_symbol(modules, module, LIBC_IDENTIFYING_SYMBOL).address ||
		       module_symbol(modules, module, MUSL_IDENTIFYING_SYMBOL).address;
	return is_libc ? MODULE_LIBC : MODULE_ALLOCATOR;
}

static uint64_t read_entry_point(pid_t pid)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		AUTO_FCLOSE FILE *file = fopen(proc_path(tid, "auxv").text, "re");
		for (Elf64_auxv_t entry; file && fread(&entry, sizeof entry, 1, file) == 1;)
			if (entry.a_type == AT_ENTRY)
				return entry.a_un.a_val;
	}
	return 0;
}

/* For a loader that was run as a program: the real program comes first in its list of modules. */
static const struct module *first_listed_module(const struct modules *modules, const struct module *loader)
{
	struct r_debug list;
	struct link_map first;
	uint64_t address = module_symbol(modules, loader, "_r_debug").address;
	if (!address)
		fetch(modules, module_symbol(modules, loader, MUSL_LOADER_STATE_POINTER).address, &address,
		      sizeof address);
	return fetch(modules, address, &list, sizeof list) && fetch(modules, (uint64_t)list.r_map, &first, sizeof first)
		       ? modules_at(modules, (uint64_t)first.l_ld)
		       : NULL;
}

static uint64_t distance(const struct module *one, const struct module *other)
{
	return MAX(one->image.start, other->image.start) - MIN(one->image.start, other->image.start);
}

static void assign_roles(struct modules *modules, const struct process_maps *maps, uint64_t entry_point)
{
	const struct module *started = modules_at(modules, entry_point);
	const struct module *musl = modules_defining(modules, MUSL_IDENTIFYING_SYMBOL);
	/* A program of glibc may have loaded musl, as a library like any other. */
	modules->is_musl = musl && !modules_defining(modules, LOADER_STATE_SYMBOL);
	if (started && (started == musl || role_of_library(modules, started) == MODULE_LOADER) &&
	    (started = first_listed_module(modules, started)))
		modules->program_loaded_from = must_strdup(process_maps_find(maps, started->image.start)->path);
	struct module *end = modules->all.items + modules->all.count;
	for (struct module *module = modules->all.items; module < end; module++) {
		module->role = role_of_library(modules, module);
		if (module->role == MODULE_LOADER) {
			modules->loader = module;
		} else if (module == started) {
			modules->program_has_allocator = module->role == MODULE_ALLOCATOR;
			modules->program = module;
			module->role = MODULE_PROGRAM;
		}
	}
	/* musl publishes its list of modules once it has loaded them all. */
	if (modules->is_musl && first_listed_module(modules, musl))
		modules->libc = musl;
	/* dlmopen loads further copies of libc. The program's own was mapped first, so it is nearest to the loader. */
	for (const struct module *module = modules->all.items; modules->loader && module < end; module++)
		if (module->role == MODULE_LIBC && module != musl &&
		    (!modules->libc || distance(module, modules->loader) < distance(modules->libc, modules->loader)))
			modules->libc = module;
}

/* No field holds the number of symbols: it follows from the end of the last chain. */
static size_t count_symbols(const struct elf_memory *memory, const struct elf_image *image)
{
	if (!image->gnu_hash)
		return elf_fetch_word(memory, image->sysv_hash, 1);
	struct elf_gnu_hash table = elf_image_gnu_hash(memory, image);
	size_t last = 0;
	for (size_t bucket = MIN(table.bucket_count, (uint64_t)MAX_LIBC_SYMBOLS); bucket > 0 && !last; bucket--)
		last = elf_fetch_word(memory, table.buckets, bucket - 1);
	while (last < MAX_LIBC_SYMBOLS && !(elf_fetch_word(memory, table.chains, last) & 1))
		last++;
	return last + 1;
}

static bool add_libc_symbols(struct modules *modules, const struct elf_image *image)
{
	size_t first = modules->libc_symbols.count, count = count_symbols(&modules->memory, image);
	size_t first_byte = modules->libc_strings.count, bytes = image->strings_bytes;
	if (count > MAX_LIBC_SYMBOLS - first || bytes >= MAX_LIBC_STRING_BYTES - first_byte)
		return false;
	ARRAY_RESERVE(&modules->libc_symbols, first + count);
	ARRAY_RESERVE(&modules->libc_strings, first_byte + bytes + 1);
	Elf64_Sym *symbols = modules->libc_symbols.items + first;
	if (!fetch(modules, image->symbols, symbols, count * sizeof *symbols) ||
	    !fetch(modules, image->strings, modules->libc_strings.items + first_byte, bytes))
		return false;
	for (size_t i = 0; i < count; i++) {
		symbols[i].st_value += image->bias;
		symbols[i].st_name = first_byte + MIN((size_t)symbols[i].st_name, bytes);
	}
	modules->libc_strings.items[first_byte + bytes] = '\0';
	modules->libc_symbols.count += count;
	modules->libc_strings.count += bytes + 1;
	return true;
}

/* Before glibc 2.34, threads and dlopen have libraries of their own, which hold locks just as libc does. */
static bool read_libc_symbols(struct modules *modules)
{
	bool is_read = add_libc_symbols(modules, &modules->libc->image);
	if (!is_read || !modules_libc_function(modules, LIBC_OWN_DLOPEN))
		return is_read;
	for (size_t i = 0; i < modules->all.count; i++) {
		struct module *module = &modules->all.items[i];
		if (module->role == MODULE_OTHER &&
		    (module_symbol(modules, module, LIBPTHREAD_IDENTIFYING_SYMBOL).address ||
		     module_symbol(modules, module, LIBDL_IDENTIFYING_SYMBOL).address)) {
			module->role = MODULE_LIBC;
			is_read &= add_libc_symbols(modules, &module->image);
		}
	}
	return is_read;
}

/* Reading the memory of a device can have effects, and devices are mapped shared. */
static bool may_start_module(const struct mapping *mapping)
{
	return mapping->offset == 0 && mapping->readable && !mapping->shared &&
	       (mapping->inode != 0 || strcmp(mapping->path, "[vdso]") == 0);
}

bool modules_read(struct modules *modules, pid_t pid, int memory_fd, struct error *err)
{
	modules_deinit(modules);
	modules->memory = (struct elf_memory){ read_for_elf, (void *)(intptr_t)memory_fd };
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	if (!process_maps_read(&maps, pid, err))
		return false;
	uint64_t covered = 0;
	for (size_t i = 0; i < maps.mappings.count; i++) {
		const struct mapping *mapping = &maps.mappings.items[i];
		struct module module;
		if (mapping->start < covered || !may_start_module(mapping) ||
		    !read_module(modules, mapping->start, &module))
			continue;
		/* A library that is mapped as plain data is no module. */
		const struct mapping *code = process_maps_find(&maps, module.image.code_end - 1);
		if (!code || !code->executable || (code->inode && code->inode != mapping->inode))
			continue;
		*ARRAY_APPEND(&modules->all) = module;
		covered = module.image.end;
		if (elf_image_has_gap(&module.image) && module_symbol(modules, &module, LOADER_STATE_SYMBOL).address)
			covered = module.image.read_only_end;
	}
	assign_roles(modules, &maps, read_entry_point(pid));
	if (modules->libc && !read_libc_symbols(modules))
		modules->libc = NULL;
	return true;
}

void modules_deinit(struct modules *modules)
{
	free(modules->all.items);
	free(modules->libc_symbols.items);
	free(modules->libc_strings.items);
	free(modules->program_loaded_from);
	*modules = (struct modules){ 0 };
}
