/* What each interpreter's file provides. All of it runs inside an allocator call of the interpreter's own thread, so
 * it may not allocate, wait, or run script code. */
#pragma once

#include "common/protocol/wire.h"
#include "preload/platform/image.h"

struct script_frame {
	/* The runtime's own names for a function and a place in it. */
	const void *code, *position;
	/* The depth, from the outside, of the native frame that runs it. */
	uint32_t host;
};

/* A native frame in the interpreter's loop, or in generated code. */
struct script_loop {
	const struct script_loop *outer; /* NULL for the outermost. */
	uintptr_t end;                   /* Its variables lie below this address. */
	uint64_t hash;                   /* Of its end and its depth, and of all that is known of the outer ones. */
	uint32_t depth;
	uint32_t address; /* The low half of the address at which it goes on. */
};

/* One reading of the calling thread's stack. */
struct script_reading {
	uintptr_t realloc_caller;              /* The return address, if the call is a realloc. */
	uint64_t clock;                        /* It moves when another thread has allocated. */
	const struct script_loop *loop;        /* The innermost. */
	const struct address_range *own_stack; /* The thread's. */
	struct known_frames *known;            /* What the previous reading has left. */

	/* Results. While `era` stays the same, a frame that stays on the stack keeps its meaning. */
	struct script_frame *frames; /* Innermost first, with room for WIRE_MAX_SCRIPT_FRAMES. */
	size_t count;
	size_t kept_count; /* Those lie on top of so many outer frames of the previous reading. */
	uint64_t era;
	bool needs_finish;
	/* Each is given once, if at all: an address in the interpreter's loop, and a block whose free must be seen. */
	uintptr_t address_in_loop, watched_block;
};

/* A frame's function and file, each ending in a NUL. */
struct script_text {
	size_t length;
	char bytes[WIRE_MAX_TEXT_BYTES];
};

/* How far a function's table of lines has been read. Some tables can only be read from their start, which for each line
 * of a long module would take quadratic time. */
struct line_bookmark {
	uint64_t function; /* Its identity, which later code at the same address does not share. */
	size_t position;   /* Of an entry, in the table. */
	uint64_t offset;   /* Of that entry's first instruction. */
	int64_t line;      /* Before that entry. */
};

/* One sender's. Empty when zeroed. */
struct line_bookmarks {
	struct line_bookmark items[16];
};

/* The functions that tell whether an interpreter's frames are safe to read. Any may be empty. */
struct runtime_landmarks {
	struct address_range loop;     /* If it is exported, and without the parts that the compiler has moved away. */
	struct address_range exit;     /* It runs the last scripts, frees their frames and ends the process. */
	struct address_range teardown; /* It frees them, and runs no script. */
};

struct runtime {
	enum wire_runtime language;
	const char *unknown_version_note;
	const char *caveat;                 /* A note that bind() may set, for a version that it accepts. */
	struct runtime_landmarks landmarks; /* bind() may set them. */
	/* A module that defines this function is the interpreter. */
	const char *telltale;
	/* Returns whether the version is known. */
	bool (*bind)(const struct image *image);
	/* Called only while this thread is in the interpreter's code. */
	void (*read)(struct script_reading *reading);
	/* Called once the frames have been sent, if the reading asks for it. */
	void (*finish)(void);
	/* A hash that differs for frames that would be described differently. */
	uint64_t (*identify)(const struct script_frame *frame);
	/* Adds the function and the file. Returns false if they are only stand-ins for now. */
	bool (*describe)(const struct script_reading *reading, const struct script_frame *frame,
			 struct line_bookmarks *bookmarks, struct script_text *text, uint32_t *line);
	/* Both NULL where there are no GC generations. A free is shown to the first before the second is asked. */
	void (*before_free)(const void *block);
	bool (*generation)(uint32_t *count);
};

extern struct runtime ruby_runtime, python_runtime;

/* The address of a symbol as the interpreter itself sees it, or NULL. */
void *runtime_symbol(const struct image *image, const char *name);

/* Empty if the interpreter does not export it. */
struct address_range runtime_function(const struct image *image, const char *name);

/* The loader may be moving the table through which the interpreter finds its thread-local variables. */
ALWAYS_INLINE bool runtime_is_loaders_realloc(const struct script_reading *reading, struct address_range loader)
{
	return address_range_holds(loader, reading->realloc_caller);
}

/* Adds a name, cut to a length at which two fit. */
void script_text_add(struct script_text *text, const char *name);

enum { SCRIPT_NAME_BYTES = WIRE_MAX_TEXT_BYTES / 2 };

#define FIELD(type, base, offset) (*(type const *)((const char *)(base) + (offset)))

ALWAYS_INLINE uint64_t runtime_hash(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)((hash ^ word) + 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}
