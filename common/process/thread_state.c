#include "common/process/thread_state.h"

#include <elf.h>
#include <string.h>

#include "common/base/macros.h"

/* Places in the set of general registers, in words. */
enum { X86_RBP = 4, X86_RBX = 5, X86_CALL = 15, X86_RIP = 16, X86_RSP = 19, X86_FS_BASE = 21, X86_WORDS = 27 };
enum { ARM_SP = 31, ARM_PC = 32, ARM_WORDS = 34 };

enum {
	XSAVE_FIRST_VECTOR_BYTE = 160,
	ARM_VECTOR_WORDS = 64,
	SVE_NOTE = 0x405,
	STREAMING_SVE_NOTE = 0x40b,
	SVE_HAS_OWN_FORMAT = 1,
};

static bool x86_64_is_context_start(const uint8_t code[CONTEXT_START_BYTES])
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	/* mov %rbx, %rsp; mov (%rsp), %rdi */
	static const uint8_t takes_link[] = { 0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24 };
	size_t skipped = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
	return memcmp(code + skipped, takes_link, sizeof takes_link) == 0;
}

static bool aarch64_is_context_start(const uint8_t code[CONTEXT_START_BYTES])
{
	const uint32_t nop = 0xd503201f, bti_c = 0xd503245f, move_x19_to_x0 = 0xaa1303e0;
	const uint32_t branch_if_x0 = 0xb5000000, branch_if_no_x0 = 0xb4000000;
	uint32_t words[3];
	memcpy(words, code, sizeof words);
	size_t skipped = words[0] == nop || words[0] == bti_c;
	uint32_t branch = words[skipped + 1] & 0xff00001f;
	return words[skipped] == move_x19_to_x0 && (branch == branch_if_x0 || branch == branch_if_no_x0);
}

static const struct processor x86_64 = {
	.elf_machine = EM_X86_64,
	.general_count = 23,
	.general_names = { "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx",
			   "rsi", "rdi", [X86_RSP] = "rsp", [X86_FS_BASE + 1] = "gs_base" },
	.preserved = { X86_RBX, X86_RBP, 3, 2, 1, 0 },
	.preserved_count = 6,
	.red_zone_bytes = 128,
	.address_mask = UINT64_MAX,
	.is_context_start = x86_64_is_context_start,
	.interrupted_stack_pointer_offset = 144,
};

static const struct processor aarch64 = {
	.elf_machine = EM_AARCH64,
	.general_count = 32,
	.general_names = { "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
			   "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
			   "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp" },
	.preserved = { 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29 },
	.preserved_count = 11,
	.preserved_vector_count = 8,
	.first_preserved_vector_word = 16,
	.address_mask = UINT64_MAX >> 8,
	.system_call_instruction = 0xd4000001,
	.is_context_start = aarch64_is_context_start,
	.interrupted_stack_pointer_offset = 416,
	.has_storage_above_thread_pointer = true,
};

const struct processor *processor_for_elf(unsigned elf_machine)
{
	return elf_machine == EM_X86_64 ? &x86_64 : elf_machine == EM_AARCH64 ? &aarch64 : NULL;
}

static void take_vectors(struct thread_state *thread, size_t first_word, size_t max_bytes, struct cursor set)
{
	size_t room = sizeof thread->vector - first_word * sizeof *thread->vector;
	cursor_copy(&set, MIN(MIN(max_bytes, room), cursor_left(&set)), thread->vector + first_word);
}

static void take_x86_64_set(struct thread_state *thread, uint32_t type, struct cursor set)
{
	uint64_t words[X86_WORDS];
	if (type == NT_PRSTATUS && cursor_copy(&set, sizeof words, words)) {
		for (size_t i = 0; i < x86_64.general_count; i++)
			thread->general[i] = x86_64.general_names[i] ? words[i] : 0;
		thread->stack_pointer = words[X86_RSP];
		thread->program_counter = words[X86_RIP];
		thread->thread_pointer = words[X86_FS_BASE];
		thread->system_call = (long)words[X86_CALL];
	} else if (type == NT_X86_XSTATE) {
		take_vectors(thread, 0, SIZE_MAX, set);
		memset(thread->vector, 0, XSAVE_FIRST_VECTOR_BYTE);
	}
}

static void take_aarch64_set(struct thread_state *thread, uint32_t type, struct cursor set)
{
	uint64_t words[ARM_WORDS];
	struct {
		uint32_t bytes, max_bytes;
		uint16_t register_bytes, max_register_bytes, flags, unused;
	} sve;
	if (type == NT_PRSTATUS && cursor_copy(&set, sizeof words, words)) {
		memcpy(thread->general, words, aarch64.general_count * sizeof *words);
		thread->stack_pointer = words[ARM_SP];
		thread->program_counter = words[ARM_PC];
		thread->system_call = -1;
	} else if (type == NT_ARM_TLS) {
		cursor_copy(&set, sizeof thread->thread_pointer, &thread->thread_pointer);
	} else if (type == NT_FPREGSET) {
		take_vectors(thread, 0, ARM_VECTOR_WORDS * sizeof *words, set);
	} else if ((type == SVE_NOTE || type == STREAMING_SVE_NOTE) && cursor_copy(&set, sizeof sve, &sve) &&
		   (sve.flags & SVE_HAS_OWN_FORMAT)) {
		take_vectors(thread, ARM_VECTOR_WORDS, 32 * (size_t)sve.register_bytes, set);
	}
}

void thread_state_take_set(struct thread_state *thread, uint32_t type, struct cursor set)
{
	(thread->processor == &x86_64 ? take_x86_64_set : take_aarch64_set)(thread, type, set);
}

void thread_state_set_caller(struct thread_state *thread, uint64_t stack_pointer, const uint64_t *preserved)
{
	memset(thread->general, 0, sizeof thread->general);
	for (size_t i = 0; i < thread->processor->preserved_count; i++)
		thread->general[thread->processor->preserved[i]] = preserved[i];
	thread->stack_pointer = stack_pointer;
	thread->at_call = true;
}
