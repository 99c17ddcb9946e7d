#include "common/process/remote/unwinder.h"

#include <libunwind.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "common/base/macros.h"
#include "common/process/inferred_frame.h"

enum { BLOCK_BYTES = 1024, CACHED_BLOCKS = 128 };

struct block {
	uint64_t address;
	uint8_t bytes[BLOCK_BYTES];
};

struct unwinder {
	const struct target *target;
	unw_addr_space_t space;
	const struct registers *registers;   /* NULL once a frame has been left without a table. */
	uint64_t values[UNW_X86_64_RIP + 1]; /* The registers from then on. */
	struct block cache[CACHED_BLOCKS];   /* libunwind reads a word at a time, even for a byte. */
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

static bool read_code(void *context, uint64_t address, void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t skipped = (address + done) % sizeof(unw_word_t),
		       part = MIN(length - done, sizeof(unw_word_t) - skipped);
		unw_word_t word;
		if (access_mem(NULL, address + done - skipped, &word, false, context) != 0)
			return false;
		memcpy((char *)bytes + done, (char *)&word + skipped, part);
		done += part;
	}
	return true;
}

static int access_reg(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write, void *context)
{
	const struct unwinder *unwinder = context;
	if (!unwinder->registers && !write && (size_t)number < ARRAY_LENGTH(unwinder->values)) {
		*value = unwinder->values[number];
		return 0;
	}
	return !write && unwinder->registers && get_register(unwinder->registers, number, value) ? 0 : -UNW_EBADREG;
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

static bool leave_signal_handler(struct unwinder *unwinder, const struct remote_frame *frame)
{
	static const uint8_t return_code[] = { 0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t places[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
					  REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	uint8_t code[sizeof return_code];
	gregset_t saved;
	if (!target_read(unwinder->target, frame->pc, code, sizeof code) ||
	    memcmp(code, return_code, sizeof code) != 0 ||
	    !target_read(unwinder->target, frame->sp + offsetof(ucontext_t, uc_mcontext.gregs), saved, sizeof saved))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
		unwinder->values[i] = saved[places[i]];
	return true;
}

static bool leave_by_inference(struct unwinder *unwinder, const struct remote_frame *frame)
{
	const struct elf_image *image = &frame->module->image;
	const struct inferred_code code = { &(struct elf_memory){ read_code, unwinder }, image->start,
					    image->code_end };
	struct inferred_frame inferred;
	uint64_t *values = unwinder->values;
	if (frame_infer(&code, frame->pc, !frame->interrupted, &inferred) != INFERENCE_FOUND)
		return false;
	uint64_t cfa = (inferred.is_from_fp ? values[UNW_X86_64_RBP] : frame->sp) + inferred.cfa_offset;
	values[UNW_X86_64_RSP] = cfa;
	for (size_t i = 0; i < ARRAY_LENGTH(unwinder->values); i++)
		if (inferred.saved[i] && access_mem(NULL, cfa + inferred.saved[i], &values[i], false, unwinder) != 0)
			return false;
	return cfa > frame->sp;
}

/* musl has no tables, and programs from musl-gcc lack the header that leads to theirs. libunwind starts afresh at the
 * caller. */
static bool step_without_table(struct unwinder *unwinder, unw_cursor_t *cursor, struct remote_frame *frame)
{
	uint64_t values[ARRAY_LENGTH(unwinder->values)] = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(values); i++)
		unw_get_reg(cursor, (int)i, &values[i]);
	memcpy(unwinder->values, values, sizeof values);
	bool interrupted = leave_signal_handler(unwinder, frame);
	if (!interrupted && !leave_by_inference(unwinder, frame))
		return false;
	frame->interrupted = interrupted;
	frame->pc = unwinder->values[UNW_X86_64_RIP];
	frame->sp = unwinder->values[UNW_X86_64_RSP];
	/* It takes the first address for that of an instruction, and not for one that follows a call. */
	unwinder->values[UNW_X86_64_RIP] -= !interrupted;
	unwinder->registers = NULL;
	return unw_init_remote(cursor, unwinder->space, unwinder) == 0;
}

/* Turns the frame into its caller's. */
static bool step(struct unwinder *unwinder, unw_cursor_t *cursor, struct remote_frame *frame)
{
	unw_cursor_t before = *cursor;
	int result = unw_step(cursor);
	if (result < 0 && unwinder->target->modules.is_musl && frame->module) {
		*cursor = before;
		return step_without_table(unwinder, cursor, frame);
	}
	/* Right after a step, this tells about the frame that was left. */
	frame->interrupted = unw_is_signal_frame(cursor) > 0;
	return result > 0 && unw_get_reg(cursor, UNW_REG_IP, &frame->pc) == 0 &&
	       unw_get_reg(cursor, UNW_REG_SP, &frame->sp) == 0;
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
		if (!can_step || !step(unwinder, &cursor, &frame))
			break;
		struct remote_frame *left = &stack->frames[stack->count - 1];
		left->returns_by.slot = frame.sp - sizeof(uint64_t);
		left->has_no_frame = left->returns_by.slot == left->sp;
	}
}
