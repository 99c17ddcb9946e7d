#include "common/process/remote/modules.h"

#include <link.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/proc_files.h"
#include "common/process/process_maps.h"
#include "common/process/process_memory.h"

/* The process may be hostile, so every table has a bound. */
enum {
	MAX_SEGMENTS = 64,
	MAX_DYNAMIC_ENTRIES = 1024,
	MAX_CHAIN = 1024,
	MAX_NAME_BYTES = 128,
	MAX_LIBC_SYMBOLS = 1 << 16,
	MAX_LIBC_STRING_BYTES = 1 << 22,
};

struct gnu_hash_header {
	uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

static bool fetch(const struct modules *modules, uint64_t address, void *bytes, size_t length)
{
	return process_memory_read(modules->memory_fd, address, bytes, length) == length;
}

static uint32_t fetch_word(const struct modules *modules, uint64_t table, uint64_t index)
{
	uint32_t word = 0;
	return fetch(modules, table + index * sizeof word, &word, sizeof word) ? word : 0;
}

static bool defines_at(const struct modules *modules, const struct module *module, uint32_t index, const char *name,
		       Elf64_Sym *symbol)
{
	char found[MAX_NAME_BYTES];
	size_t length = strlen(name) + 1;
	return length <= sizeof found &&
	       fetch(modules, module->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
	       symbol->st_shndx != SHN_UNDEF && fetch(modules, module->strings + symbol->st_name, found, length) &&
	       memcmp(found, name, length) == 0;
}

static bool read_gnu_hash(const struct modules *modules, const struct module *module, struct gnu_hash_header *header,
			  uint64_t *buckets, uint64_t *chains)
{
	if (!fetch(modules, module->gnu_hash, header, sizeof *header) || header->bucket_count == 0)
		return false;
	*buckets = module->gnu_hash + sizeof *header + header->filter_words * sizeof(uint64_t);
	*chains = *buckets + ((uint64_t)header->bucket_count - header->first_symbol) * sizeof(uint32_t);
	return true;
}

static bool find_by_gnu_hash(const struct modules *modules, const struct module *module, const char *name,
			     Elf64_Sym *symbol)
{
	struct gnu_hash_header header;
	uint64_t buckets, chains;
	if (!read_gnu_hash(modules, module, &header, &buckets, &chains))
		return false;
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	uint32_t first = fetch_word(modules, buckets, hash % header.bucket_count);
	for (uint32_t index = first; first && index - first < MAX_CHAIN; index++) {
		uint32_t entry = fetch_word(modules, chains, index);
		if ((entry | 1) == (hash | 1) && defines_at(modules, module, index, name, symbol))
			return true;
		if (entry & 1)
			break;
	}
	return false;
}

static bool find_by_sysv_hash(const struct modules *modules, const struct module *module, const char *name,
			      Elf64_Sym *symbol)
{
	uint64_t bucket_count = fetch_word(modules, module->sysv_hash, 0);
	if (bucket_count == 0)
		return false;
	uint32_t hash = 0;
	for (const char *letter = name; *letter; letter++) {
		hash = (hash << 4) + (unsigned char)*letter;
		hash = (hash ^ ((hash & 0xf0000000) >> 24)) & 0x0fffffff;
	}
	uint32_t index = fetch_word(modules, module->sysv_hash, 2 + hash % bucket_count);
	for (int steps = 0; index && steps < MAX_CHAIN; steps++) {
		if (defines_at(modules, module, index, name, symbol))
			return true;
		index = fetch_word(modules, module->sysv_hash, 2 + bucket_count + index);
	}
	return false;
}

struct remote_symbol module_symbol(const struct modules *modules, const struct module *module, const char *name)
{
	Elf64_Sym symbol;
	if (!module || !(module->gnu_hash ? find_by_gnu_hash : find_by_sysv_hash)(modules, module, name, &symbol))
		return (struct remote_symbol){ 0 };
	uint64_t base = ELF64_ST_TYPE(symbol.st_info) == STT_TLS ? 0 : module->bias;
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

const struct module *modules_at(const struct modules *modules, uint64_t address)
{
	for (size_t i = 0; i < modules->all.count; i++)
		if (address >= modules->all.items[i].start && address < modules->all.items[i].end)
			return &modules->all.items[i];
	return NULL;
}

const char *modules_libc_function_at(const struct modules *modules, uint64_t address, bool (*accept)(const char *))
{
	for (size_t i = 0; i < modules->libc_symbols.count; i++) {
		const Elf64_Sym *symbol = &modules->libc_symbols.items[i];
		if (address - modules->libc->bias - symbol->st_value >= symbol->st_size ||
		    ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_name >= modules->libc->strings_bytes)
			continue;
		const char *name = modules->libc_strings + symbol->st_name;
		if (!accept || accept(name))
			return name;
	}
	return NULL;
}

bool modules_libc_has_version(const struct modules *modules, const char *version)
{
	return memmem(modules->libc_strings, modules->libc->strings_bytes, version, strlen(version) + 1);
}

static void read_dynamic_section(const struct modules *modules, struct module *module, const Elf64_Phdr *segment)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	size_t bytes = process_memory_read(modules->memory_fd, module->bias + segment->p_vaddr, entries,
					   MIN(segment->p_memsz, sizeof entries));
	for (size_t i = 0; i < bytes / sizeof *entries && entries[i].d_tag != DT_NULL; i++) {
		/* The loader relocates these in place, unless the section is read-only. */
		uint64_t value = entries[i].d_un.d_val;
		uint64_t address = value < module->start ? module->bias + value : value;
		if (entries[i].d_tag == DT_SYMTAB)
			module->symbols = address;
		else if (entries[i].d_tag == DT_STRTAB)
			module->strings = address;
		else if (entries[i].d_tag == DT_STRSZ)
			module->strings_bytes = value;
		else if (entries[i].d_tag == DT_GNU_HASH)
			module->gnu_hash = address;
		else if (entries[i].d_tag == DT_HASH)
			module->sysv_hash = address;
	}
}

static bool read_module(const struct modules *modules, uint64_t start, struct module *module)
{
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	if (!fetch(modules, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MAX_SEGMENTS ||
	    !fetch(modules, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
		return false;
	*module = (struct module){ .start = start };
	for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		if (!module->end)
			module->bias = start - (segment->p_vaddr - segment->p_offset);
		module->end = module->bias + segment->p_vaddr + segment->p_memsz;
		if (segment->p_flags & PF_X)
			module->code_end = module->end;
	}
	for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
		if (segment->p_type == PT_DYNAMIC)
			read_dynamic_section(modules, module, segment);
		else if (segment->p_type == PT_GNU_EH_FRAME)
			module->unwind_header = module->bias + segment->p_vaddr;
	}
	return module->code_end != 0;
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
	if (module_symbol(modules, module, "_rtld_global").address)
		return MODULE_LOADER;
	if (module_symbol(modules, module, "heaptrack_attach").address)
		return MODULE_HEAPTRACK;
	if (!defines_allocator(modules, module))
		return MODULE_OTHER;
	return module_symbol(modules, module, "gnu_get_libc_version").address ? MODULE_LIBC : MODULE_ALLOCATOR;
}

static uint64_t read_entry_point(pid_t tid)
{
	AUTO_FCLOSE FILE *file = fopen(proc_path(tid, "auxv").text, "re");
	for (Elf64_auxv_t entry; file && fread(&entry, sizeof entry, 1, file) == 1;)
		if (entry.a_type == AT_ENTRY)
			return entry.a_un.a_val;
	return 0;
}

/* For a loader that was run as a program: the real program comes first in its list of modules. */
static const struct module *first_listed_module(const struct modules *modules, const struct module *loader)
{
	struct r_debug list;
	struct link_map first;
	return fetch(modules, module_symbol(modules, loader, "_r_debug").address, &list, sizeof list) &&
			       fetch(modules, (uint64_t)list.r_map, &first, sizeof first)
		       ? modules_at(modules, (uint64_t)first.l_ld)
		       : NULL;
}

static uint64_t distance(const struct module *one, const struct module *other)
{
	return MAX(one->start, other->start) - MIN(one->start, other->start);
}

static void assign_roles(struct modules *modules, const struct process_maps *maps, uint64_t entry_point)
{
	const struct module *started = modules_at(modules, entry_point);
	if (started && role_of_library(modules, started) == MODULE_LOADER &&
	    (started = first_listed_module(modules, started)))
		modules->program_loaded_from = must_strdup(process_maps_find(maps, started->start)->path);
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
	/* dlmopen loads further copies of libc. The program's own was mapped first, so it is nearest to the loader. */
	for (const struct module *module = modules->all.items; modules->loader && module < end; module++)
		if (module->role == MODULE_LIBC &&
		    (!modules->libc || distance(module, modules->loader) < distance(modules->libc, modules->loader)))
			modules->libc = module;
}

/* No field holds the number of symbols: it follows from the end of the last chain. */
static size_t count_symbols(const struct modules *modules, const struct module *module)
{
	struct gnu_hash_header header;
	uint64_t buckets, chains;
	if (!module->gnu_hash)
		return fetch_word(modules, module->sysv_hash, 1);
	if (!read_gnu_hash(modules, module, &header, &buckets, &chains))
		return 0;
	size_t last = 0;
	for (size_t bucket = MIN(header.bucket_count, MAX_LIBC_SYMBOLS); bucket > 0 && !last; bucket--)
		last = fetch_word(modules, buckets, bucket - 1);
	while (last < MAX_LIBC_SYMBOLS && !(fetch_word(modules, chains, last) & 1))
		last++;
	return last + 1;
}

static bool read_libc_symbols(struct modules *modules)
{
	const struct module *libc = modules->libc;
	size_t count = count_symbols(modules, libc);
	if (count > MAX_LIBC_SYMBOLS || libc->strings_bytes > MAX_LIBC_STRING_BYTES)
		return false;
	ARRAY_RESERVE(&modules->libc_symbols, count);
	modules->libc_symbols.count = count;
	modules->libc_strings = must_calloc(libc->strings_bytes + 1, 1);
	return fetch(modules, libc->symbols, modules->libc_symbols.items, count * sizeof(Elf64_Sym)) &&
	       fetch(modules, libc->strings, modules->libc_strings, libc->strings_bytes);
}

/* Reading the memory of a device can have effects, and devices are mapped shared. */
static bool may_start_module(const struct mapping *mapping)
{
	return mapping->offset == 0 && mapping->readable && !mapping->shared &&
	       (mapping->inode != 0 || strcmp(mapping->path, "[vdso]") == 0);
}

bool modules_read(struct modules *modules, pid_t tid, int memory_fd, struct error *err)
{
	modules_deinit(modules);
	modules->memory_fd = memory_fd;
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	if (!process_maps_read(&maps, tid, err))
		return false;
	uint64_t covered = 0;
	for (size_t i = 0; i < maps.mappings.count; i++) {
		const struct mapping *mapping = &maps.mappings.items[i];
		struct module module;
		if (mapping->start < covered || !may_start_module(mapping) ||
		    !read_module(modules, mapping->start, &module))
			continue;
		/* A library that is mapped as plain data is no module. */
		const struct mapping *code = process_maps_find(&maps, module.code_end - 1);
		if (!code || !code->executable || (code->inode && code->inode != mapping->inode))
			continue;
		*ARRAY_APPEND(&modules->all) = module;
		covered = module.end;
	}
	assign_roles(modules, &maps, read_entry_point(tid));
	if (modules->libc && !read_libc_symbols(modules))
		modules->libc = NULL;
	return true;
}

void modules_deinit(struct modules *modules)
{
	free(modules->all.items);
	free(modules->libc_symbols.items);
	free(modules->libc_strings);
	free(modules->program_loaded_from);
	*modules = (struct modules){ 0 };
}
