/* Reads musl's descriptor of a thread, to which pthread_self() points. The places of its fields depend on the processor
 * and the version, so they are recognised by their values. The preload library shares this code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	MUSL_DESCRIPTOR_WORDS = 20, /* As many as are looked at. The first points to the descriptor itself. */
	MUSL_DESCRIPTOR_MAX_BYTES = 240,
	/* The descriptors form a ring. This word is a link of it on every processor, forwards or backwards. */
	MUSL_DESCRIPTOR_LINK = 2,
};

/* The descriptor has the stack's end and size side by side, and lies a little above that end. False for the main
 * thread, and for one whose stack the program has put elsewhere. */
static inline bool musl_find_stack(const uint64_t words[MUSL_DESCRIPTOR_WORDS], uint64_t *start, uint64_t *end)
{
	enum { MAX_STORAGE_BYTES = 16 << 20, MIN_STACK_BYTES = 1024, MAX_STACK_BITS = 36, PAGE_BYTES = 4096 };
	uint64_t self = words[0];
	bool has_passed_mapping = false;
	for (size_t i = MUSL_DESCRIPTOR_LINK + 2; i + 1 < MUSL_DESCRIPTOR_WORDS; i++) {
		uint64_t address = words[i], bytes = words[i + 1];
		if (address > self || bytes < MIN_STACK_BYTES || bytes >> MAX_STACK_BITS || bytes >= address)
			continue;
		/* The start and size of the thread's whole mapping come first. */
		if (!has_passed_mapping && (address | bytes) % PAGE_BYTES == 0 && self - address < bytes) {
			has_passed_mapping = true;
		} else if (self - address < MAX_STORAGE_BYTES) {
			*start = address - bytes;
			*end = address;
			return true;
		}
	}
	return false;
}
