/* Debian 12's libdwarf skips four bytes for DW_FORM_strx3, which has three, and so loses its place. clang uses that
 * form from the 65,536th string of an object file on. So libdwarf is given abbreviations in which each such attribute
 * is two numbers under other names: its low two bytes, and then its high byte. */
#pragma once

#include "common/base/buffer.h"
#include "common/symbols/section.h"

/* No vendor uses these two ranges of names. The attributes with strings that we read differ in their low bytes. */
static inline uint16_t wide_string_low_name(uint64_t name)
{
	return 0x3c00 | (name & 0xff);
}

static inline uint16_t wide_string_high_name(uint64_t name)
{
	return 0x3d00 | (name & 0xff);
}

/* If the table of abbreviations at that offset has the form, this gives a section with a rewritten table at the same
 * offset. The caller frees its bytes, which are NULL otherwise. */
struct section wide_strings_rewrite(struct section *abbreviations, uint64_t offset);
