#include "preload/platform/hook.h"

#include <string.h>

#include "common/base/known_allocators.h"
#include "preload/platform/code_memory.h"
#include "preload/platform/storage.h"

struct hook_setting hook_setting;

static struct {
	uintptr_t start, bytes;
} allocators[4];
static size_t allocator_count;
static bool libc_is_displaced;

static bool is_libc(const struct image *image)
{
	return image_find_symbol(image, LIBC_TELLTALE) != NULL;
}

bool hooks_is_known_allocator(const struct image *image)
{
#define IS_THIS_ALLOCATOR(name, has_own_entries, ...) || ((has_own_entries) && image_is_named(image, "lib" name))
	return false KNOWN_ALLOCATORS(IS_THIS_ALLOCATOR);
}

bool hooks_is_other_build(const struct image *image)
{
	return image_find_symbol(image, "heaptrack_attach") != NULL;
}

static bool is_cxx_runtime(const struct image *image)
{
	return !hook_setting.allocator_built_in &&
	       (image_is_named(image, "libstdc++.so") || image_is_named(image, "libc++"));
}

static bool in_scope(const struct hook *hook, const struct image *image, bool is_allocator)
{
	switch (hook->scope) {
	case HOOK_ANY:
	case HOOK_OLDER_VERSION:
	case HOOK_MALLOC:
		return true;
	case HOOK_ALLOCATOR:
		return is_allocator;
	case HOOK_DISPLACED_LIBC:
		return libc_is_displaced && is_libc(image);
	case HOOK_CXX_RUNTIME:
		return is_cxx_runtime(image);
	default:
		return false;
	}
}

static ElfW(Sym) *find_older_function(const struct image *image, const ElfW(Sym) *symbol)
{
	ElfW(Sym) *older = NULL;
	while ((older = image_next_version(image, symbol, older)) && older->st_value == symbol->st_value)
		;
	return older;
}

static void resolve_in(const struct image *image)
{
	bool has_malloc = image_find_symbol(image, "malloc"), is_known = hooks_is_known_allocator(image);
	bool is_allocator = is_known || (has_malloc && !is_libc(image) && !image_find_symbol(image, LOADER_TELLTALE));
	libc_is_displaced |= has_malloc && is_known;
	if (is_allocator && allocator_count < ARRAY_LENGTH(allocators)) {
		allocators[allocator_count].start = image->elf.start;
		allocators[allocator_count++].bytes = image->elf.end - image->elf.start;
	}
	const ElfW(Sym) *usable_size = image_find_symbol(image, "malloc_usable_size");
	FOR_EACH_HOOK (hook) {
		if (hook->real || !in_scope(hook, image, is_allocator))
			continue;
		ElfW(Sym) *symbol = image_find_symbol(image, hook->symbol);
		if (symbol && hook->scope == HOOK_OLDER_VERSION)
			symbol = find_older_function(image, symbol);
		if (!symbol)
			continue;
		hook->real = image_symbol_address(image, symbol);
		if (usable_size && !(hook->shape.flags & ENTRY_TAKES_ANY_POINTER))
			hook->usable_size = image_symbol_address(image, usable_size);
		hook->provider = image->map;
		hook->definition = symbol;
	}
}

/* A preloaded library comes before libc in the loader's list, and one loaded by dlopen after it. */
static bool is_preloaded(const struct link_map *own)
{
	struct image image;
	for (const struct link_map *map = own ? own->l_next : NULL; map; map = map->l_next)
		if (image_read(map, &image) && is_libc(&image))
			return true;
	return false;
}

/* Its hooks come before an allocator's entry, so they would be on every stack that is taken there. */
static bool has_other_build(void)
{
	struct image image;
	for (const struct link_map *map = image_loader->r_map; map; map = map->l_next)
		if (map != image_own_map() && image_read(map, &image) && hooks_is_other_build(&image))
			return true;
	return false;
}

/* The modules up to libc were loaded with the program. */
static bool find_lasting_allocators(void)
{
	const struct link_map **lasting = hook_setting.lasting_allocators;
	size_t count = 0, last = ARRAY_LENGTH(hook_setting.lasting_allocators) - 1;
	struct image image;
	for (const struct link_map *map = image_loader->r_map->l_next; map; map = map->l_next) {
		if (!image_read(map, &image))
			continue;
		if (!lasting[last] && is_cxx_runtime(&image) && image_find_symbol(&image, "_Znwm"))
			lasting[last] = map;
		if (!image_find_symbol(&image, "malloc") && !hooks_is_known_allocator(&image))
			continue;
		if (count == last)
			return false;
		lasting[count++] = map;
		if (is_libc(&image))
			return true;
	}
	return false;
}

/* No other hook is ever called then. */
static void resolve_under_foreign_libc(void)
{
	FOR_EACH_HOOK (hook)
		if (hook->is_bound_by_name)
			hook->real = libc_find_foreign_function(hook->symbol);
	hook_setting.resolved = true;
}

void hooks_resolve(void)
{
	if (hook_setting.resolved)
		return;
	storage_prepare();
	if (libc_is_foreign()) {
		resolve_under_foreign_libc();
		return;
	}
	image_find_loader();
	const struct link_map *program = image_loader->r_map, *own = image_own_map();
	hook_setting.preloaded = is_preloaded(own);
	/* What comes before us calls us, if anything, so it is never the real function. */
	const struct link_map *first = hook_setting.preloaded ? own->l_next : program->l_next;
	bool reached = false;
	for (const struct link_map *map = program; map; map = map->l_next) {
		struct image image;
		reached |= map == first;
		if (map == own || !image_read(map, &image) || hooks_is_other_build(&image))
			continue;
		if (reached)
			resolve_in(&image);
		else if (image_find_symbol(&image, "malloc"))
			hook_setting.allocator_built_in = true;
	}
	hook_setting.awaits_entries =
		!hook_setting.preloaded && !has_other_build() && find_lasting_allocators() && code_memory_is_possible();
	hook_setting.resolved = true;
}

bool hooks_is_left_to_entry(const struct hook *hook)
{
	if (hook->scope == HOOK_ANY || hook->scope == HOOK_OLDER_VERSION ||
	    !(hook_setting.awaits_entries || hook_setting.libraries_are_hooked))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(hook_setting.lasting_allocators); i++)
		if (hook->provider == hook_setting.lasting_allocators[i])
			return true;
	return hook->scope == HOOK_CXX_RUNTIME;
}

void *hooks_handler(struct entry_shape shape, bool keeps_registers)
{
	const char *name = keeps_registers               ? HANDLER_KEEPING_REGISTERS
			   : shape_is_like_malloc(shape) ? HANDLER_OF_MALLOC
			   : shape_is_like_free(shape)   ? HANDLER_OF_FREE
							 : HANDLER_OF_ANY;
	FOR_EACH_HOOK (hook)
		if (hook->scope == HOOK_HANDLER && strcmp(hook->symbol, name) == 0)
			return hook->replacement;
	return NULL;
}

bool hooks_is_allocator_code(uintptr_t address)
{
	for (size_t i = 0; i < allocator_count; i++)
		if (address - allocators[i].start < allocators[i].bytes)
			return true;
	return false;
}

void *hooks_real(const char *symbol)
{
	FOR_EACH_HOOK (hook)
		if (hook->scope != HOOK_DISPLACED_LIBC && strcmp(hook->symbol, symbol) == 0)
			return hook->real;
	return NULL;
}
