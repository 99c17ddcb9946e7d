#include "common/process/regions.h"

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/known_allocators.h"
#include "common/process/elf_image.h"

enum {
	ARENA_HEAP_BYTES = 64 << 20,
	GUARD_LIMIT_BYTES = 1 << 20,
	/* Zero-filled data that is larger may have merged with a neighbour, so its module is asked where it ends. */
	PLAIN_BSS_BYTES = 128 << 10,
};

/* A mapping, with its neighbours where they touch it. */
struct place {
	const struct mapping *mapping, *below, *above;
	const struct mapping *module; /* The first mapping of the latest file, if code has been mapped from that. */
};

static bool is_inaccessible(const struct mapping *mapping)
{
	return mapping && !mapping->readable && !mapping->writable && !mapping->executable;
}

/* glibc reserves an aligned heap, and makes more of it accessible as it fills. Full heaps may merge into one mapping,
 * and the rest of a single one may merge with another reservation. */
static bool is_arena(const struct place *place)
{
	const struct mapping *mapping = place->mapping;
	if (strcmp(mapping->path, "[heap]") == 0 || strstr(mapping->path, "malloc arena"))
		return true;
	uint64_t reserved_end = is_inaccessible(place->above) ? place->above->end : mapping->end;
	if (mapping->end - mapping->start < ARENA_HEAP_BYTES)
		reserved_end = MIN(reserved_end, mapping->start + ARENA_HEAP_BYTES);
	return mapping->start % ARENA_HEAP_BYTES == 0 && reserved_end == ALIGN_UP(mapping->end, ARENA_HEAP_BYTES);
}

/* A thread's stack has a guard below it. */
static bool is_stack(const struct place *place)
{
	const struct mapping *guard = place->below;
	return strstr(place->mapping->path, "stack") ||
	       (is_inaccessible(guard) && !guard->inode && guard->end - guard->start <= GUARD_LIMIT_BYTES);
}

struct image_file {
	int fd;
	uint64_t start;
	/* What was read last, since the headers are asked for one by one. */
	uint64_t held_address;
	size_t held_bytes;
	char held[4096];
};

/* Good for the headers, which lie in memory as they do in the file. */
static bool read_image_file(void *context, uint64_t address, void *bytes, size_t length)
{
	struct image_file *file = context;
	if (length > file->held_bytes || address - file->held_address > file->held_bytes - length) {
		ssize_t got = pread(file->fd, file->held, sizeof file->held, (off_t)(address - file->start));
		file->held_address = address;
		file->held_bytes = MAX(got, 0);
		if (length > file->held_bytes)
			return false;
	}
	memcpy(bytes, file->held + (address - file->held_address), length);
	return true;
}

/* Where the zero-filled data ends that this anonymous mapping starts with. Its start if there is none. */
static uint64_t end_of_bss(pid_t pid, const struct place *place)
{
	const struct mapping *mapping = place->mapping;
	if (!place->module || !place->below || !place->below->writable || place->below->inode != place->module->inode ||
	    *mapping->path)
		return mapping->start;
	if (mapping->end - mapping->start <= PLAIN_BSS_BYTES)
		return mapping->end;
	AUTO_CLOSE int fd = mapping_open_file(pid, place->module);
	struct image_file file = { fd, .start = place->module->start };
	struct elf_image image;
	if (!elf_image_read_at(&(struct elf_memory){ read_image_file, &file }, file.start, &image))
		return mapping->end;
	return MAX(mapping->start, MIN(ALIGN_UP(image.end, (uint64_t)getpagesize()), mapping->end));
}

static void add_anonymous(struct regions *regions, pid_t pid, const struct place *place, const struct ranges *own)
{
	struct range rest = { end_of_bss(pid, place), place->mapping->end }, part;
	ranges_add(&regions->of[REGION_STATIC], place->mapping->start, rest.start);
	enum region region = is_arena(place) ? REGION_ARENAS : is_stack(place) ? REGION_STACKS : REGION_UNNAMED;
	uint64_t done = rest.start;
	for (; ranges_next_outside(own, &rest, &part); done = part.end) {
		ranges_add(&regions->of[REGION_MAPPINGS], done, part.start);
		ranges_add(&regions->of[region], part.start, part.end);
	}
	ranges_add(&regions->of[REGION_MAPPINGS], done, place->mapping->end);
}

/* The loader writes to the read-only data just below the writable data, too. */
static void add_file(struct regions *regions, const struct place *place)
{
	const struct mapping *mapping = place->mapping, *above = place->above;
	if (mapping->writable || (place->module && above && above->inode == mapping->inode && above->writable))
		ranges_add(&regions->of[place->module ? REGION_STATIC : REGION_MAPPINGS], mapping->start, mapping->end);
}

static bool is_allocator(const char *path)
{
	static const char *const prefixes[] = { KNOWN_ALLOCATORS(ALLOCATOR_FILE_PREFIX) };
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (strncmp(path_base_name(path), prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

void regions_find(struct regions *regions, pid_t pid, const struct process_maps *maps,
		  const struct ranges *own_mappings)
{
	const struct mapping *file = NULL, *module = NULL;
	for (size_t i = 0; i < maps->mappings.count; i++) {
		const struct mapping *mapping = &maps->mappings.items[i];
		if (mapping->inode && (!file || file->inode != mapping->inode)) {
			file = mapping;
			module = NULL;
		}
		if (mapping->inode && mapping->executable) {
			module = file;
			regions->has_other_allocator |= is_allocator(mapping->path);
		}
		struct place place = { mapping, .module = module };
		if (i && mapping[-1].end == mapping->start)
			place.below = mapping - 1;
		if (i + 1 < maps->mappings.count && mapping[1].start == mapping->end)
			place.above = mapping + 1;
		if (mapping->shared || !mapping->readable || strncmp(mapping->path, "[v", 2) == 0)
			continue;
		if (mapping->inode)
			add_file(regions, &place);
		else
			add_anonymous(regions, pid, &place, own_mappings);
	}
}

void regions_deinit(struct regions *regions)
{
	for (enum region region = 0; region < REGION_COUNT; region++)
		ranges_deinit(&regions->of[region]);
}
