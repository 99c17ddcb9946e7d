#include "preload/runtimes/python_layout.h"

#include <string.h>

#include "preload/platform/system.h"

enum { WORD = sizeof(uint64_t), OBJECT_HEAD_BYTES = 16, STRING_BYTES = 64 };
enum { FIRST_PUBLISHING_MINOR = 13, LAST_TESTED_MINOR = 14 };

/* The published table is a cookie, the version, a flag for free threading, and then a section for each structure: its
 * size, and offsets of fields. Versions add sections, and fields at their ends, so a section is found by its shape. */
enum { TABLE_VERSION = 1, TABLE_FREE_THREADED = 2, TABLE_FIRST_SECTION = 3, TABLE_SEARCHED_WORDS = 256 };

struct thread_section {
	uint64_t bytes, previous, next, interpreter, frame;
};

struct frame_section {
	uint64_t bytes, previous, code, position, locals, owner;
};

struct code_section {
	uint64_t bytes, file, name, qualified_name, line_table, first_line;
};

/* PyMemberDef. */
struct member {
	const char *name;
	int type;
	size_t offset;
	int flags;
	const char *documentation;
};

static const struct python_layout fixed_layouts[] = {
	{ PYTHON_3_10, .thread_top = 24, .frame_code = 32, .frame_previous = 24, .frame_position = 96, .code_file = 104,
	  .code_name = 112, .code_bytecode = 176, .code_line_table = 120, .code_first_line = 40, .ascii_text = 48,
	  .compact_text = 72 },
	{ PYTHON_3_11, .thread_top = 56, .frame_code = 32, .frame_previous = 48, .frame_position = 56, .code_file = 112,
	  .code_name = 128, .code_bytecode = 184, .code_line_table = 136, .code_first_line = 72, .ascii_text = 48,
	  .compact_text = 72 },
	{ PYTHON_3_12, .thread_top = 56, .frame_code = 0, .frame_previous = 8, .frame_position = 56, .frame_owner = 70,
	  .code_file = 112, .code_name = 128, .code_bytecode = 192, .code_line_table = 136, .code_first_line = 68,
	  .ascii_text = 40, .compact_text = 56 },
};

static size_t basic_size(const struct image *image, const char *type_name)
{
	const char *type = runtime_symbol(image, type_name);
	return type ? FIELD(size_t, type, TYPE_BASIC_SIZE) : 0;
}

/* Where a type says that it keeps an attribute, or 0. */
static size_t member_offset(const char *type, const char *name)
{
	for (const struct member *member = FIELD(struct member *, type, TYPE_MEMBERS); member && member->name; member++)
		if (strcmp(member->name, name) == 0)
			return member->offset;
	return 0;
}

static bool is_pointer_within(uint64_t offset, uint64_t bytes)
{
	return offset % WORD == 0 && offset < bytes && bytes <= UINT16_MAX;
}

static bool is_thread_section(const struct thread_section *thread)
{
	return thread->previous == 0 && thread->next == WORD && thread->interpreter == 2 * WORD &&
	       thread->frame > thread->interpreter && is_pointer_within(thread->frame, thread->bytes);
}

static bool is_frame_section(const struct frame_section *frame)
{
	return frame->bytes == frame->locals + WORD && is_pointer_within(frame->previous, frame->locals) &&
	       is_pointer_within(frame->code, frame->locals) && is_pointer_within(frame->position, frame->locals) &&
	       frame->previous != frame->code && frame->code != frame->position && frame->position != frame->previous &&
	       frame->owner < frame->locals;
}

static bool is_code_section(const struct code_section *code, const char *code_type)
{
	return code->bytes == FIELD(size_t, code_type, TYPE_BASIC_SIZE) + WORD && code->bytes <= UINT16_MAX &&
	       code->file && code->file == member_offset(code_type, "co_filename") && code->qualified_name &&
	       code->qualified_name == member_offset(code_type, "co_qualname") && code->line_table &&
	       code->line_table == member_offset(code_type, "co_linetable") && code->first_line &&
	       code->first_line == member_offset(code_type, "co_firstlineno");
}

static bool read_published(const struct image *image, unsigned long version, struct python_layout *layout)
{
	const ElfW(Sym) *symbol = image_find_symbol(image, "_PyRuntime");
	const uint64_t *table = runtime_symbol(image, "_PyRuntime");
	const char *code_type = runtime_symbol(image, "PyCode_Type");
	if (!table || symbol->st_size < (size_t)2 * TABLE_SEARCHED_WORDS * WORD ||
	    memcmp(table, "xdebugpy", WORD) != 0 || table[TABLE_VERSION] != version || table[TABLE_FREE_THREADED] ||
	    basic_size(image, "PyUnicode_Type") != STRING_BYTES)
		return false;
	const struct thread_section *thread = NULL;
	const struct frame_section *frame = NULL;
	const struct code_section *code = NULL;
	for (size_t i = TABLE_FIRST_SECTION; i < TABLE_SEARCHED_WORDS && !code; i++) {
		const void *section = &table[i];
		if (!thread)
			thread = is_thread_section(section) ? section : NULL;
		else if (!frame)
			frame = is_frame_section(section) ? section : NULL;
		else if (is_code_section(section, code_type))
			code = section;
	}
	if (!code)
		return false;
	*layout = (struct python_layout){ PYTHON_PUBLISHED,
					  .thread_top = thread->frame,
					  .frame_code = frame->code,
					  .frame_previous = frame->previous,
					  .frame_position = frame->position,
					  .frame_owner = frame->owner,
					  .code_file = code->file,
					  .code_name = code->qualified_name,
					  .code_bytecode = code->bytes - WORD,
					  .code_line_table = code->line_table,
					  .code_first_line = code->first_line,
					  .ascii_text = 40,
					  .compact_text = 56 };
	return true;
}

static bool find_offsets(const struct image *image, struct python_layout *layout)
{
	const unsigned long *stated = runtime_symbol(image, "Py_Version");
	/* Py_Version came with 3.11, and Py_NewRef with 3.10. */
	unsigned long version = stated ? *stated : runtime_symbol(image, "Py_NewRef") ? 0x030a00f0 : 0;
	unsigned minor = version >> 16 & 0xff;
	bool is_final_release = (version & 0xf0) == 0xf0;
	size_t code_bytes = basic_size(image, "PyCode_Type");
	if (version >> 24 != 3 || minor < 10 || !code_bytes ||
	    basic_size(image, "PyBaseObject_Type") != OBJECT_HEAD_BYTES)
		return false;
	if (minor < FIRST_PUBLISHING_MINOR) {
		*layout = fixed_layouts[minor - 10];
		return is_final_release && code_bytes == layout->code_bytecode;
	}
	if (!read_published(image, version, layout))
		return false;
	if (minor > LAST_TESTED_MINOR || !is_final_release)
		layout->scheme = PYTHON_UNTESTED;
	return true;
}

bool python_layout_find(const struct image *image, struct python_layout *layout)
{
	if (!find_offsets(image, layout))
		return false;
	layout->string_type = runtime_symbol(image, "PyUnicode_Type");
	return true;
}

bool python_is_readable(const char *start, size_t bytes)
{
	static _Atomic uintptr_t known_pages[4096]; /* Each is a number plus 1. */
	uintptr_t last = ((uintptr_t)start + bytes - 1) / MACHINE_MIN_PAGE_BYTES;
	for (uintptr_t page = (uintptr_t)start / MACHINE_MIN_PAGE_BYTES; page <= last; page++) {
		_Atomic uintptr_t *known = &known_pages[runtime_hash(0, page) % ARRAY_LENGTH(known_pages)];
		if (atomic_load_explicit(known, memory_order_relaxed) == page + 1)
			continue;
		if (system_probe(page * MACHINE_MIN_PAGE_BYTES) != SYSTEM_READABLE)
			return false;
		atomic_store_explicit(known, page + 1, memory_order_relaxed);
	}
	return (uintptr_t)start + bytes > (uintptr_t)start;
}
