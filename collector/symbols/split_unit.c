#include "collector/symbols/split_unit.h"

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

struct debug_unit *split_unit_open(struct debug_unit *skeleton, struct file_search *search, const struct elf_file *elf,
				   struct error *missing)
{
	const char *name =
		entry_string(skeleton, skeleton->root, skeleton->version < 5 ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
	const char *folder = entry_string(skeleton, skeleton->root, DW_AT_comp_dir);
	if (!name)
		return NULL;
	struct pairing pairing = { .skeleton = skeleton };
	file_search_split(search, elf, folder ? folder : ".", name, take_dwo, &pairing);
	if (pairing.split)
		inherit_addresses(pairing.split, skeleton);
	else
		error_set(missing, "%s is missing or from another build, so inlined frames are unknown", name);
	return pairing.split;
}
