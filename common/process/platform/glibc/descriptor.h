/* A thread's descriptor in glibc, `struct pthread`, on any processor. Only platform.h includes this.
 *
 * On x86-64 the thread pointer points to it, and thread-local storage lies below. On AArch64 it ends at the thread
 * pointer, with a size that depends on the version, and the storage lies above. */
#pragma once

#include "common/process/elf_image.h"
#include "common/process/ranges.h"
#include "common/process/thread_state.h"

struct descriptor_layout {
	uint64_t list, cancel_state, stack_field_limit, max_bytes;
	uint64_t alignment;
	uint64_t dtv; /* Counted from the thread pointer. */
	/* Fields that point into the descriptor itself, by which it is recognised. */
	struct {
		uint64_t field, target;
	} marks[2];
};

static inline const struct descriptor_layout *glibc_descriptor_layout(const struct processor *processor)
{
	static const struct descriptor_layout at_pointer = {
		0x2c0, 0x308, 0x900, 0x900, 64, 8, { { 0, 0 }, { 16, 0 } }
	};
	static const struct descriptor_layout below_pointer = {
		0xc0, 0x108, 0x680, 0x900, 16, 0, { { 0x310, 0x110 }, { 0x310, 0x110 } }
	};
	return processor->has_storage_above_thread_pointer ? &below_pointer : &at_pointer;
}

static inline bool glibc_is_descriptor(const struct elf_memory *memory, const struct processor *processor,
				       uint64_t address)
{
	const struct descriptor_layout *layout = glibc_descriptor_layout(processor);
	for (size_t i = 0; i < ARRAY_LENGTH(layout->marks); i++) {
		uint64_t word;
		if (!address || address % layout->alignment ||
		    !elf_fetch(memory, address + layout->marks[i].field, &word, sizeof word) ||
		    word != address + layout->marks[i].target)
			return false;
	}
	return true;
}

/* Whether the thread pointer leads to the loader's table of storage, in which the first module's lies just above it. */
static inline bool glibc_has_storage_table(const struct elf_memory *memory, uint64_t thread_pointer)
{
	enum { ENTRY_BYTES = 16, HEADER_BYTES = 16, MAX_ALIGNMENT = 65536 };
	uint64_t table, first;
	return thread_pointer && elf_fetch(memory, thread_pointer, &table, sizeof table) && table &&
	       elf_fetch(memory, table + ENTRY_BYTES, &first, sizeof first) &&
	       first - (thread_pointer + HEADER_BYTES) < MAX_ALIGNMENT;
}

/* 0 for a thread that glibc did not make. */
static inline uint64_t glibc_find_descriptor(const struct elf_memory *memory, const struct processor *processor,
					     uint64_t thread_pointer)
{
	enum { LEAST_BYTES = 0x680 };
	const struct descriptor_layout *layout = glibc_descriptor_layout(processor);
	if (!processor->has_storage_above_thread_pointer)
		return glibc_is_descriptor(memory, processor, thread_pointer) ? thread_pointer : 0;
	for (uint64_t bytes = LEAST_BYTES; bytes <= layout->max_bytes; bytes += layout->alignment)
		if (glibc_is_descriptor(memory, processor, thread_pointer - bytes))
			return thread_pointer - bytes;
	/* Before 2.34 it is libpthread that sets the mark. Without that, the only thread's descriptor holds nothing of
	 * the program's, so its exact start does not matter. */
	return glibc_has_storage_table(memory, thread_pointer) ? thread_pointer - LEAST_BYTES : 0;
}

/* The whole block that glibc made or was given for a thread's stack, with the descriptor and the static storage at its
 * top. Empty for the first thread. The descriptor has its address and size side by side, at an offset that depends on
 * the version. */
static inline struct range glibc_find_stack(const struct elf_memory *memory, const struct processor *processor,
					    uint64_t descriptor, uint64_t storage_bytes)
{
	/* The descriptor is no further from the top than the storage's size and alignment demand. */
	enum { SMALLEST_STACK_BYTES = 8192, SLACK_BYTES = 16384, LOWEST_ADDRESS = 65536 };
	const struct descriptor_layout *layout = glibc_descriptor_layout(processor);
	uint64_t slack = SLACK_BYTES + (processor->has_storage_above_thread_pointer ? storage_bytes : 0), words[2];
	for (uint64_t field = descriptor + layout->cancel_state;
	     descriptor && field < descriptor + layout->stack_field_limit &&
	     elf_fetch(memory, field, words, sizeof words);
	     field += sizeof *words) {
		struct range stack = { words[0], words[0] + words[1] };
		if (stack.start >= LOWEST_ADDRESS && stack.start < descriptor && words[1] >= SMALLEST_STACK_BYTES &&
		    stack.end > descriptor && stack.end - descriptor <= slack)
			return stack;
	}
	return (struct range){ 0 };
}
