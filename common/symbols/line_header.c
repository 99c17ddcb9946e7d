#include "common/symbols/line_header.h"

/* Before version 5: names up to an empty one, numbered from 1. */
static bool read_old_list(struct cursor *cur, bool with_details, struct line_files *list)
{
	for (struct line_file file = { 0 }; cursor_string(cur, &file.name);) {
		if (!*file.name)
			return true;
		uint64_t time, size;
		if (with_details &&
		    !(cursor_varint(cur, &file.folder) && cursor_varint(cur, &time) && cursor_varint(cur, &size)))
			return false;
		*ARRAY_APPEND(list) = file;
	}
	return false;
}

struct field {
	uint64_t number;
	const char *text;
};

static bool read_field(const struct line_header *header, struct debug_file *file, struct cursor *cur, uint64_t form,
		       struct field *field)
{
	const uint8_t *skipped;
	switch (form) {
	case DW_FORM_string:
		return cursor_string(cur, &field->text);
	case DW_FORM_strp:
	case DW_FORM_line_strp:
		return cursor_number(cur, header->offset_bytes, &field->number) &&
		       (field->text = section_string(&file->sections[form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR],
						     field->number)) != NULL;
	case DW_FORM_udata:
		return cursor_varint(cur, &field->number);
	case DW_FORM_data1:
		return cursor_number(cur, 1, &field->number);
	case DW_FORM_data2:
		return cursor_number(cur, 2, &field->number);
	case DW_FORM_data4:
		return cursor_number(cur, 4, &field->number);
	case DW_FORM_data8:
		return cursor_number(cur, 8, &field->number);
	case DW_FORM_data16:
		return cursor_take(cur, 16, &skipped);
	case DW_FORM_block:
		return cursor_varint(cur, &field->number) && cursor_take(cur, field->number, &skipped);
	default:
		return false;
	}
}

/* Version 5: a description of the fields, then entries numbered from 0. */
static bool read_list(const struct line_header *header, struct debug_file *debug, struct cursor *cur,
		      struct line_files *list)
{
	uint64_t field_count, count, contents[UINT8_MAX], forms[UINT8_MAX];
	if (!cursor_number(cur, 1, &field_count))
		return false;
	for (size_t i = 0; i < field_count; i++)
		if (!cursor_varint(cur, &contents[i]) || !cursor_varint(cur, &forms[i]))
			return false;
	if (!cursor_varint(cur, &count) || count > cursor_left(cur))
		return false;
	while (count--) {
		struct line_file file = { 0 };
		for (size_t i = 0; i < field_count; i++) {
			struct field field = { 0 };
			if (!read_field(header, debug, cur, forms[i], &field))
				return false;
			if (contents[i] == DW_LNCT_path)
				file.name = field.text;
			else if (contents[i] == DW_LNCT_directory_index)
				file.folder = field.number;
		}
		*ARRAY_APPEND(list) = file;
	}
	return true;
}

static bool read_parameters(struct line_header *header, struct cursor *cur)
{
	const uint8_t *skipped;
	return cursor_copy(cur, 1, &header->address_step) && cursor_take(cur, header->version >= 4 ? 2 : 1, &skipped) &&
	       cursor_copy(cur, 1, &header->line_base) && cursor_copy(cur, 1, &header->line_range) &&
	       cursor_copy(cur, 1, &header->first_special) && header->line_range && header->first_special &&
	       cursor_take(cur, header->first_special - 1, &header->operand_counts);
}

bool line_header_read(struct line_header *header, struct debug_unit *unit, uint64_t offset)
{
	*header = (struct line_header){ 0 };
	struct cursor *program = &header->program;
	uint64_t version, length;
	const uint8_t *bytes;
	if (!section_unit(&unit->file->sections[DEBUG_LINE], offset, program, &header->offset_bytes) ||
	    !cursor_number(program, 2, &version) || version < 2 || version > 5 ||
	    !cursor_take(program, version == 5 ? 2 : 0, &bytes) ||
	    !cursor_number(program, header->offset_bytes, &length) || !cursor_take(program, length, &bytes))
		return false;
	header->version = version;
	struct cursor cur = cursor_over(bytes, length);
	if (!read_parameters(header, &cur))
		return false;
	if (version == 5)
		return read_list(header, unit->file, &cur, &header->folders) &&
		       read_list(header, unit->file, &cur, &header->files);
	*ARRAY_APPEND(&header->folders) = (struct line_file){ .name = entry_string(unit, unit->root, DW_AT_comp_dir) };
	*ARRAY_APPEND(&header->files) = (struct line_file){ 0 };
	return read_old_list(&cur, false, &header->folders) && read_old_list(&cur, true, &header->files);
}

static void prepend_folder(const struct line_header *header, uint64_t number, char **path)
{
	const char *folder = number < header->folders.count ? header->folders.items[number].name : NULL;
	if (**path == '/' || !folder || !*folder)
		return;
	AUTO_FREE char *relative = *path;
	*path = must_format("%s/%s", folder, relative);
}

const char *line_header_path(struct line_header *header, uint64_t file_number)
{
	if (file_number >= header->files.count)
		return NULL;
	struct line_file *file = &header->files.items[file_number];
	if (!file->path && file->name) {
		file->path = must_strdup(file->name);
		prepend_folder(header, file->folder, &file->path);
		/* Folder 0 is where the compiler ran. */
		if (file->folder)
			prepend_folder(header, 0, &file->path);
	}
	return file->path;
}
