/* Finds the module at an address, without the loader's lock.
 *
 * musl never unloads a module, so what has been learned of one holds for good. Only a dlopen that fails takes its
 * modules off the end of the list again, and frees their entries. So the kernel copies each entry that is new to us,
 * and we keep it once the loader is at rest. */
#include "preload/platform/system.h"

enum { MAX_KNOWN = 1024, MAX_MODULES = 1 << 16, MAX_SEGMENTS = 64 };

extern struct r_debug *_dl_debug_addr __attribute__((weak));

/* How musl's entry for a module begins, in every version. */
struct entry {
	struct link_map map;
	const ElfW(Phdr) *segments;
	int segment_count;
};

/* The start of the list. All who write an item write the same. */
static struct {
	const struct link_map *_Atomic map;
	_Atomic uintptr_t start, end;
} known[MAX_KNOWN];
static _Atomic size_t known_count;

/* Under another loader the list stays like this, so no function is found and nothing is recorded. */
static struct entry no_program;
struct r_debug _r_debug = { .r_map = &no_program.map };

__attribute__((constructor(101))) static void find_loader(void)
{
	if (&_dl_debug_addr)
		_r_debug = *_dl_debug_addr;
}

/* If the loader was run as a program, the auxiliary vector describes the loader. */
struct libc_segments libc_program_segments(void)
{
	const struct entry *program = (const struct entry *)_r_debug.r_map;
	return (struct libc_segments){ (uintptr_t)program->segments, program->segment_count };
}

static bool read_range(long tid, const struct entry *entry, struct address_range *range)
{
	*range = (struct address_range){ UINTPTR_MAX, 0 };
	ElfW(Phdr) segments[2] = { 0 };
	size_t total = MIN((size_t)entry->segment_count, (size_t)MAX_SEGMENTS);
	for (size_t done = 0, count; done < total; done += count) {
		count = MIN(total - done, ARRAY_LENGTH(segments));
		if (!system_copy_or_read(tid, segments, (uintptr_t)(entry->segments + done), count * sizeof *segments))
			return false;
		for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++) {
			if (segment->p_type != PT_LOAD)
				continue;
			range->start = MIN(range->start, entry->map.l_addr + segment->p_vaddr);
			range->end = MAX(range->end, entry->map.l_addr + segment->p_vaddr + segment->p_memsz);
		}
	}
	return true;
}

static bool loader_is_at_rest(void)
{
	return &_dl_debug_addr && __atomic_load_n(&_dl_debug_addr->r_state, __ATOMIC_SEQ_CST) == RT_CONSISTENT;
}

static const struct link_map *after_known(size_t count)
{
	return count ? __atomic_load_n(&known[count - 1].map->l_next, __ATOMIC_SEQ_CST) : _r_debug.r_map;
}

static NOINLINE const struct link_map *search_rest(size_t count, uintptr_t address, struct address_range *range)
{
	const struct link_map *map = after_known(count);
	long tid = map ? SYSCALL(SYS_gettid) : 0;
	for (size_t position = count; map && position < MAX_MODULES; position++) {
		/* Once it is in the list while no dlopen is under way, it stays. */
		bool lasts = position == count && count < MAX_KNOWN && loader_is_at_rest() &&
			     after_known(count) == map && loader_is_at_rest();
		struct entry entry = { 0 };
		if (!system_copy_or_read(tid, &entry, (uintptr_t)map, sizeof entry) || !read_range(tid, &entry, range))
			return NULL;
		if (lasts) {
			known[count].map = map;
			known[count].start = range->start;
			known[count].end = range->end;
			atomic_compare_exchange_strong(&known_count, &(size_t){ count }, count + 1);
			count++;
		}
		if (address >= range->start && address < range->end)
			return map;
		map = entry.map.l_next;
	}
	return NULL;
}

const struct link_map *libc_find_module(uintptr_t address, struct address_range *range)
{
	size_t count = known_count;
	for (size_t i = 0; i < count; i++) {
		*range = (struct address_range){ known[i].start, known[i].end };
		if (address >= range->start && address < range->end)
			return known[i].map;
	}
	return search_rest(count, address, range);
}
