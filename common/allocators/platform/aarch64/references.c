/* Finds references to a function: a branch, or an address that is made of a page and an offset. */
#include "common/allocators/platform/aarch64/encoding.h"

/* Position-independent code takes the address of another file's function from a slot. */
static bool slot_holds(const struct elf_file *file, uint64_t slot, uint64_t address)
{
	struct cursor bytes = module_bytes_from(file, slot, PF_R);
	uint64_t value;
	return cursor_copy(&bytes, sizeof value, &value) && value == address;
}

/* `pages` has what the latest adrp has put in each register. */
static bool refers_to(const struct elf_file *file, const struct word *word, const uint64_t *pages, uint64_t address)
{
	switch (word->form) {
	case FORM_ADRP:
		return false;
	case FORM_ADD:
		return pages[word->source] + word->target == address;
	case FORM_LOAD:
		return pages[word->source] && slot_holds(file, pages[word->source] + word->target, address);
	default:
		return word->target == address;
	}
}

bool code_refers_to(const struct elf_file *file, uint64_t address, const struct ranges *except)
{
	uint64_t at = module_segment_start(file, address), pages[ZERO_REGISTER + 1] = { 0 };
	struct cursor code = module_bytes_from(file, at, PF_X);
	for (uint32_t bits; cursor_copy(&code, sizeof bits, &bits); at += sizeof bits) {
		struct word word = word_decode(bits, at);
		if (refers_to(file, &word, pages, address) && !ranges_contain(except, at))
			return true;
		if (word.form == FORM_ADRP)
			pages[word.destination] = word.target;
	}
	return false;
}
