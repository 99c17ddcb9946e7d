#include "common/symbols/debug_unit.h"

#include "common/symbols/wide_strings.h"

struct debug_file *debug_file_create(const struct elf_file *elf, bool split, bool *damaged)
{
	struct debug_file *file = must_calloc(1, sizeof *file);
	file->split = split;
	file->damaged = damaged;
	for (int i = 0; i < DEBUG_SECTION_COUNT; i++) {
		file->sections[i] = elf_file_section(elf, debug_section_name(i, split));
		*damaged |= file->sections[i].damaged;
	}
	return file;
}

static uint64_t walked_bytes(const struct debug_file *file)
{
	return file->unit_ends.count ? file->unit_ends.items[file->unit_ends.count - 1] : 0;
}

bool debug_file_walk(struct debug_file *file)
{
	struct section *info = &file->sections[DEBUG_INFO];
	struct cursor body;
	unsigned offset_bytes;
	if (walked_bytes(file) == info->size)
		return false;
	if (!section_unit(info, walked_bytes(file), &body, &offset_bytes) || !cursor_left(&body)) {
		*file->damaged = true;
		return false;
	}
	*ARRAY_APPEND(&file->unit_ends) = body.end - info->bytes;
	return true;
}

bool debug_unit_fail(struct debug_unit *unit)
{
	*unit->file->damaged = true;
	return false;
}

/* Whether a libdwarf call succeeded. */
static bool debug_unit_check(struct debug_unit *unit, int result)
{
	return result == DW_DLV_ERROR ? debug_unit_fail(unit) : result == DW_DLV_OK;
}

/* Leaves the cursor at the root entry. */
static bool read_header(struct debug_unit *unit, struct cursor *body, uint64_t *abbreviations_offset)
{
	uint64_t version, type = DW_UT_compile, address_bytes;
	if (!cursor_number(body, 2, &version) || version < 2 || version > 5 ||
	    (version == 5 && !(cursor_number(body, 1, &type) && cursor_number(body, 1, &address_bytes))) ||
	    !cursor_number(body, unit->offset_bytes, abbreviations_offset) ||
	    (version < 5 && !cursor_number(body, 1, &address_bytes)))
		return debug_unit_fail(unit);
	unit->version = version;
	if (type == DW_UT_skeleton || type == DW_UT_split_compile)
		return cursor_number(body, 8, &unit->split_id) || debug_unit_fail(unit);
	return type != DW_UT_type && type != DW_UT_split_type;
}

static struct section *choose_abbreviations(struct debug_unit *unit, uint64_t offset)
{
	struct section *sections = unit->file->sections;
	/* With fewer strings, no index needs three bytes. */
	if (unit->version == 5 && sections[DEBUG_STR_OFFSETS].size / unit->offset_bytes > UINT16_MAX)
		unit->rewritten_abbreviations = wide_strings_rewrite(&sections[DEBUG_ABBREV], offset);
	return unit->rewritten_abbreviations.bytes ? &unit->rewritten_abbreviations : &sections[DEBUG_ABBREV];
}

bool debug_unit_init(struct debug_unit *unit, struct debug_file *file, uint64_t offset)
{
	*unit = (struct debug_unit){ .file = file, .linked_file = file, .offset = offset };
	struct cursor body;
	if (!section_unit(&file->sections[DEBUG_INFO], offset, &body, &unit->offset_bytes))
		return debug_unit_fail(unit);
	uint64_t abbreviations_offset;
	if (!read_header(unit, &body, &abbreviations_offset))
		return false;
	struct cursor whole = { file->sections[DEBUG_INFO].bytes + offset, body.end };
	unit->view = libdwarf_view_open(file->sections, whole, choose_abbreviations(unit, abbreviations_offset),
					file->split, &unit->debug);
	if (!unit->view || !(unit->root = entry_at(unit, body.pos - whole.pos))) {
		debug_unit_deinit(unit);
		return debug_unit_fail(unit);
	}
	if (unit->version < 5)
		entry_number(unit, unit->root, DW_AT_GNU_dwo_id, &unit->split_id);
	if (file->split)
		return true;
	entry_number(unit, unit->root, unit->version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base, &unit->addr_base);
	entry_number(unit, unit->root, DW_AT_rnglists_base, &unit->ranges_base);
	entry_number(unit, unit->root, DW_AT_low_pc, &unit->base_address);
	return true;
}

void debug_unit_deinit(struct debug_unit *unit)
{
	cleanup_entry(&unit->root);
	if (unit->view)
		libdwarf_view_close(unit->view);
	free(unit->rewritten_abbreviations.bytes);
}

struct debug_unit *debug_file_unit(struct debug_file *file, uint64_t offset)
{
	uint32_t id = pair_map_get(&file->open_unit_ids, offset, 0);
	if (id)
		return file->open_units.items[id - 1];
	AUTO_FREE struct debug_unit *unit = must_calloc(1, sizeof *unit);
	struct debug_unit *opened = debug_unit_init(unit, file, offset) ? TAKE(unit) : NULL;
	*ARRAY_APPEND(&file->open_units) = opened;
	pair_map_set(&file->open_unit_ids, offset, 0, file->open_units.count);
	return opened;
}

static struct debug_unit *unit_holding(struct debug_file *file, uint64_t offset)
{
	while (walked_bytes(file) <= offset) {
		if (!debug_file_walk(file)) {
			*file->damaged = true;
			return NULL;
		}
	}
	size_t low = ARRAY_PARTITION_POINT(&file->unit_ends, *item <= offset);
	return debug_file_unit(file, low ? file->unit_ends.items[low - 1] : 0);
}

Dwarf_Die entry_at(struct debug_unit *unit, uint64_t offset)
{
	Dwarf_Die entry;
	return debug_unit_check(unit, dwarf_offdie_b(unit->debug, offset, true, &entry, &unit->error)) ? entry : NULL;
}

Dwarf_Die entry_first_child(struct debug_unit *unit, Dwarf_Die entry)
{
	Dwarf_Die child;
	return debug_unit_check(unit, dwarf_child(entry, &child, &unit->error)) ? child : NULL;
}

Dwarf_Die entry_next_sibling(struct debug_unit *unit, Dwarf_Die entry)
{
	Dwarf_Die next;
	bool found = debug_unit_check(unit, dwarf_siblingof_b(unit->debug, entry, true, &next, &unit->error));
	dwarf_dealloc_die(entry);
	return found ? next : NULL;
}

Dwarf_Half entry_tag(struct debug_unit *unit, Dwarf_Die entry)
{
	Dwarf_Half tag;
	return debug_unit_check(unit, dwarf_tag(entry, &tag, &unit->error)) ? tag : 0;
}

uint64_t entry_offset(struct debug_unit *unit, Dwarf_Die entry)
{
	Dwarf_Off offset;
	return debug_unit_check(unit, dwarf_dieoffset(entry, &offset, &unit->error)) ? offset : 0;
}

struct attribute {
	Dwarf_Attribute handle;
	Dwarf_Half form; /* 0 if the attribute is absent. */
};

static void attribute_release(struct attribute *attribute)
{
	if (attribute->handle)
		dwarf_dealloc_attribute(attribute->handle);
}

static struct attribute attribute_of(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name)
{
	struct attribute attribute = { 0 };
	if (debug_unit_check(unit, dwarf_attr(entry, name, &attribute.handle, &unit->error)))
		debug_unit_check(unit, dwarf_whatform(attribute.handle, &attribute.form, &unit->error));
	return attribute;
}

Dwarf_Die entry_follow(struct debug_unit **unit, Dwarf_Die entry, Dwarf_Half name)
{
	struct debug_unit *from = *unit;
	AUTO(attribute_release) struct attribute link = attribute_of(from, entry, name);
	Dwarf_Off offset;
	if (!link.form || link.form == DW_FORM_ref_sig8 ||
	    !debug_unit_check(from, dwarf_global_formref(link.handle, &offset, &from->error)))
		return NULL;
	if (link.form != DW_FORM_ref_addr && link.form != DW_FORM_GNU_ref_alt)
		return entry_at(from, offset);
	struct debug_file *file = link.form == DW_FORM_ref_addr ? from->file : from->file->shared;
	struct debug_unit *to = file ? unit_holding(file, offset) : NULL;
	if (!to)
		return NULL;
	*unit = to;
	return entry_at(to, offset - to->offset);
}

static const char *entry_wide_string(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name)
{
	/* A split unit's offsets follow the header of their section. */
	uint64_t low, high, offset, base = (uint64_t)2 * unit->offset_bytes;
	if (!entry_number(unit, entry, wide_string_low_name(name), &low) ||
	    !entry_number(unit, entry, wide_string_high_name(name), &high))
		return NULL;
	entry_number(unit, unit->root, DW_AT_str_offsets_base, &base);
	struct section *sections = unit->file->sections;
	struct cursor table =
		section_from(&sections[DEBUG_STR_OFFSETS], base + (high << 16 | low) * unit->offset_bytes);
	const char *text = cursor_number(&table, unit->offset_bytes, &offset)
				   ? section_string(&sections[DEBUG_STR], offset)
				   : NULL;
	if (!text)
		debug_unit_fail(unit);
	return text;
}

const char *entry_string(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name)
{
	AUTO(attribute_release) struct attribute string = attribute_of(unit, entry, name);
	if (!string.form && unit->rewritten_abbreviations.bytes)
		return entry_wide_string(unit, entry, name);
	if (string.form == DW_FORM_GNU_strp_alt) {
		Dwarf_Off offset;
		struct debug_file *shared = unit->file->shared;
		if (!shared || !debug_unit_check(unit, dwarf_global_formref(string.handle, &offset, &unit->error)))
			return NULL;
		return section_string(&shared->sections[DEBUG_STR], offset);
	}
	char *text;
	return string.form && debug_unit_check(unit, dwarf_formstring(string.handle, &text, &unit->error)) ? text
													   : NULL;
}

bool entry_flag(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name)
{
	AUTO(attribute_release) struct attribute flag = attribute_of(unit, entry, name);
	Dwarf_Bool value = false;
	return flag.form && debug_unit_check(unit, dwarf_formflag(flag.handle, &value, &unit->error)) && value;
}

bool debug_unit_address(struct debug_unit *unit, uint64_t index, uint64_t *address)
{
	struct cursor table = section_from(&unit->linked_file->sections[DEBUG_ADDR], unit->addr_base + 8 * index);
	return cursor_number(&table, 8, address) || debug_unit_fail(unit);
}

enum number_form entry_number(struct debug_unit *unit, Dwarf_Die entry, Dwarf_Half name, uint64_t *value)
{
	AUTO(attribute_release) struct attribute number = attribute_of(unit, entry, name);
	Dwarf_Unsigned read;
	enum number_form form = NUMBER_PLAIN;
	int result;
	switch (number.form) {
	case 0:
		return NUMBER_ABSENT;
	case DW_FORM_addrx:
	case DW_FORM_addrx1:
	case DW_FORM_addrx2:
	case DW_FORM_addrx3:
	case DW_FORM_addrx4:
	case DW_FORM_GNU_addr_index:
		result = dwarf_get_debug_addr_index(number.handle, &read, &unit->error);
		return debug_unit_check(unit, result) && debug_unit_address(unit, read, value) ? NUMBER_ADDRESS
											       : NUMBER_ABSENT;
	case DW_FORM_addr:
		form = NUMBER_ADDRESS;
		result = dwarf_formaddr(number.handle, &read, &unit->error);
		break;
	case DW_FORM_sec_offset:
		result = dwarf_global_formref(number.handle, &read, &unit->error);
		break;
	case DW_FORM_implicit_const:
	case DW_FORM_sdata:
		result = dwarf_formsdata(number.handle, (Dwarf_Signed *)&read, &unit->error);
		break;
	default:
		form = number.form == DW_FORM_rnglistx ? NUMBER_LIST_INDEX : NUMBER_PLAIN;
		result = dwarf_formudata(number.handle, &read, &unit->error);
	}
	if (!debug_unit_check(unit, result))
		return NUMBER_ABSENT;
	*value = read;
	return form;
}
