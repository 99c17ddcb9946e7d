/* A hook does what its real function does, so any pointer to the one may be replaced by the other. Pointers that the
 * loader has handed out are replaced where they lie. For those to come, the provider's own symbol table is changed:
 * that covers lazy binding, dlsym, later modules before their constructors run, and RTLD_DEEPBIND, with no hook on
 * dlopen to change how it searches. */
#include "preload/platform/redirect.h"

#include <string.h>
#include <sys/mman.h>

#include "common/base/macros.h"
#include "common/base/newer_linux.h"
#include "preload/platform/hook.h"
#include "preload/platform/image.h"
#include "preload/platform/system.h"

/* Tables of function pointers are small and come early; reading all of a huge .bss would hold the program up. */
enum { SCANNED_BSS_BYTES = 1 << 20 };

/* A value is no real function if it lies outside these bounds, as nearly all data does, or if its bit is clear. */
static uintptr_t lowest_real = UINTPTR_MAX, highest_real;
static uint64_t real_filter[64];

/* A seccomp filter might kill for MADV_POPULATE_READ, or feign its success. An attach tells of filters only later. */
static bool may_populate;

static bool is_redirected(const struct hook *hook)
{
	return hook->definition && !hooks_is_left_to_entry(hook);
}

ALWAYS_INLINE bool may_be_real(uintptr_t value)
{
	return value - lowest_real <= highest_real - lowest_real &&
	       real_filter[value >> 10 & 63] >> (value >> 4 & 63) & 1;
}

static const struct hook *hook_for_real(uintptr_t value)
{
	FOR_EACH_HOOK (hook)
		if ((uintptr_t)hook->real == value && is_redirected(hook))
			return hook;
	return NULL;
}

static int read_only_protection(const struct image *image, uintptr_t address)
{
	FOR_EACH_SEGMENT (segment, &image->elf) {
		if (segment->p_type == PT_LOAD && address - (image->map->l_addr + segment->p_vaddr) < segment->p_memsz)
			return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return PROT_READ;
}

/* Leaves the word alone if another thread has changed it meanwhile. */
static void replace_word(const struct image *image, uintptr_t *word, uintptr_t from, uintptr_t to)
{
	uintptr_t page = ALIGN_DOWN((uintptr_t)word, machine_page_bytes());
	int protection = read_only_protection(image, (uintptr_t)word);
	bool locked = !system_is_writable(word);
	if (locked && SYSCALL(SYS_mprotect, page, machine_page_bytes(), protection | PROT_WRITE) < 0) {
		hook_setting.redirection_failed = true;
		return;
	}
	__atomic_compare_exchange_n(word, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	if (locked)
		SYSCALL(SYS_mprotect, page, machine_page_bytes(), protection);
}

ALWAYS_INLINE void redirect_word(const struct image *image, uintptr_t *word)
{
	uintptr_t value = *word;
	const struct hook *hook = UNLIKELY(may_be_real(value)) ? hook_for_real(value) : NULL;
	if (hook)
		replace_word(image, word, value, (uintptr_t)hook->replacement);
}

static void redirect_slot(const struct image *image, uintptr_t *slot, const ElfW(Sym) *symbol)
{
	const char *name = (const char *)image->elf.strings + symbol->st_name;
	if (hook_setting.preloaded || ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF ||
	    name[0] != 'h') {
		redirect_word(image, slot);
		return;
	}
	FOR_EACH_HOOK (hook)
		if (hook->scope == HOOK_API && strcmp(hook->symbol, name) == 0)
			replace_word(image, slot, *slot, (uintptr_t)hook->replacement);
}

/* An allocator's entries call one another. Keeping those calls inside it makes each call of the program's count once.
 */
static void bind_slot_to_real(const struct image *image, uintptr_t *slot, const ElfW(Sym) *symbol)
{
	FOR_EACH_HOOK (hook)
		if (hook->provider == image->map && hook->definition == symbol && *slot != (uintptr_t)hook->real &&
		    is_redirected(hook))
			replace_word(image, slot, *slot, (uintptr_t)hook->real);
}

typedef void slot_visitor(const struct image *image, uintptr_t *slot, const ElfW(Sym) *symbol);

static void visit_slots(const struct image *image, uintptr_t relocations, size_t bytes, size_t first,
			slot_visitor *visit)
{
	for (size_t i = first; relocations && i < bytes / sizeof(ElfW(Rela)); i++) {
		const ElfW(Rela) *relocation = (const ElfW(Rela) *)relocations + i;
		uint32_t type = ELF64_R_TYPE(relocation->r_info);
		uintptr_t slot = image->map->l_addr + relocation->r_offset;
		bool holds_pointer = type == MACHINE_JUMP_SLOT || type == MACHINE_GLOBAL_DATA ||
				     (type == MACHINE_ABSOLUTE && relocation->r_addend == 0);
		if (holds_pointer && slot % sizeof slot == 0)
			visit(image, (uintptr_t *)slot,
			      (const ElfW(Sym) *)image->elf.symbols + ELF64_R_SYM(relocation->r_info));
	}
}

/* Each system call stops a borrowed thread twice if heaptrack has to watch it, so one call asks about many pages. It
 * fails before Linux 5.14. */
static bool is_surely_readable(uintptr_t start, uintptr_t end)
{
	start = ALIGN_DOWN(start, machine_page_bytes());
	return may_populate && SYSCALL(SYS_madvise, start, end - start, MADV_POPULATE_READ) == 0;
}

static void redirect_readable_words(const struct image *image, uintptr_t start, uintptr_t end)
{
	bool is_readable = is_surely_readable(start, end);
	for (uintptr_t at = start, page_end; at < end; at = page_end) {
		page_end = MIN(end, ALIGN_DOWN(at, MACHINE_MIN_PAGE_BYTES) + MACHINE_MIN_PAGE_BYTES);
		if (is_readable || system_probe(at) == SYSTEM_READABLE)
			for (; at + sizeof at <= page_end; at += sizeof at)
				redirect_word(image, (uintptr_t *)at);
	}
}

/* A running program has copied pointers into its variables, and so has the loader. */
static void redirect_variables(const struct image *image)
{
	/* Other threads run on, so an answer about pages is used only for some microseconds. */
	enum { PIECE_BYTES = 128 << 10 };
	FOR_EACH_SEGMENT (segment, &image->elf) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		uintptr_t start = image->map->l_addr + segment->p_vaddr;
		uintptr_t end = start + MIN(segment->p_memsz, segment->p_filesz + SCANNED_BSS_BYTES);
		for (uintptr_t at = ALIGN_UP(start, sizeof at); at < end; at += PIECE_BYTES)
			redirect_readable_words(image, at, MIN(end, at + PIECE_BYTES));
	}
}

/* If it was preloaded, the loader finds its exported hooks before the provider's symbols. */
static void redirect_other_build(const struct image *image)
{
	FOR_EACH_HOOK (hook) {
		ElfW(Sym) *symbol = hook->definition ? image_find_symbol(image, hook->symbol) : NULL;
		if (symbol && image_symbol_address(image, symbol) == hook->real)
			replace_word(image, &symbol->st_value, symbol->st_value,
				     (uintptr_t)hook->replacement - image->map->l_addr);
	}
}

/* Programs that were built long ago ask for older versions, most of which are the same function. */
static void redirect_symbol(const struct image *image, const struct hook *hook)
{
	uintptr_t real = (uintptr_t)hook->real - image->map->l_addr;
	uintptr_t replacement = (uintptr_t)hook->replacement - image->map->l_addr;
	for (ElfW(Sym) *other = NULL; (other = image_next_version(image, hook->definition, other));)
		if (other->st_value == real)
			replace_word(image, &other->st_value, real, replacement);
	replace_word(image, &hook->definition->st_value, hook->definition->st_value, replacement);
}

/* The pages of the symbols that are to change, if they are read-only. Empty otherwise. */
static struct address_range find_locked_symbols(const struct image *image)
{
	ElfW(Sym) *first = NULL, *last = NULL;
	FOR_EACH_HOOK (hook) {
		if (hook->provider == image->map && is_redirected(hook)) {
			first = first && first < hook->definition ? first : hook->definition;
			last = last && last > hook->definition ? last : hook->definition;
		}
	}
	if (!first || system_is_writable(first) || system_is_writable(last))
		return (struct address_range){ 0 };
	return (struct address_range){ ALIGN_DOWN((uintptr_t)first, machine_page_bytes()), (uintptr_t)(last + 1) };
}

static void redirect_definitions(const struct image *image)
{
	if (hooks_is_other_build(image))
		redirect_other_build(image);
	/* Unlocking them one by one would take a hundred system calls at each start of a program. */
	struct address_range pages = find_locked_symbols(image);
	int protection = read_only_protection(image, image->elf.symbols);
	if (pages.start)
		SYSCALL(SYS_mprotect, pages.start, pages.end - pages.start, protection | PROT_WRITE);
	FOR_EACH_HOOK (hook) {
		if (hook->provider != image->map || !is_redirected(hook))
			continue;
		if (ELF64_ST_TYPE(hook->definition->st_info) == STT_GNU_IFUNC)
			hook_setting.redirection_failed |= !hook_setting.preloaded;
		else
			redirect_symbol(image, hook);
	}
	if (pages.start)
		SYSCALL(SYS_mprotect, pages.start, pages.end - pages.start, protection);
}

static void redirect_module(const struct image *image)
{
	if (hooks_is_other_build(image))
		return;
	bool only_allocates = hooks_is_known_allocator(image);
	slot_visitor *visit = only_allocates ? bind_slot_to_real : redirect_slot;
	/* Calls first: a program tests a weak function's address, and then calls it through the PLT. */
	const struct elf_image *elf = &image->elf;
	visit_slots(image, elf->plt_relocations, elf->plt_relocations_bytes, 0, visit);
	visit_slots(image, elf->relocations, elf->relocations_bytes, elf->relative_relocation_count, visit);
	/* The loader copies some variables of libraries into the program, with the pointers that they start with. */
	bool has_copies = !LIBC_BINDS_HOOKS_BY_NAME && image->map == image_loader->r_map;
	if ((!hook_setting.preloaded || has_copies) && !only_allocates)
		redirect_variables(image);
}

static void redirect_import_among(const struct image *image, uintptr_t table, size_t bytes, const char *name,
				  const void *function)
{
	const ElfW(Rela) *relocations = (const ElfW(Rela) *)table;
	for (size_t i = 0; i < bytes / sizeof *relocations; i++) {
		const ElfW(Sym) *symbol = (const ElfW(Sym) *)image->elf.symbols + ELF64_R_SYM(relocations[i].r_info);
		uintptr_t *slot = (uintptr_t *)(image->map->l_addr + relocations[i].r_offset);
		if (strcmp((const char *)image->elf.strings + symbol->st_name, name) == 0)
			replace_word(image, slot, *slot, (uintptr_t)function);
	}
}

/* A module that was built with -fno-plt has its calls among the other relocations. */
void redirect_import(const struct image *image, const char *name, const void *function)
{
	redirect_import_among(image, image->elf.plt_relocations, image->elf.plt_relocations_bytes, name, function);
	redirect_import_among(image, image->elf.relocations, image->elf.relocations_bytes, name, function);
}

static void visit_other_modules(void (*visit)(const struct image *image))
{
	const struct link_map *own = image_own_map();
	struct image image;
	for (const struct link_map *map = image_loader->r_map; map; map = map->l_next)
		if (map != own && image_read(map, &image) && image.elf.symbols && image.elf.strings)
			visit(&image);
}

void redirect_to_hooks(void)
{
	FOR_EACH_HOOK (hook) {
		uintptr_t real = (uintptr_t)hook->real;
		if (!is_redirected(hook))
			continue;
		lowest_real = MIN(lowest_real, real);
		highest_real = MAX(highest_real, real);
		real_filter[real >> 10 & 63] |= UINT64_C(1) << (real >> 4 & 63);
	}
	may_populate = !hook_setting.preloaded && system_surely_has_no_filter();
	visit_other_modules(redirect_definitions);
	visit_other_modules(redirect_module);
	libc_bypass_inner_calls();
}
