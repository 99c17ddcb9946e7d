#include "common/process/remote/unwinder.h"

#include <libunwind.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/macros.h"

enum { BLOCK_BYTES = 1024, CACHED_BLOCKS = 128 };

struct block {
	uint64_t address;
	uint8_t bytes[BLOCK_BYTES];
};

struct unwinder {
	const struct target *target;
	unw_addr_space_t space;
	const struct registers *registers;
	struct block cache[CACHED_BLOCKS]; /* libunwind reads a word at a time, even for a byte. */
};

/* .eh_frame_hdr, in the only encoding that linkers write. */
struct unwind_header {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	uint32_t frames, count;
};

enum { ENCODING_UDATA4 = 0x03, ENCODING_DATAREL_SDATA4 = 0x3b, TABLE_ENTRY_BYTES = 8 };

/* Exported for remote unwinders such as libunwind-ptrace, but in no header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int, void *);

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need_unwind_info,
			  void *context)
{
	const struct unwinder *unwinder = context;
	const struct module *module = modules_at(&unwinder->target->modules, ip);
	struct unwind_header header;
	if (!module || !target_read(unwinder->target, module->image.unwind_header, &header, sizeof header) ||
	    header.count_encoding != ENCODING_UDATA4 || header.table_encoding != ENCODING_DATAREL_SDATA4)
		return -UNW_EINVAL; /* With UNW_ENOINFO, libunwind would guess from the frame pointer. */
	unw_dyn_info_t table = {
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.start_ip = module->image.start,
		.end_ip = module->image.end,
		.u.rti = { .segbase = module->image.unwind_header,
			   .table_data = module->image.unwind_header + sizeof header,
			   .table_len = (uint64_t)header.count * TABLE_ENTRY_BYTES / sizeof(unw_word_t) },
	};
	int result = search_unwind_table(space, ip, &table, info, need_unwind_info, context);
	return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

static int access_mem(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *context)
{
	struct unwinder *unwinder = context;
	uint64_t start = ALIGN_DOWN(address, BLOCK_BYTES);
	if (write || start == 0)
		return -UNW_EINVAL;
	if (address - start > BLOCK_BYTES - sizeof *value)
		return target_read(unwinder->target, address, value, sizeof *value) ? 0 : -UNW_EINVAL;
	struct block *block = &unwinder->cache[start / BLOCK_BYTES % CACHED_BLOCKS];
	if (block->address != start) {
		block->address = 0;
		if (!target_read(unwinder->target, start, block->bytes, BLOCK_BYTES))
			return -UNW_EINVAL;
		block->address = start;
	}
	memcpy(value, block->bytes + (address - start), sizeof *value);
	return 0;
}

static bool get_register(const struct registers *registers, int number, uint64_t *value)
{
	const struct user_regs_struct *r = &registers->values;
	const uint64_t by_number[UNW_X86_64_RIP + 1] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
							 r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
							 r->r12, r->r13, r->r14, r->r15, r->rip };
	if ((size_t)number >= ARRAY_LENGTH(by_number))
		return false;
	*value = by_number[number];
	return true;
}

static int access_reg(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write, void *context)
{
	const struct unwinder *unwinder = context;
	return !write && get_register(unwinder->registers, number, value) ? 0 : -UNW_EBADREG;
}

static void put_unwind_info(UNUSED unw_addr_space_t space, UNUSED unw_proc_info_t *info, UNUSED void *context)
{
}

static int no_dynamic_info(UNUSED unw_addr_space_t space, UNUSED unw_word_t *list, UNUSED void *context)
{
	return -UNW_ENOINFO;
}

struct unwinder *unwinder_create(const struct target *target)
{
	unw_accessors_t accessors = { .find_proc_info = find_proc_info,
				      .put_unwind_info = put_unwind_info,
				      .get_dyn_info_list_addr = no_dynamic_info,
				      .access_mem = access_mem,
				      .access_reg = access_reg };
	struct unwinder *unwinder = must_calloc(1, sizeof *unwinder);
	unwinder->target = target;
	unwinder->space = unw_create_addr_space(&accessors, 0);
	if (!unwinder->space)
		out_of_memory();
	unw_set_caching_policy(unwinder->space, UNW_CACHE_NONE);
	return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	unw_destroy_addr_space(unwinder->space);
	free(unwinder);
}

void unwinder_walk(struct unwinder *unwinder, const struct registers *registers, struct remote_stack *stack)
{
	unwinder->registers = registers;
	for (size_t i = 0; i < CACHED_BLOCKS; i++)
		unwinder->cache[i].address = 0;
	unw_cursor_t cursor;
	bool can_step = unw_init_remote(&cursor, unwinder->space, unwinder) == 0;
	struct remote_frame frame = { .pc = registers_pc(registers),
				      .sp = registers_sp(registers),
				      .interrupted = true };
	for (stack->count = 0; stack->count < MAX_REMOTE_FRAMES;) {
		frame.place = frame.interrupted ? frame.pc : frame.pc - 1;
		frame.module = modules_at(&unwinder->target->modules, frame.place);
		stack->frames[stack->count++] = frame;
		if (!can_step || unw_step(&cursor) <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &frame.pc) != 0 ||
		    unw_get_reg(&cursor, UNW_REG_SP, &frame.sp) != 0)
			break;
		struct remote_frame *left = &stack->frames[stack->count - 1];
		left->returns_by.slot = frame.sp - sizeof(uint64_t);
		left->has_no_frame = left->returns_by.slot == left->sp;
		/* Right after a step, this tells about the frame that was left. */
		frame.interrupted = unw_is_signal_frame(&cursor) > 0;
	}
}
