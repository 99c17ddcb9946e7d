/* In the pages of a module that is built for branch target identification, an indirect branch may land only on certain
 * instructions. A change of protection that left the flag out would take that defence from the program. */
#include <sys/auxv.h>
#include <sys/mman.h>

#include "preload/platform/image.h"

/* The note is aligned to 8 bytes, and so is each property in it. */
static bool is_marked(const uint32_t *note, size_t words)
{
	enum { HEADER_WORDS = 4 };
	for (size_t i = HEADER_WORDS; i + 2 < words; i += 2 + ((size_t)note[i + 1] + 7) / 8 * 2)
		if (note[i] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
			return note[i + 2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI;
	return false;
}

int machine_code_protection(const struct image *image)
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_BTI) || !libc_guards_branches())
		return 0;
	FOR_EACH_SEGMENT (segment, &image->elf)
		if (segment->p_type == PT_GNU_PROPERTY &&
		    is_marked((const uint32_t *)(image->map->l_addr + segment->p_vaddr),
			      segment->p_memsz / sizeof(uint32_t)))
			return PROT_BTI;
	return 0;
}
