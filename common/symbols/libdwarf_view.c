#include "common/symbols/libdwarf_view.h"

#include <elf.h>
#include <stdlib.h>

#include "common/base/macros.h"
#include "common/base/memory.h"

#ifdef DW_LIBDWARF_VERSION
typedef Dwarf_Obj_Access_Interface_a object_interface;
typedef Dwarf_Obj_Access_Section_a section_description;
typedef Dwarf_Small byte_order;
#else
typedef Dwarf_Obj_Access_Interface object_interface;
typedef Dwarf_Obj_Access_Section section_description;
typedef Dwarf_Endianness byte_order;
#endif

#if defined(DW_LIBDWARF_VERSION) && (DW_LIBDWARF_VERSION_MAJOR > 0 || DW_LIBDWARF_VERSION_MINOR >= 8)
typedef Dwarf_Unsigned section_number;
#else
typedef Dwarf_Half section_number;
#endif

struct libdwarf_view {
	object_interface interface;
	Dwarf_Debug debug;
	struct section *sections, unit, *abbreviations;
	bool split;
};

const char *debug_section_name(enum debug_section section, bool split)
{
#define NAMES(name) \
	{ \
		".debug_" name, ".debug_" name ".dwo" \
	}
	static const char *const names[DEBUG_SECTION_COUNT][2] = {
		[DEBUG_INFO] = NAMES("info"),     [DEBUG_ABBREV] = NAMES("abbrev"),
		[DEBUG_STR] = NAMES("str"),       [DEBUG_STR_OFFSETS] = NAMES("str_offsets"),
		[DEBUG_LINE] = NAMES("line"),     [DEBUG_LINE_STR] = NAMES("line_str"),
		[DEBUG_ADDR] = NAMES("addr"),     [DEBUG_ARANGES] = NAMES("aranges"),
		[DEBUG_RANGES] = NAMES("ranges"), [DEBUG_RNGLISTS] = NAMES("rnglists"),
	};
	return names[section][split];
}

/* As in ELF, section 0 is empty. */
static struct section *numbered_section(struct libdwarf_view *view, section_number number)
{
	if (number - 1 == DEBUG_ABBREV)
		return view->abbreviations;
	return number - 1 == DEBUG_INFO ? &view->unit : &view->sections[number - 1];
}

static int describe_section(void *object, section_number number, section_description *out, UNUSED int *error)
{
	struct libdwarf_view *view = object;
	size_t size = number ? numbered_section(view, number)->size : 0;
	const char *name = size ? debug_section_name(number - 1, view->split) : "";
#ifdef DW_LIBDWARF_VERSION
	*out = (section_description){ .as_name = name, .as_type = SHT_PROGBITS, .as_size = size };
#else
	*out = (section_description){ .name = name, .type = SHT_PROGBITS, .size = size };
#endif
	return DW_DLV_OK;
}

static int load_section(void *object, section_number number, Dwarf_Small **bytes, int *error)
{
	if (!number)
		return DW_DLV_NO_ENTRY;
	struct section *section = numbered_section(object, number);
	if (!section_load(section, section->size)) {
		*error = DW_DLE_ZLIB_DATA_ERROR;
		return DW_DLV_ERROR;
	}
	*bytes = section->bytes;
	return DW_DLV_OK;
}

static byte_order get_byte_order(UNUSED void *object)
{
#ifdef DW_LIBDWARF_VERSION
	return DW_END_little;
#else
	return DW_OBJECT_LSB;
#endif
}

static Dwarf_Small get_word_bytes(UNUSED void *object)
{
	return sizeof(uint64_t);
}

static Dwarf_Unsigned get_section_count(UNUSED void *object)
{
	return DEBUG_SECTIONS_IN_VIEW + 1;
}

#ifdef DW_LIBDWARF_VERSION
static Dwarf_Unsigned get_file_bytes(void *object)
{
	Dwarf_Unsigned total = sizeof(Elf64_Ehdr);
	for (section_number number = 1; number <= DEBUG_SECTIONS_IN_VIEW; number++)
		total += numbered_section(object, number)->size;
	return total;
}

static const Dwarf_Obj_Access_Methods_a methods = {
	.om_get_section_info = describe_section,
	.om_get_byte_order = get_byte_order,
	.om_get_length_size = get_word_bytes,
	.om_get_pointer_size = get_word_bytes,
	.om_get_filesize = get_file_bytes,
	.om_get_section_count = get_section_count,
	.om_load_section = load_section,
};
#else
static const Dwarf_Obj_Access_Methods methods = {
	.get_section_info = describe_section,
	.get_byte_order = get_byte_order,
	.get_length_size = get_word_bytes,
	.get_pointer_size = get_word_bytes,
	.get_section_count = get_section_count,
	.load_section = load_section,
};
#endif

struct libdwarf_view *libdwarf_view_open(struct section sections[DEBUG_SECTION_COUNT], struct cursor unit,
					 struct section *abbreviations, bool split, Dwarf_Debug *debug)
{
	/* Otherwise libdwarf enters each of its allocations in a search tree. */
	dwarf_set_de_alloc_flag(0);
	struct libdwarf_view *view = must_calloc(1, sizeof *view);
	*view = (struct libdwarf_view){ { view, &methods }, NULL, sections, section_plain(unit), abbreviations, split };
	Dwarf_Error error;
	if (dwarf_object_init_b(&view->interface, NULL, NULL, split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE,
				&view->debug, &error) != DW_DLV_OK) {
		free(view);
		return NULL;
	}
	*debug = view->debug;
	return view;
}

void libdwarf_view_close(struct libdwarf_view *view)
{
#ifdef DW_LIBDWARF_VERSION
	dwarf_object_finish(view->debug);
#else
	Dwarf_Error error;
	dwarf_object_finish(view->debug, &error);
#endif
	free(view);
}
