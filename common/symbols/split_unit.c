#include "common/symbols/split_unit.h"

struct pairing {
	struct debug_unit *skeleton, *split;
};

static void inherit_addresses(struct debug_unit *split, struct debug_unit *skeleton)
{
	enum { RNGLISTS_HEADER_32_BYTES = 12, RNGLISTS_HEADER_64_BYTES = 20 };
	split->linked_file = skeleton->file;
	split->base_address = skeleton->base_address;
	split->addr_base = skeleton->addr_base;
	if (split->version < 5)
		entry_number(skeleton, skeleton->root, DW_AT_GNU_ranges_base, &split->ranges_base);
	else
		split->ranges_base = split->offset_bytes == 4 ? RNGLISTS_HEADER_32_BYTES : RNGLISTS_HEADER_64_BYTES;
}

static bool take_dwo(struct elf_file *elf, void *context)
{
	struct pairing *pairing = context;
	struct debug_file *file = debug_file_create(elf, true, pairing->skeleton->file->damaged);
	for (uint64_t offset = 0; debug_file_walk(file); offset = file->unit_ends.items[file->unit_ends.count - 1]) {
		struct debug_unit *unit = debug_file_unit(file, offset);
		if (unit && unit->split_id == pairing->skeleton->split_id) {
			pairing->split = unit;
			return true;
		}
	}
	return false;
}

struct package_request {
	struct split_units *units;
	bool *damaged;
};

static bool take_package(struct elf_file *elf, void *context)
{
	struct package_request *request = context;
	if (!elf_file_has_section(elf, ".debug_cu_index"))
		return false;
	request->units->package = debug_file_create(elf, true, request->damaged);
	request->units->package_index = elf_file_section(elf, ".debug_cu_index");
	return true;
}

/* One unit's row in the tables of a package's index. Each has a 32-bit cell for each section. */
struct package_row {
	struct cursor section_ids, offsets, sizes;
};

static struct cursor cells_at(struct section *index, uint64_t offset, uint64_t count)
{
	struct cursor rest = section_from(index, offset);
	return cursor_over(rest.pos, MIN(cursor_left(&rest), 4 * count));
}

static bool find_row(struct section *index, uint64_t split_id, struct package_row *found)
{
	struct {
		uint32_t version, columns, rows, slots;
	} header;
	struct cursor ids = section_from(index, 0);
	if (!cursor_copy(&ids, sizeof header, &header))
		return false;
	uint64_t slots = header.slots, row_bytes = UINT64_C(4) * header.columns, id, row;
	for (uint64_t slot = 0; slot < slots && cursor_number(&ids, 8, &id); slot++) {
		if (id != split_id)
			continue;
		struct cursor cell = cells_at(index, sizeof header + 8 * slots + 4 * slot, 1);
		if (!cursor_number(&cell, 4, &row) || !row)
			return false;
		uint64_t table = sizeof header + 12 * slots;
		*found = (struct package_row){ cells_at(index, table, header.columns),
					       cells_at(index, table + row * row_bytes, header.columns),
					       cells_at(index, table + (header.rows + row) * row_bytes,
							header.columns) };
		return true;
	}
	return false;
}

/* Cuts the unit's own .dwo file back out of the package. */
static struct debug_unit *unit_in_package(struct split_units *units, const struct debug_unit *skeleton)
{
	static const struct {
		uint64_t section_id;
		enum debug_section section;
	} parts[] = { { DW_SECT_INFO, DEBUG_INFO },
		      { DW_SECT_ABBREV, DEBUG_ABBREV },
		      { DW_SECT_STR_OFFSETS, DEBUG_STR_OFFSETS },
		      { DW_SECT_RNGLISTS, DEBUG_RNGLISTS } };
	struct package_row row;
	if (!units->package || !find_row(&units->package_index, skeleton->split_id, &row))
		return NULL;
	struct debug_file *file = must_calloc(1, sizeof *file);
	*file = (struct debug_file){ .split = true, .damaged = units->package->damaged };
	file->sections[DEBUG_STR] = section_plain(section_from(&units->package->sections[DEBUG_STR], 0));
	for (uint64_t section_id, offset, size; cursor_number(&row.section_ids, 4, &section_id) &&
						cursor_number(&row.offsets, 4, &offset) &&
						cursor_number(&row.sizes, 4, &size);) {
		for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
			struct section *whole = &units->package->sections[parts[i].section];
			if (parts[i].section_id == section_id && size && section_load(whole, offset + size))
				file->sections[parts[i].section] =
					section_plain(cursor_over(whole->bytes + offset, size));
		}
	}
	return debug_file_unit(file, 0);
}

struct debug_unit *split_units_open(struct split_units *units, struct debug_unit *skeleton, struct error *missing)
{
	const char *name =
		entry_string(skeleton, skeleton->root, skeleton->version < 5 ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
	const char *folder = entry_string(skeleton, skeleton->root, DW_AT_comp_dir);
	if (!name)
		return NULL;
	if (!units->package_sought) {
		units->package_sought = true;
		AUTO_FREE char *package = must_format("%s.dwp", units->search->source->path);
		file_search_split(units->search, units->elf, ".", package, take_package,
				  &(struct package_request){ units, skeleton->file->damaged });
	}
	struct pairing pairing = { skeleton, unit_in_package(units, skeleton) };
	if (!pairing.split)
		file_search_split(units->search, units->elf, folder ? folder : ".", name, take_dwo, &pairing);
	if (pairing.split)
		inherit_addresses(pairing.split, skeleton);
	else
		error_set(missing, "%s is missing or from another build, so inlined frames are unknown", name);
	return pairing.split;
}
