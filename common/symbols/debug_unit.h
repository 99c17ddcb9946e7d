/* The DWARF units of a file, opened one at a time, and the attributes of their entries.
 * Whatever cannot be read counts as absent and marks the file as damaged. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/memory.h"
#include "common/base/pair_map.h"
#include "common/symbols/elf_file.h"
#include "common/symbols/libdwarf_view.h"

struct debug_file {
	struct section sections[DEBUG_SECTION_COUNT];
	bool split;                /* A .dwo file. */
	struct debug_file *shared; /* Made by dwz, or NULL. */
	bool *damaged;

	ARRAY(uint64_t) unit_ends; /* Of the first units, as far as they were walked. */
	ARRAY(struct debug_unit *) open_units;
	struct pair_map open_unit_ids; /* By offset. */
};

struct debug_unit {
	struct debug_file *file;
	uint64_t offset;
	unsigned version, offset_bytes;
	uint64_t split_id;                      /* Pairs a skeleton with its unit in a .dwo file. */
	struct section rewritten_abbreviations; /* Usually empty: see wide_strings.h. */
	struct libdwarf_view *view;
	Dwarf_Debug debug;
	Dwarf_Error error;
	Dwarf_Die root;

	/* For addresses. A split unit has these from its skeleton. */
	struct debug_file *linked_file;
	uint64_t base_address, addr_base, ranges_base;

	struct unit_code *code; /* Belongs to debug_info.c. */
};

/* Borrows the ELF file and the flag. */
struct debug_file *debug_file_create(const struct elf_file *elf, bool split, bool *damaged);

/* Walks one unit further, adding to `unit_ends`. Returns false at the end. */
bool debug_file_walk(struct debug_file *file);

/* The unit that starts at the offset, or NULL. It stays open. */
struct debug_unit *debug_file_unit(struct debug_file *file, uint64_t offset);

/* For a short look at a unit. Returns false for a type unit too. */
bool debug_unit_init(struct debug_unit *unit, struct debug_file *file, uint64_t offset);
void debug_unit_deinit(struct debug_unit *unit);

/* Marks the file as damaged and returns false. */
bool debug_unit_fail(struct debug_unit *unit);

static inline void cleanup_entry(Dwarf_Die *entry)
{
	if (*entry)
		dwarf_dealloc_die(*entry);
}

#define AUTO_ENTRY AUTO(cleanup_entry)

/* These return an entry for the caller to release, or NULL. Offsets count from the start of the unit. */
Dwarf_Die entry_at(struct debug_unit *unit, uint64_t offset);
Dwarf_Die entry_first_child(struct debug_unit *unit, Dwarf_Die entry);

/* Releases `entry`. */
Dwarf_Die entry_next_sibling(struct debug_unit *unit, Dwarf_Die entry);

/* Follows a reference, and moves `unit` to where it leads. */
Dwarf_Die entry_follow(struct debug_unit **unit, Dwarf_Die entry, Dwarf_Half name);

Dwarf_Half entry_tag(struct debug_unit *unit, Dwarf_Die entry);
uint64_t entry_offset(struct debug_unit *unit, Dwarf_Die entry);

/* Lives as long as the file; NULL if absent. */
const char *entry_string(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name);

bool entry_flag(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name);

enum number_form { NUMBER_ABSENT, NUMBER_PLAIN, NUMBER_ADDRESS, NUMBER_LIST_INDEX };

/* A constant, a section offset, an address or the index of a range list. */
enum number_form entry_number(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name, uint64_t *value);

/* An address from the unit's table in .debug_addr. */
bool debug_unit_address(struct debug_unit *unit, uint64_t index, uint64_t *address);
