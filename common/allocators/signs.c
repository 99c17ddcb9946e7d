#include "common/allocators/signs.h"

#include "common/base/macros.h"

#define JEMALLOC_TEXT "<jemalloc>: "

static bool has_text(const struct elf_file *file, const char *text)
{
	struct section constants = elf_file_section(file, ".rodata");
	return constants.packing == SECTION_PLAIN && constants.bytes &&
	       memmem(constants.bytes, constants.size, text, strlen(text));
}

static bool has_dynamic_symbol(const struct elf_file *file, const char *name, bool is_defined)
{
	struct symbols symbols = module_symbols(file, true);
	for (size_t i = 0; i < symbols.count; i++)
		if ((symbols.items[i].st_shndx != SHN_UNDEF) == is_defined &&
		    strcmp(symbols_name(&symbols, &symbols.items[i]), name) == 0)
			return true;
	return false;
}

static bool imports(const struct elf_file *file, const char *name)
{
	return has_dynamic_symbol(file, name, false);
}

/* CPython has a private mimalloc, which it uses only when asked to, or when built without its global lock. */
static bool is_python(const struct elf_file *file)
{
	return has_dynamic_symbol(file, "Py_Initialize", true);
}

static void take_jemalloc_name(struct allocator_signs *signs, const char *name)
{
	static const char *const endings[] = { "mallocx", "sdallocx", "mallctl" };
	size_t length = strlen(name);
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		size_t prefix_length = length - strlen(endings[i]);
		if (prefix_length >= sizeof signs->jemalloc_prefix || strcmp(name + prefix_length, endings[i]) != 0)
			continue;
		/* A longer prefix is that of a wrapper, or of one of jemalloc's private functions. */
		if (!signs->jemalloc || prefix_length < strlen(signs->jemalloc_prefix))
			*(char *)mempcpy(signs->jemalloc_prefix, name, prefix_length) = '\0';
		signs->jemalloc = true;
	}
}

/* The linker may have dropped all but the standard entries. */
static void take_name(struct allocator_signs *signs, const char *name, uint64_t address, const char **usual_prefix)
{
	if (strcmp(name, "malloc") == 0)
		signs->malloc = true;
	else if (strcmp(name, "_Znwm") == 0 || (strcmp(name, "_Znam") == 0 && !signs->operator_new))
		signs->operator_new = address;
	else if (strcmp(name, "tc_malloc") == 0 || strcmp(name, "TCMallocInternalMalloc") == 0)
		signs->tcmalloc = true;
	else if (strcmp(name, "mi_malloc") == 0 || strcmp(name, "mi_malloc_aligned") == 0)
		signs->mimalloc = true;
	else if (strcmp(name, "je_malloc") == 0 || strcmp(name, "_rjem_malloc") == 0)
		*usual_prefix = *name == 'j' ? "je_" : "_rjem_";
}

void allocator_signs_read(struct allocator_signs *signs, const struct elf_file *file, const struct symbols *symbols)
{
	*signs = (struct allocator_signs){ 0 };
	const char *usual_prefix = NULL;
	for (const Elf64_Sym *symbol = symbols->items; symbol && symbol < symbols->items + symbols->count; symbol++) {
		const char *name = symbol_is_function(symbol) ? symbols_name(symbols, symbol) : "";
		if (!*name || name_is_mangled_member(name))
			continue;
		if (*name == 'm' || *name == '_' || *name == 't' || *name == 'T' || *name == 'j')
			take_name(signs, name, symbol->st_value, &usual_prefix);
		char last = name[strlen(name) - 1];
		if (last == 'x' || last == 'l')
			take_jemalloc_name(signs, name);
	}
	signs->jemalloc = signs->jemalloc && has_text(file, JEMALLOC_TEXT);
	if (!signs->jemalloc)
		*signs->jemalloc_prefix = '\0';
	if (usual_prefix && (!signs->jemalloc || (*signs->jemalloc_prefix && !signs->malloc))) {
		memcpy(signs->jemalloc_prefix, usual_prefix, strlen(usual_prefix) + 1);
		signs->jemalloc = true;
	}
	signs->mimalloc = signs->mimalloc && (signs->malloc || !is_python(file));
}

const char *allocator_signs_name(const struct allocator_signs *signs)
{
	return signs->jemalloc ? "jemalloc" : signs->tcmalloc ? "tcmalloc" : signs->mimalloc ? "mimalloc" : NULL;
}

const char *allocator_signs_in_text(const struct allocator_signs *signs, const struct elf_file *file)
{
	/* Searching the text takes long, so it is done only where the imports fit. */
	if (!module_segment(file, PT_TLS) || !imports(file, "madvise") || !imports(file, "pthread_key_create"))
		return NULL;
	if (imports(file, "sbrk") && imports(file, "pthread_mutex_trylock") && has_text(file, JEMALLOC_TEXT))
		return "jemalloc";
	if (signs->malloc && has_text(file, "Attempt to free invalid pointer"))
		return "tcmalloc";
	bool may_be_mimalloc = imports(file, "getrusage") && imports(file, "mprotect");
	return may_be_mimalloc && has_text(file, "mimalloc: ") && !is_python(file) ? "mimalloc" : NULL;
}

const char *allocator_signs_in_file(int fd)
{
	struct elf_file *file = elf_file_open(fd, -1, "");
	if (!file)
		return NULL;
	struct symbols symbols = module_symbols(file, false);
	bool is_stripped = !symbols.count;
	if (is_stripped)
		symbols = module_symbols(file, true);
	struct allocator_signs signs;
	allocator_signs_read(&signs, file, &symbols);
	const char *name = is_stripped ? allocator_signs_in_text(&signs, file) : NULL;
	/* The malloc of a static program is nearly always glibc's. */
	bool has_own_malloc = signs.malloc && module_segment(file, PT_INTERP);
	elf_file_close(file);
	return name ?: allocator_signs_name(&signs) ?: has_own_malloc ? "a malloc of its own" : NULL;
}
