/* Finds the module at an address. Most of this is for glibc before 2.35, which has no _dl_find_object.
 *
 * The loader's list may only be walked under its lock, which a hook must not take. Another thread can therefore free an
 * entry at any moment. So the kernel copies each entry, and it counts only if its neighbour still leads to it. That is
 * slow, so the ranges from the latest walk are kept as hints. */
#include "preload/platform/own_image.h"
#include "preload/platform/system.h"

enum { MAX_HINTS = 1024, MAX_MODULES = 1 << 16, MAX_WALKS = 16, MAX_ENTRY_WORDS = 128, MAX_MISSES = 4096 };

struct entry {
	const struct link_map *address;
	struct link_map fields;
	struct address_range range;
};

struct hint {
	const struct link_map *_Atomic map;
	_Atomic uintptr_t start, end;
};

static struct {
	_Atomic uint32_t version; /* Odd while a thread writes the rest. */
	_Atomic size_t count;     /* 0 unless the whole list is here. */
	_Atomic uint64_t last_fingerprint;
	struct hint items[MAX_HINTS];
	_Atomic uint64_t misses[MAX_MISSES]; /* Pages in which a walk found no module, plus the fingerprint of then. */
} hints;

/* A module's range lies in the private part of its entry, at a place that depends on the version. Our own entry shows
 * where, since we know our range. 0 if it is not found. */
static size_t range_offset(void)
{
	static _Atomic size_t offset;
	if (offset)
		return atomic_load(&offset);
	/* We were loaded either at the start, when the list cannot change, or by dlopen, which holds the lock. */
	const struct link_map *own = _r_debug.r_map;
	while (own && own->l_ld != _DYNAMIC)
		own = own->l_next;
	const uintptr_t *words = (const uintptr_t *)own;
	for (size_t i = 1; own && !offset && i < MAX_ENTRY_WORDS; i++)
		if (words[i] == (uintptr_t)own_start && ALIGN_UP(words[i + 1], MACHINE_MIN_PAGE_BYTES) ==
								ALIGN_UP((uintptr_t)own_end, MACHINE_MIN_PAGE_BYTES))
			offset = i * sizeof *words;
	return atomic_load(&offset);
}

/* `previous` is the entry that led here, or NULL. False if this one is no longer in the list. */
static bool read_entry(long tid, const struct link_map *map, const struct link_map *previous, struct entry *entry)
{
	entry->address = map;
	if (!system_copy_or_read(tid, &entry->range, (uintptr_t)map + range_offset(), sizeof entry->range) ||
	    !system_copy_or_read(tid, &entry->fields, (uintptr_t)map, sizeof entry->fields))
		return false;
	if (map == _r_debug.r_map || (previous && entry->fields.l_prev == previous))
		return true;
	uintptr_t next;
	return system_copy_or_read(tid, &next, (uintptr_t)entry->fields.l_prev + offsetof(struct link_map, l_next),
				   sizeof next) &&
	       next == (uintptr_t)map;
}

static bool holds(struct address_range range, uintptr_t address)
{
	return address >= range.start && address < range.end;
}

/* A module may lie within the loader's range (see elf_image_has_gap), so the innermost one counts. */
static bool is_closer(struct address_range range, const struct entry *best, uintptr_t address)
{
	return holds(range, address) && range.start >= best->range.start;
}

static uint64_t fingerprint(const struct entry *entry)
{
	const uintptr_t parts[] = { (uintptr_t)entry->fields.l_prev, (uintptr_t)entry->fields.l_next,
				    (uintptr_t)entry->fields.l_ld, entry->range.start, entry->range.end };
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		hash = (hash + parts[i]) * 0x9e3779b97f4a7c15;
	return hash;
}

/* Whether the hints settle the question. Then `found->address` is NULL if there is no module. */
static bool follow_hints(long tid, uintptr_t address, struct entry *found)
{
	uint32_t version = hints.version;
	size_t count = hints.count;
	if (version % 2 || !count)
		return false;
	/* New modules join at the end, so a change nearly always shows there. */
	if (!read_entry(tid, hints.items[count - 1].map, NULL, found) || fingerprint(found) != hints.last_fingerprint)
		return false;
	*found = (struct entry){ 0 };
	for (const struct hint *hint = hints.items; hint < hints.items + count; hint++) {
		struct address_range range = { hint->start, hint->end };
		if (is_closer(range, found, address))
			*found = (struct entry){ hint->map, .range = range };
	}
	/* But the last module may have been unloaded and come back after another, so only a walk can tell a new miss.
	 */
	uintptr_t page = address / MACHINE_MIN_PAGE_BYTES;
	bool is_confirmed = found->address
				    ? read_entry(tid, found->address, NULL, found) && holds(found->range, address)
				    : hints.misses[page % MAX_MISSES] == page + hints.last_fingerprint;
	return is_confirmed && hints.version == version;
}

/* False if the list changed on the way. */
static bool walk_list(long tid, uintptr_t address, bool writes_hints, struct entry *found)
{
	struct entry entry = { .fields.l_next = _r_debug.r_map };
	size_t count = 0;
	*found = (struct entry){ 0 };
	if (writes_hints)
		hints.count = 0;
	for (; entry.fields.l_next; count++) {
		if (count == MAX_MODULES || !read_entry(tid, entry.fields.l_next, entry.address, &entry))
			return false;
		if (is_closer(entry.range, found, address))
			*found = entry;
		if (writes_hints && count < MAX_HINTS) {
			hints.items[count].map = entry.address;
			hints.items[count].start = entry.range.start;
			hints.items[count].end = entry.range.end;
		}
	}
	uintptr_t page = address / MACHINE_MIN_PAGE_BYTES;
	if (!found->address)
		hints.misses[page % MAX_MISSES] = page + fingerprint(&entry);
	if (writes_hints && count <= MAX_HINTS) {
		hints.last_fingerprint = fingerprint(&entry);
		hints.count = count;
	}
	return true;
}

static NOINLINE const struct link_map *search_list(uintptr_t address, struct address_range *range)
{
	if (!range_offset())
		return NULL;
	long tid = SYSCALL(SYS_gettid);
	struct entry found;
	bool is_settled = follow_hints(tid, address, &found);
	if (!is_settled) {
		bool writes_hints = atomic_fetch_or(&hints.version, 1) % 2 == 0;
		for (int walks = 0; !is_settled && walks < MAX_WALKS; walks++)
			is_settled = walk_list(tid, address, writes_hints, &found);
		hints.version += writes_hints;
	}
	if (!is_settled || !found.address)
		return NULL;
	*range = found.range;
	return found.address;
}

MACHINE_ALIGNS_STACK const struct link_map *libc_find_module(uintptr_t address, struct address_range *range)
{
	if (!_dl_find_object)
		return search_list(address, range);
	struct dl_find_object found;
	if (_dl_find_object((void *)address, &found) != 0)
		return NULL;
	*range = (struct address_range){ (uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end };
	return found.dlfo_link_map;
}
