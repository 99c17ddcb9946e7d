/* Finds out where a CPython keeps what the library reads. Up to 3.12 that follows from its version. Later ones publish
 * their offsets, which are checked against one another and against the interpreter's own description of its types. */
#pragma once

#include "preload/runtimes/runtime.h"

/* How frames are chained, and how they show which call of the interpreter's loop runs them. */
enum python_scheme {
	PYTHON_3_10,      /* Frames are objects. Each has a call of the loop, with a CFrame on the C stack. */
	PYTHON_3_11,      /* The first frame of each call is marked, and has a CFrame. */
	PYTHON_3_12,      /* Each call puts a frame of its own on the C stack. A CFrame still leads to the innermost. */
	PYTHON_PUBLISHED, /* As 3.12, but the thread points to the innermost frame. */
	PYTHON_UNTESTED,  /* As that, in a version that came after this code. No pointer is followed unchecked. */
};

/* Offsets in bytes. */
struct python_layout {
	enum python_scheme scheme;
	uint16_t thread_top; /* The innermost frame, or in 3.11 and 3.12 the innermost CFrame. */
	uint16_t frame_code, frame_previous, frame_position, frame_owner;
	uint16_t code_file, code_name, code_bytecode, code_line_table, code_first_line;
	uint16_t ascii_text, compact_text;
	const void *string_type;
};

/* Alike in all versions, but for free-threaded and reference-tracing builds, which are refused. */
enum { OBJECT_TYPE = 8, OBJECT_ITEM_COUNT = 16, TYPE_BASIC_SIZE = 32, TYPE_DEALLOC = 48, TYPE_MEMBERS = 240 };
enum { BYTES_DATA = 32 };

/* Returns false if the frames of this interpreter cannot be read. */
bool python_layout_find(const struct image *image, struct python_layout *layout);

/* For an untested version, in which a field might not be the pointer that it was. Pages that have held the
 * interpreter's structures are remembered: a wrong pointer is most unlikely to lead to one that has since been
 * unmapped. */
bool python_is_readable(const char *start, size_t bytes);
