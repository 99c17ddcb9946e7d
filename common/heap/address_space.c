#include "common/heap/address_space.h"

#include <elf.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/heap/data_symbols.h"

enum { SEGMENT_LIMIT = 64, TLS_LIMIT_BYTES = 1 << 28 };

const uint64_t *space_words(struct address_space *space, uint64_t address)
{
	uint64_t number = address / MACHINE_PAGE_BYTES;
	size_t slot = number % SPACE_CACHED_PAGES;
	struct page_cache *cache = space->cache;
	if (UNLIKELY(cache->tags[slot] != number + 1)) {
		const struct mapping *mapping = process_maps_find(&space->maps, address);
		if (!mapping || mapping->device)
			return NULL;
		cache->tags[slot] = 0;
		if (!space->source->read_page(space->context, number * MACHINE_PAGE_BYTES, cache->pages[slot]))
			return NULL;
		cache->tags[slot] = number + 1;
	}
	return &cache->pages[slot][address % MACHINE_PAGE_BYTES / sizeof(uint64_t)];
}

bool space_read(struct address_space *space, uint64_t address, void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t offset = (address + done) % MACHINE_PAGE_BYTES;
		const char *page = (const char *)space_words(space, address + done - offset);
		if (!page)
			return false;
		size_t step = MIN(length - done, MACHINE_PAGE_BYTES - offset);
		memcpy((char *)bytes + done, page + offset, step);
		done += step;
	}
	return true;
}

static bool read_for_elf(void *space, uint64_t address, void *bytes, size_t length)
{
	return space_read(space, address, bytes, length);
}

struct elf_memory space_as_elf_memory(struct address_space *space)
{
	return (struct elf_memory){ read_for_elf, space };
}

uint64_t space_next_page(struct address_space *space, uint64_t page)
{
	page += MACHINE_PAGE_BYTES;
	if (space_page_state(space, page))
		return page;
	const struct mapping *mapping = process_maps_find(&space->maps, page);
	if (mapping)
		return ALIGN_UP(space->source->skip_untouched(space->context, mapping, page), MACHINE_PAGE_BYTES);
	for (size_t i = 0; i < space->maps.mappings.count; i++)
		if (space->maps.mappings.items[i].start > page)
			return space->maps.mappings.items[i].start;
	return UINT64_MAX;
}

static bool read_segments(struct address_space *space, uint64_t start, Elf64_Phdr *segments, size_t *count)
{
	Elf64_Ehdr header;
	if (!space_read(space, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > SEGMENT_LIMIT)
		return false;
	*count = header.e_phnum;
	return space_read(space, start + header.e_phoff, segments, *count * sizeof *segments);
}

/* Fails for a file that is merely mapped, not loaded. */
static bool describe_module(struct address_space *space, const struct mapping *first, struct space_module *module)
{
	Elf64_Phdr segments[SEGMENT_LIMIT] = { 0 };
	size_t count;
	if (!read_segments(space, first->start, segments, &count))
		return false;
	*module = (struct space_module){ .path = first->path, .range.start = first->start };
	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		if (segment->p_type == PT_TLS && segment->p_memsz < TLS_LIMIT_BYTES &&
		    segment->p_align < TLS_LIMIT_BYTES)
			module->tls_bytes = segment->p_memsz + segment->p_align;
		if (segment->p_type != PT_LOAD)
			continue;
		if (!module->range.end)
			module->bias = first->start - ALIGN_DOWN(segment->p_vaddr, MACHINE_PAGE_BYTES);
		uint64_t start = module->bias + segment->p_vaddr;
		module->range.end = start + segment->p_memsz;
		if ((segment->p_flags & PF_W) && !module->data.start)
			module->data.start = ALIGN_DOWN(start, sizeof(uint64_t));
	}
	module->data.end = module->range.end;
	const struct mapping *data = process_maps_find(&space->maps, module->data.start);
	return data && data != first && module->data.start < module->data.end &&
	       process_maps_find(&space->maps, module->range.end - 1) &&
	       (strcmp(data->path, first->path) == 0 || mapping_is_anonymous(data));
}

void space_start(struct address_space *space, const struct space_source *source, void *context)
{
	space->source = source;
	space->context = context;
	space->cache = must_calloc(1, sizeof *space->cache);
	uint64_t covered = 0;
	for (size_t i = 0; i < space->maps.mappings.count; i++) {
		const struct mapping *mapping = &space->maps.mappings.items[i];
		struct space_module module;
		if (mapping->start >= covered && !mapping->offset && !mapping->shared && *mapping->path == '/' &&
		    describe_module(space, mapping, &module)) {
			*ARRAY_APPEND(&space->modules) = module;
			covered = module.range.end;
		}
	}
}

void space_deinit(struct address_space *space)
{
	if (space->source)
		space->source->close(space->context);
	for (size_t i = 0; i < space->modules.count; i++)
		data_symbols_destroy(space->modules.items[i].symbols);
	free(space->modules.items);
	free(space->threads.items);
	free(space->cache);
	process_maps_deinit(&space->maps);
	*space = (struct address_space){ 0 };
}

struct space_module *space_module_at(const struct address_space *space, uint64_t address)
{
	for (size_t low = 0, high = space->modules.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct space_module *module = &space->modules.items[middle];
		if (range_contains(module->range, address))
			return module;
		if (address < module->range.start)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

static bool is_named(const struct space_module *module, const char *prefix)
{
	return strncmp(path_base_name(module->path), prefix, strlen(prefix)) == 0;
}

struct space_module *space_module_named(const struct address_space *space, const char *prefix)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (is_named(&space->modules.items[i], prefix))
			return &space->modules.items[i];
	return NULL;
}

bool module_is_libc(const struct space_module *module)
{
	return is_named(module, "libc.so") || is_named(module, "libc-2.");
}

bool module_is_loader(const struct space_module *module)
{
	return is_named(module, "ld-linux") || is_named(module, "ld-2.");
}

struct space_module *space_libc(const struct address_space *space)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (module_is_libc(&space->modules.items[i]))
			return &space->modules.items[i];
	return space->modules.count ? space->modules.items : NULL;
}

const char *module_allocator_name(const struct space_module *module)
{
	static const char *const libraries[] = { "libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc",
						 "libsnmalloc", "libhoard",    "libasan" };
	for (size_t i = 0; i < ARRAY_LENGTH(libraries); i++)
		if (is_named(module, libraries[i]))
			return libraries[i] + strlen("lib");
	return NULL;
}

const char *space_other_allocator(const struct address_space *space)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (module_allocator_name(&space->modules.items[i]))
			return module_allocator_name(&space->modules.items[i]);
	return NULL;
}

const char *space_data_symbol(struct address_space *space, uint64_t address)
{
	struct space_module *module = space_module_at(space, address);
	if (!module)
		return NULL;
	if (!module->symbols) {
		const struct mapping *first = process_maps_find(&space->maps, module->range.start);
		AUTO_CLOSE int fd = space->source->open_file(space->context, first);
		module->symbols = data_symbols_read(fd);
	}
	return data_symbols_find(module->symbols, address - module->bias);
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
	return !*mapping->path || strcmp(mapping->path, "[heap]") == 0 || strncmp(mapping->path, "[anon:", 6) == 0 ||
	       strncmp(mapping->path, "/anon_hugepage", 14) == 0;
}
