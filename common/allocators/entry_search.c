#include "common/allocators/entry_search.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "common/allocators/code_flow.h"
#include "common/allocators/entry_table.h"
#include "common/allocators/signs.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/platform/platform.h"
#include "common/symbols/file_search.h"

enum { MAX_NAME_BYTES = 256, MAX_ENTRIES = 512 };

#define NAME_THEM "name its functions with --hook malloc=NAME,free=NAME, or leave it out with --hook none"

struct search {
	struct found_entries *found;
	const struct elf_file *file;
	struct symbols symbols;
	struct allocator_signs signs;
	ARRAY(const struct known_entry *) rows; /* For each found entry; NULL for a named one. */
	const char *indirect;                   /* An entry that the loader chooses at run time. */
};

static void search_deinit(struct search *search)
{
	free(search->rows.items);
}

void found_entries_deinit(struct found_entries *found)
{
	free(found->entries.items);
	elf_file_close(found->debug_file);
}

static void add_entry(struct search *search, struct found_entry entry, const struct known_entry *row)
{
	entry.is_named = !row;
	entry.is_well_known = row && allocator_signs_name(&search->signs);
	size_t index = 0;
	while (index < search->rows.count && search->found->entries.items[index].address != entry.address)
		index++;
	if (index == search->rows.count && index < MAX_ENTRIES) {
		*ARRAY_APPEND(&search->rows) = row;
		*ARRAY_APPEND(&search->found->entries) = entry;
	} else if (index < search->rows.count && (uintptr_t)row < (uintptr_t)search->rows.items[index]) {
		search->rows.items[index] = row;
		search->found->entries.items[index] = entry;
	}
}

/* gcc adds a suffix to a function that it has renamed, and to each copy that it has made for some of the callers. */
static void take_symbol(struct search *search, const Elf64_Sym *symbol, const struct known_entry *row,
			struct entry_shape shape)
{
	const char *name = symbols_name(&search->symbols, symbol), *suffix = strchrnul(name, '.');
	bool is_copy = strstr(suffix, ".constprop") || strstr(suffix, ".isra") ||
		       (strstr(suffix, ".part") && !allocator_signs_name(&search->signs));
	if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		search->indirect = name;
	else if (is_copy && !strstr(suffix, ".cold"))
		error_set(
			&search->found->warning,
			"the compiler has made a copy of one of its allocator's functions (%.100s), and calls of that "
			"are not seen; give those functions the attribute noipa",
			name);
	else if (!*suffix || (strncmp(suffix, ".lto_priv.", strlen(".lto_priv.")) == 0 && !strstr(suffix, ".cold")) ||
		 strncmp(suffix, ".llvm.", strlen(".llvm.")) == 0)
		add_entry(search, (struct found_entry){ name, symbol->st_value, symbol->st_size, .shape = shape }, row);
}

/* Copies the name up to any suffix. Fails for what is no function of this module's. */
static bool read_name(const struct search *search, const Elf64_Sym *symbol, char name[MAX_NAME_BYTES])
{
	const char *full = symbol_is_function(symbol) ? symbols_name(&search->symbols, symbol) : "";
	if (!*full || name_is_mangled_member(full))
		return false;
	size_t length = strcspn(full, ".@");
	if (length >= MAX_NAME_BYTES)
		return false;
	*(char *)mempcpy(name, full, length) = '\0';
	return true;
}

/* A quick test that every name in the lists passes. */
static bool may_be_entry(const char *name)
{
	return strstr(name, "alloc") || strstr(name, "free") || strstr(name, "memalign") || strstr(name, "dup") ||
	       strstr(name, "_new") || strncmp(name, "_Z", 2) == 0 || strncmp(name, "mi_", 3) == 0 ||
	       strncmp(name, "tc_", 3) == 0;
}

static void add_groups(struct search *search, const char *prefix, unsigned groups)
{
	size_t prefix_length = strlen(prefix);
	for (size_t i = 0; i < search->symbols.count; i++) {
		const Elf64_Sym *symbol = &search->symbols.items[i];
		char name[MAX_NAME_BYTES];
		if (!read_name(search, symbol, name) || strncmp(name, prefix, prefix_length) != 0 ||
		    !may_be_entry(name))
			continue;
		const struct known_entry *row = entry_table_find(name + prefix_length, groups);
		if (row)
			take_symbol(search, symbol, row, row->shape);
	}
}

static const Elf64_Sym *find_function(const struct symbols *symbols, const char *prefix, const char *name)
{
	size_t prefix_length = strlen(prefix);
	for (size_t i = 0; i < symbols->count; i++) {
		const char *found =
			symbol_is_function(&symbols->items[i]) ? symbols_name(symbols, &symbols->items[i]) : "";
		if (*found && strncmp(found, prefix, prefix_length) == 0 && strcmp(found + prefix_length, name) == 0)
			return &symbols->items[i];
	}
	return NULL;
}

static uint64_t address_of(const struct search *search, const char *prefix, const char *name)
{
	const Elf64_Sym *symbol = find_function(&search->symbols, prefix, name);
	return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol->st_value : 0;
}

/* Only what a module exports can be told from its private functions. */
static void warn_of_unknown_entries(struct search *search)
{
	const struct allocator_signs *signs = &search->signs;
	for (size_t i = 0; i < search->symbols.count; i++) {
		const Elf64_Sym *symbol = &search->symbols.items[i];
		char name[MAX_NAME_BYTES];
		if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
		    ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT || !read_name(search, symbol, name))
			continue;
		size_t length = strlen(name), skipped = strlen(signs->jemalloc_prefix);
		bool is_jemalloc = signs->jemalloc && strncmp(name, signs->jemalloc_prefix, skipped) == 0 &&
				   length >= skipped + strlen("allocx") &&
				   strstr(name + length - strlen("allocx"), "allocx");
		bool is_theirs = is_jemalloc || (signs->mimalloc && strncmp(name, "mi_", 3) == 0) ||
				 (signs->tcmalloc && strncmp(name, "tc_", 3) == 0);
		if (is_theirs && entry_table_lacks(name + (is_jemalloc ? skipped : 0)))
			error_set(&search->found->warning,
				  "its allocator has a function that heaptrack does not know (%.100s), so blocks that "
				  "pass through that may be missed; use a newer heaptrack",
				  name);
	}
}

/* tcmalloc calls this through a pointer. */
static void find_mapper(struct search *search)
{
	for (size_t i = 0; i < search->symbols.count; i++) {
		const Elf64_Sym *symbol = &search->symbols.items[i];
		if (symbol_is_function(symbol) &&
		    fnmatch("*MmapSysAllocator5AllocEmPmm", symbols_name(&search->symbols, symbol), 0) == 0)
			search->found->mapper = symbol->st_value;
	}
}

static uint64_t find_usable_size(const struct search *search)
{
	const struct allocator_signs *signs = &search->signs;
	/* Asking one allocator about another's block would crash. */
	if (signs->jemalloc + signs->tcmalloc + signs->mimalloc != 1 || (signs->malloc && *signs->jemalloc_prefix))
		return 0;
	if (signs->jemalloc)
		return address_of(search, signs->jemalloc_prefix, "malloc_usable_size");
	if (signs->tcmalloc)
		return address_of(search, "", "tc_malloc_size") ?: address_of(search, "", "TCMallocInternalMallocSize");
	return address_of(search, "", "mi_usable_size");
}

static void add_allocators(struct search *search)
{
	const struct allocator_signs *signs = &search->signs;
	struct found_entries *found = search->found;
	const char *prefix = signs->jemalloc_prefix;
	unsigned groups = (signs->malloc ? GROUP_STANDARD : 0) | (signs->tcmalloc ? GROUP_TCMALLOC : 0) |
			  (signs->mimalloc ? GROUP_MIMALLOC : 0);
	found->allocator = allocator_signs_name(signs);
	if (found->allocator)
		found->role = signs->malloc ? ALLOCATOR_AS_MALLOC : ALLOCATOR_BESIDE_MALLOC;
	if (found->role == ALLOCATOR_AS_MALLOC)
		groups |= GROUP_NONSTANDARD;
	if (signs->jemalloc)
		add_groups(search, prefix, GROUP_STANDARD | GROUP_JEMALLOC);
	if (groups)
		add_groups(search, "", groups);
	if (signs->tcmalloc)
		find_mapper(search);
	found->usable_size = find_usable_size(search);
	if (found->allocator)
		warn_of_unknown_entries(search);
	else if (signs->malloc)
		found->allocator = "a malloc of its own";
}

static bool check_whole(const struct search *search, size_t first, struct error *err)
{
	const struct found_entries *found = search->found;
	if (search->indirect)
		return fail(err, "chooses its %.100s at run time; " NAME_THEM, search->indirect);
	for (size_t i = first; i < found->entries.count; i++)
		if (found->entries.items[i].shape.action == ENTRY_FREES)
			return true;
	return first == found->entries.count ||
	       fail(err,
		    "has %.100s built in, but no function that frees its blocks, so all would count as leaked. "
		    "Link-time optimisation may have removed that; build without it, or " NAME_THEM,
		    found->entries.items[first].name);
}

static bool is_entry_name(const char *name)
{
	const struct known_entry *row = entry_table_find(name, GROUP_ANY & ~(GROUP_OPERATORS | GROUP_CXX_RUNTIME));
	return row && row->shape.action == ENTRY_ALLOCATES;
}

/* An operator new that gets its memory from a shared allocator is recorded there. */
static bool add_operators(struct search *search, struct error *err)
{
	struct found_entries *found = search->found;
	uint64_t new = search->signs.operator_new;
	if (!search->signs.malloc &&
	    (!new || (decoder_load(err) && code_flow_calls_import(search->file, new, is_entry_name))))
		return true;
	size_t first = found->entries.count;
	add_groups(search, "", GROUP_OPERATORS);
	if (found->allocator)
		return true;
	found->allocator = "an operator new of its own";
	return check_whole(search, first, err);
}

static bool add_named(struct search *search, const struct named_entry *named, struct error *err)
{
	size_t length = strlen(named->name), matches = 0;
	uint64_t bytes = 0;
	for (size_t i = 0; i < search->symbols.count; i++) {
		const Elf64_Sym *symbol = &search->symbols.items[i];
		const char *name = symbol_is_function(symbol) ? symbols_name(&search->symbols, symbol) : "";
		if (*name && named->address == symbol->st_value)
			bytes = symbol->st_size;
		if (named->address || strncmp(name, named->name, length) != 0 || (name[length] && name[length] != '.'))
			continue;
		take_symbol(search, symbol, NULL, named->shape);
		for (size_t k = 0; k < search->found->entries.count; k++)
			matches += search->found->entries.items[k].address == symbol->st_value;
	}
	if (!named->address)
		return matches ||
		       fail(err,
			    "has no function %.100s for --hook; look its name up with nm, and see that it is "
			    "in the program itself and was not inlined",
			    named->name);
	if (!bytes && !module_starts_function(search->file, named->address))
		return fail(err, "has no function that starts at %#" PRIx64 "; give --hook the address that nm shows",
			    named->address);
	add_entry(search, (struct found_entry){ named->name, named->address, bytes, .shape = named->shape }, NULL);
	return true;
}

static void open_debug_file(struct search *search, const struct debug_places *places)
{
	const struct module_source source = { search->file->path, .file_fd = -1, .root_fd = places->root_fd };
	struct file_search files;
	file_search_init(&files, places->options, &source);
	search->found->debug_file = file_search_debug(&files, search->file);
	for (size_t i = source.root_fd >= 0; i < files.root_count; i++)
		cleanup_close(&files.roots[i]);
	struct symbols symbols =
		search->found->debug_file ? module_symbols(search->found->debug_file, false) : (struct symbols){ 0 };
	if (symbols.count)
		search->symbols = symbols;
}

/* Of a stripped program, only the exported functions are known. They may be all that matter. */
static bool check_stripped(const struct search *search, const char *allocator, struct error *err)
{
	const char *shown = allocator_signs_name(&search->signs);
	return !allocator || (shown && strcmp(shown, allocator) == 0) ||
	       fail(err,
		    "has %s built in, but is stripped of the symbols that show its functions. Use an unstripped build, "
		    "give its debug file with --debug-paths, or " NAME_THEM,
		    allocator);
}

static bool read_program_symbols(struct search *search, bool has_names, const struct debug_places *places,
				 struct error *err)
{
	search->symbols = module_symbols(search->file, false);
	bool is_stripped = !search->symbols.count;
	if (is_stripped)
		search->symbols = module_symbols(search->file, true);
	allocator_signs_read(&search->signs, search->file, &search->symbols);
	const char *allocator = is_stripped ? allocator_signs_in_text(&search->signs, search->file) : NULL;
	if (!is_stripped || !(allocator || has_names || search->signs.malloc))
		return true;
	open_debug_file(search, places);
	allocator_signs_read(&search->signs, search->file, &search->symbols);
	return has_names || search->found->debug_file || check_stripped(search, allocator, err);
}

bool entry_search_program(struct found_entries *found, const struct elf_file *file, const struct named_entries *named,
			  const struct debug_places *places, struct error *err)
{
	AUTO(search_deinit) struct search search = { found, .file = file };
	if (named->hooks_none)
		return true;
	if (!read_program_symbols(&search, named->count, places, err))
		return false;
	add_allocators(&search);
	bool is_meant = !named->may_be_absent;
	for (size_t i = 0; i < named->count; i++)
		is_meant |= named->items[i].address || find_function(&search.symbols, "", named->items[i].name);
	for (size_t i = 0; is_meant && i < named->count; i++) {
		found->allocator = found->allocator ?: "an allocator";
		found->usable_size = 0;
		if (!add_named(&search, &named->items[i], err))
			return false;
	}
	return check_whole(&search, 0, err) && add_operators(&search, err);
}

bool entry_search_library(struct found_entries *found, const struct elf_file *file, struct error *err)
{
	AUTO(search_deinit) struct search search = { found, file, .symbols = module_symbols(file, true) };
	allocator_signs_read(&search.signs, file, &search.symbols);
	if (!search.signs.malloc && !allocator_signs_name(&search.signs)) {
		add_groups(&search, "", GROUP_CXX_RUNTIME);
	} else if (address_of(&search, "", LIBC_IDENTIFYING_SYMBOL) ||
		   address_of(&search, "", MUSL_IDENTIFYING_SYMBOL)) {
		found->allocator = "the C library";
		found->role = ALLOCATOR_AS_MALLOC;
		add_groups(&search, "", GROUP_STANDARD);
	} else {
		add_allocators(&search);
		add_groups(&search, "", GROUP_OPERATORS | GROUP_NONSTANDARD);
	}
	found->usable_size = address_of(&search, "", "malloc_usable_size") ?: found->usable_size;
	return (found->entries.count && !search.indirect) || fail(err, "has no entries that can be hooked");
}
