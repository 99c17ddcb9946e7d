#include "common/heap/address_space.h"

#include "common/allocators/signs.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/known_allocators.h"
#include "common/base/macros.h"
#include "common/heap/data_symbols.h"

enum { TLS_LIMIT_BYTES = 1 << 28 };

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

struct elf_memory space_memory(struct address_space *space)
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

/* Fails for a file that is merely mapped, not loaded. */
static bool describe_module(struct address_space *space, const struct mapping *first, struct space_module *module)
{
	*module = (struct space_module){ .path = first->path };
	struct elf_image *image = &module->image;
	if (!elf_image_read_at(&(struct elf_memory){ read_for_elf, space }, first->start, image))
		return false;
	module->data = (struct range){ ALIGN_DOWN(image->data_start, sizeof(uint64_t)), image->end };
	if (image->tls_bytes >= TLS_LIMIT_BYTES)
		image->tls_bytes = 0;
	const struct mapping *data = process_maps_find(&space->maps, module->data.start);
	return data && data != first && module->data.start < module->data.end &&
	       process_maps_find(&space->maps, module->image.end - 1) &&
	       (strcmp(data->path, first->path) == 0 || mapping_is_anonymous(data));
}

/* Returns where the next module may begin. Modules must not overlap, so a loader with a gap is added as two. */
static uint64_t add_module(struct address_space *space, struct space_module module)
{
	if (module_is_loader(&module) && elf_image_has_gap(&module.image)) {
		struct space_module data = module;
		data.image.start = process_maps_find(&space->maps, module.data.start)->start;
		*ARRAY_APPEND(&space->modules) = data;
		module.image.end = module.image.read_only_end;
		module.data = (struct range){ module.image.start, module.image.start };
	}
	*ARRAY_APPEND(&space->modules) = module;
	return module.image.end;
}

static int compare_starts(const void *one, const void *other)
{
	uint64_t first = ((const struct space_module *)one)->image.start;
	uint64_t second = ((const struct space_module *)other)->image.start;
	return (first > second) - (first < second);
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
		    describe_module(space, mapping, &module))
			covered = add_module(space, module);
	}
	ARRAY_SORT(&space->modules, compare_starts);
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
	size_t next = ARRAY_PARTITION_POINT(&space->modules, item->image.end <= address);
	bool found = next < space->modules.count && space->modules.items[next].image.start <= address;
	return found ? &space->modules.items[next] : NULL;
}

/* Which of the prefixes the name of the module's file has, or NULL. */
#define PREFIX_AMONG(module, ...) prefix_among(module, (const char *const[]){ __VA_ARGS__, NULL })

static const char *prefix_among(const struct space_module *module, const char *const *prefixes)
{
	while (*prefixes && strncmp(path_base_name(module->path), *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

struct space_module *space_module_named(const struct address_space *space, const char *prefix)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (PREFIX_AMONG(&space->modules.items[i], prefix))
			return &space->modules.items[i];
	return NULL;
}

bool module_is_libc(const struct space_module *module)
{
	return PREFIX_AMONG(module, LIBC_FILE_PREFIXES, MUSL_FILE_PREFIXES);
}

bool module_is_loader(const struct space_module *module)
{
	return PREFIX_AMONG(module, LOADER_FILE_PREFIXES);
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
	const char *prefix = PREFIX_AMONG(module, KNOWN_ALLOCATORS(ALLOCATOR_FILE_PREFIX) "libasan");
	return prefix ? prefix + strlen("lib") : NULL;
}

const char *space_other_allocator(const struct address_space *space)
{
	for (size_t i = 0; i < space->modules.count; i++)
		if (module_allocator_name(&space->modules.items[i]))
			return module_allocator_name(&space->modules.items[i]);
	return NULL;
}

const char *space_built_in_allocator(const struct address_space *space)
{
	const char *name = NULL;
	for (size_t i = 0; i < space->modules.count && !name; i++) {
		const struct space_module *module = &space->modules.items[i];
		if (strstr(path_base_name(module->path), ".so"))
			continue;
		AUTO_CLOSE int fd = space_open_module(space, module);
		name = fd < 0 ? NULL : allocator_signs_in_file(fd);
	}
	return name;
}

int space_open_module(const struct address_space *space, const struct space_module *module)
{
	return space->source->open_file(space->context, process_maps_find(&space->maps, module->image.start));
}

const char *space_data_symbol(struct address_space *space, uint64_t address)
{
	struct space_module *module = space_module_at(space, address);
	if (!module)
		return NULL;
	if (!module->symbols) {
		AUTO_CLOSE int fd = space_open_module(space, module);
		module->symbols = data_symbols_read(fd);
	}
	return data_symbols_find(module->symbols, address - module->image.bias);
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
	return !*mapping->path || strcmp(mapping->path, "[heap]") == 0 || strncmp(mapping->path, "[anon:", 6) == 0 ||
	       strncmp(mapping->path, "/anon_hugepage", 14) == 0;
}
