#include "preload/platform/code_memory.h"

#include <sys/mman.h>

#include "preload/platform/system.h"

/* Faults on small offsets from a null pointer must stay faults. */
enum { LOWEST_ADDRESS = 1 << 20 };

/* The address is only a hint. With MAP_FIXED_NOREPLACE, early releases of Linux 4.18 replace a mapping that begins
 * further on in the range. */
static void *map_at(uintptr_t address, size_t bytes)
{
	long start = SYSCALL(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (start >= 0 && address && (uintptr_t)start != address) {
		system_release((void *)start, bytes);
		return NULL;
	}
	return start < 0 ? NULL : (void *)start;
}

void *code_memory_map(size_t bytes)
{
	return map_at(0, bytes);
}

static bool is_within(uintptr_t reach, struct address_range range, uintptr_t start, size_t bytes)
{
	return MAX(start + bytes, range.end) - MIN(start, range.start) <= reach;
}

static void *map_within_reach(const struct elf_image *elf, struct address_range code, uintptr_t address, size_t bytes)
{
	void *memory = map_at(address, bytes);
	struct address_range whole = { elf->start, elf->end };
	if (!memory || (is_within(MACHINE_JUMP_REACH_BYTES, code, (uintptr_t)memory, bytes) &&
			is_within(MACHINE_DATA_REACH_BYTES, whole, (uintptr_t)memory, bytes)))
		return memory;
	system_release(memory, bytes);
	return NULL;
}

/* The code that jumps to the trampolines, or that they jump to. A module may be larger than a jump reaches. */
static struct address_range code_of(const struct plan *plan, uintptr_t bias)
{
	struct address_range code = { UINTPTR_MAX, 0 };
	for (size_t i = 0; i < plan->origin_count; i++) {
		code.start = MIN(code.start, bias + plan_origins(plan)[i].address);
		code.end = MAX(code.end, bias + plan_origins(plan)[i].address);
	}
	return code;
}

/* The program's heap grows above it, so that side is left alone. Above the libraries there is nearly always room. */
void *code_memory_map_near(const struct image *image, const struct plan *plan, bool is_program, size_t bytes)
{
	const struct elf_image *elf = &image->elf;
	struct address_range code = code_of(plan, image->map->l_addr);
	void *memory = map_within_reach(elf, code, 0, bytes);
	for (int upwards = 0; upwards <= !is_program; upwards++) {
		for (uintptr_t gap = machine_page_bytes(); !memory && gap < MACHINE_JUMP_REACH_BYTES;
		     gap += gap / 4 + machine_page_bytes()) {
			if (!upwards && elf->start < LOWEST_ADDRESS + gap + bytes)
				break;
			uintptr_t address = upwards ? elf->end + gap : elf->start - gap - bytes;
			memory = map_within_reach(elf, code, ALIGN_DOWN(address, machine_page_bytes()), bytes);
		}
	}
	return memory;
}

bool code_memory_seal(void *start, size_t bytes)
{
	return SYSCALL(SYS_mprotect, start, bytes, PROT_READ | PROT_EXEC) == 0;
}

bool code_memory_is_possible(void)
{
	void *page = code_memory_map(machine_page_bytes());
	bool is_possible = page && code_memory_seal(page, machine_page_bytes());
	if (page)
		system_release(page, machine_page_bytes());
	return is_possible;
}

static void cover(struct address_range *range, struct address_range segment, uintptr_t address, size_t length)
{
	if (!length || address < segment.start || address >= segment.end)
		return;
	range->start = MIN(range->start, ALIGN_DOWN(address, machine_page_bytes()));
	range->end = MAX(range->end, ALIGN_UP(address + length, machine_page_bytes()));
}

static bool was_opened(const struct code_protection *protection, struct address_range range)
{
	for (size_t i = 0; i < protection->count; i++)
		if (protection->ranges[i].start == range.start)
			return true;
	return false;
}

/* Code that the program itself keeps writable stays so. */
static bool open_range(struct code_protection *protection, struct address_range range)
{
	size_t writable_bytes = 0;
	while (range.start + writable_bytes < range.end && system_is_writable((void *)(range.start + writable_bytes)))
		writable_bytes += machine_page_bytes();
	range.start += writable_bytes;
	if (range.start == range.end)
		return true;
	if (!was_opened(protection, range)) {
		if (protection->count == ARRAY_LENGTH(protection->ranges))
			return false;
		protection->ranges[protection->count++] = range;
	}
	return SYSCALL(SYS_mprotect, range.start, range.end - range.start, protection->flags | PROT_WRITE) == 0;
}

/* Pages that have once been writable stay a mapping of their own. A program that names its frames with libunwind then
 * gets wrong names for all but the first piece of the module, so the whole mapping is changed where that works. */
static bool open_whole_mapping(struct code_protection *protection, struct address_range range,
			       struct plan_range mapping)
{
	if (range.start < mapping.start || range.end > mapping.end)
		return false;
	return open_range(protection, (struct address_range){ mapping.start, mapping.end });
}

bool code_memory_open(const struct image *image, const struct plan *plan, struct code_protection *protection)
{
	uintptr_t bias = image->map->l_addr;
	protection->flags = PROT_READ | PROT_EXEC | machine_code_protection(image);
	FOR_EACH_SEGMENT (segment, &image->elf) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		struct address_range whole = { bias + segment->p_vaddr, bias + segment->p_vaddr + segment->p_memsz };
		struct address_range range = { UINTPTR_MAX, 0 };
		for (const struct plan_entry *entry = plan_entries(plan);
		     entry < plan_entries(plan) + plan->entry_count; entry++) {
			cover(&range, whole, bias + entry->jump.address, entry->jump.length);
			cover(&range, whole, bias + entry->relay.address, entry->relay.length);
		}
		if (range.end && !open_whole_mapping(protection, range, plan->code_mapping) &&
		    !open_range(protection, range))
			return false;
	}
	return true;
}

void code_memory_close(struct code_protection *protection)
{
	for (; protection->count; protection->count--) {
		struct address_range range = protection->ranges[protection->count - 1];
		SYSCALL(SYS_mprotect, range.start, range.end - range.start, protection->flags);
	}
}
