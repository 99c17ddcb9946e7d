/* Shows libdwarf one unit as if it were a whole file. Given the real file, libdwarf would decompress all of it and read
 * the header of every unit before the wanted one. This is also where the versions of libdwarf differ. */
#pragma once

#include <dwarf.h>
#include <libdwarf.h>

#include "common/symbols/section.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_LINE_STR,
	DEBUG_ADDR,
	DEBUG_SECTIONS_IN_VIEW,
	DEBUG_ARANGES = DEBUG_SECTIONS_IN_VIEW,
	DEBUG_LINE,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_SECTION_COUNT
};

const char *debug_section_name(enum debug_section section, bool split);

struct libdwarf_view;

/* Borrows the sections, and the unit's bytes and abbreviations, which stand in for theirs. Returns NULL if libdwarf
 * refuses. */
struct libdwarf_view *libdwarf_view_open(struct section sections[DEBUG_SECTION_COUNT], struct cursor unit,
					 struct section *abbreviations, bool split, Dwarf_Debug *debug);
void libdwarf_view_close(struct libdwarf_view *view);
