#include "common/symbols/debug_ranges.h"

/* DWARF 4 and before. */
static bool add_address_pairs(struct debug_unit *unit, uint64_t offset, struct range_index *index, uint64_t value)
{
	struct cursor cur = section_from(&unit->linked_file->sections[DEBUG_RANGES], unit->ranges_base + offset);
	uint64_t base = unit->base_address, start, end;
	/* GCC may begin a list with an empty range at the unit's first byte, which looks like the end of the list. */
	bool may_end = !base;
	while (cursor_number(&cur, 8, &start) && cursor_number(&cur, 8, &end)) {
		if (!start && !end && may_end)
			return true;
		may_end |= start || end;
		if (start == UINT64_MAX)
			base = end;
		else
			range_index_add(index, base + start, base + end, value);
	}
	return false;
}

static bool read_address(struct debug_unit *unit, struct cursor *cur, bool indexed, uint64_t *address)
{
	uint64_t index;
	return indexed ? cursor_varint(cur, &index) && debug_unit_address(unit, index, address)
		       : cursor_number(cur, 8, address);
}

/* DWARF 5. */
static bool add_range_list(struct debug_unit *unit, uint64_t offset, struct range_index *index, uint64_t value)
{
	struct cursor cur = section_from(&unit->file->sections[DEBUG_RNGLISTS], offset);
	uint64_t base = unit->base_address, code, start, end;
	bool base_dropped = false;
	while (cursor_number(&cur, 1, &code)) {
		bool indexed = code < DW_RLE_offset_pair;
		switch (code) {
		case DW_RLE_end_of_list:
			return true;
		case DW_RLE_base_addressx:
		case DW_RLE_base_address:
			if (!read_address(unit, &cur, indexed, &base))
				return false;
			base_dropped = !base || base == UINT64_MAX;
			break;
		case DW_RLE_offset_pair:
			if (!cursor_varint(&cur, &start) || !cursor_varint(&cur, &end))
				return false;
			if (!base_dropped)
				range_index_add(index, base + start, base + end, value);
			break;
		case DW_RLE_startx_endx:
		case DW_RLE_start_end:
			if (!read_address(unit, &cur, indexed, &start) || !read_address(unit, &cur, indexed, &end))
				return false;
			range_index_add(index, start, end, value);
			break;
		case DW_RLE_startx_length:
		case DW_RLE_start_length:
			if (!read_address(unit, &cur, indexed, &start) || !cursor_varint(&cur, &end))
				return false;
			range_index_add(index, start, start + end, value);
			break;
		default:
			return false;
		}
	}
	return false;
}

static bool add_indexed_list(struct debug_unit *unit, uint64_t list, struct range_index *index, uint64_t value)
{
	struct cursor table =
		section_from(&unit->file->sections[DEBUG_RNGLISTS], unit->ranges_base + list * unit->offset_bytes);
	uint64_t offset;
	return cursor_number(&table, unit->offset_bytes, &offset) &&
	       add_range_list(unit, unit->ranges_base + offset, index, value);
}

bool entry_add_ranges(struct debug_unit *unit, Dwarf_Die entry, struct range_index *index, uint64_t value)
{
	size_t before = index->ranges.count;
	uint64_t start, end, list;
	enum number_form form = entry_number(unit, entry, DW_AT_high_pc, &end);
	if (form && entry_number(unit, entry, DW_AT_low_pc, &start)) {
		range_index_add(index, start, form == NUMBER_ADDRESS ? end : start + end, value);
	} else if ((form = entry_number(unit, entry, DW_AT_ranges, &list))) {
		bool whole = form == NUMBER_LIST_INDEX ? add_indexed_list(unit, list, index, value)
			     : unit->version >= 5      ? add_range_list(unit, list, index, value)
						       : add_address_pairs(unit, list, index, value);
		if (!whole)
			debug_unit_fail(unit);
	}
	return index->ranges.count > before;
}

void debug_file_add_listed_units(struct debug_file *file, struct range_index *index, struct pair_map *listed)
{
	enum { PAIR_BYTES = 16 };
	struct section *section = &file->sections[DEBUG_ARANGES];
	section_load(section, section->size);
	struct cursor set;
	unsigned offset_bytes;
	for (uint64_t offset = 0; section_unit(section, offset, &set, &offset_bytes);
	     offset = set.end - section->bytes) {
		uint64_t version, unit, address_bytes, start, length;
		const uint8_t *padding;
		if (!cursor_number(&set, 2, &version) || version != 2 || !cursor_number(&set, offset_bytes, &unit) ||
		    !cursor_number(&set, 2, &address_bytes) || address_bytes != 8 ||
		    !cursor_take(&set, cursor_left(&set) % PAIR_BYTES, &padding))
			return;
		pair_map_set(listed, unit, 0, 1);
		while (cursor_number(&set, 8, &start) && cursor_number(&set, 8, &length))
			range_index_add(index, start, start + length, unit);
	}
}
