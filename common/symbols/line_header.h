/* The header of a DWARF line program, versions 2 to 5: its parameters and its source files. */
#pragma once

#include "common/symbols/debug_unit.h"

struct line_file {
	const char *name;
	uint64_t folder;
	char *path; /* Made when first asked for. */
};

struct line_files {
	struct line_file *items;
	size_t count, capacity;
};

struct line_header {
	unsigned version, offset_bytes;
	uint8_t address_step, line_range, first_special;
	int8_t line_base;
	const uint8_t *operand_counts; /* Of the standard opcodes, from 1. */
	struct line_files folders, files;
	struct cursor program;
};

/* Reads the header at `offset` in .debug_line, borrowing from the unit's file. */
bool line_header_read(struct line_header *header, struct debug_unit *unit, uint64_t offset);

/* NULL for an unknown number. */
const char *line_header_path(struct line_header *header, uint64_t file_number);
