/* What the walker keeps for one sender, and how it learns the step from a return address. Only the walker's own files
 * look inside; others use walk.h. */
#pragma once

#include "common/protocol/wire.h"
#include "preload/platform/word_check.h"
#include "preload/unwind/module_table.h"
#include "preload/unwind/stack_reader.h"
#include "preload/unwind/step.h"

/* What all walks of a recording share. */
struct walk_tables {
	step_cache steps;
	_Atomic uint32_t unload_count;
	_Atomic bool has_generated_code;     /* The collector has been told that some code is in no module. */
	_Atomic bool has_false_signal_marks; /* As for any of the modules. */
	_Atomic bool has_links;              /* A step with a link has been learned. */
	struct module_table modules;
};

/* The `address` of an interrupted frame is its next instruction plus 1, so that every address less 1 is in its frame.
 */
struct walk_frame {
	uintptr_t sp, address;
	union {
		struct { /* Of a fresh frame. */
			uintptr_t fp;
			union step step;
		};
		struct {                               /* Of a known one. */
			uintptr_t needed_fp;           /* 0 if neither it nor its callers depend on the register. */
			struct word_check *last_check; /* Of those that vouch for its callers. */
		};
	};
};

enum { WALK_NO_FP = 1, WALK_FP_BIAS = 127 };

/* The register in a form that is never 0 or WALK_NO_FP. Only three values share one, and none of them is an address. */
ALWAYS_INLINE uintptr_t walk_needed_fp(uintptr_t fp)
{
	return MAX(fp + WALK_FP_BIAS, (uintptr_t)WALK_NO_FP + 1);
}

#define WALK_THROUGH_GO UINTPTR_MAX

struct walk {
	/* The result: the outer frames that stay, and how many of `fresh` go on top. */
	size_t kept_count, fresh_count;
	/* Why a walk has failed: it has met this module, which is not in the table or may not yet be guessed through.
	 * The first generated code is an unreadable obstacle without a module. */
	const struct link_map *obstacle;
	bool obstacle_is_unreadable;

	struct walk_tables *tables;
	size_t known_count;
	uintptr_t known_end;            /* The checks read nothing from here on. WALK_THROUGH_GO after such a stack. */
	bool ends_at_stray_fp;          /* The outermost known frame has no table, and no frame pointer either. */
	struct address_range go_module; /* The latest that called C. Go never unloads one. */
	struct readable_range checked_range; /* Where checks have last run beyond the reader's window. */
	struct stack_reader reader;
	struct libunwind_room *libunwind_room; /* NULL until it is needed. */
	struct cfi_frame cfi;
	uintptr_t registers[REGISTER_COUNT], caller_registers[REGISTER_COUNT];
	bool has_least_sp;                            /* The slow walk has just guessed: see step_after_guess(). */
	enum step_type slow_step;                     /* Its latest: STEP_SIGNAL, STEP_GUESS, or else STEP_COMPLEX. */
	struct walk_frame fresh[WIRE_MAX_FRAMES + 1]; /* Innermost first. */
	struct walk_frame known[WIRE_MAX_FRAMES + 1]; /* Outermost first, from 1. */
	/* From 1. They run from the inside out, so each reads only what a real step would have read. */
	struct word_check checks[3 * WIRE_MAX_FRAMES + 1];
};

/* Anything else in place of a return address ends a stack. It may be any of the program's data, such as a canary. */
ALWAYS_INLINE bool walk_may_be_code(uintptr_t address)
{
	return address - MACHINE_MIN_PAGE_BYTES < (UINT64_C(1) << 56) - MACHINE_MIN_PAGE_BYTES;
}

/* The module that holds an address. NULL for generated code, and for an obstacle. */
struct known_module *walk_find_module(struct walk *walk, uintptr_t address);

/* Whether the walk may go on without tables at an address. If not, the module is an obstacle. */
bool walk_may_guess(struct walk *walk, const struct known_module *module, uintptr_t address);

/* Call when `walk->cfi` has been read from a module's tables. */
void walk_note_signal_mark(struct walk *walk, struct known_module *module);

/* For a return address that the cache lacks. Gives STEP_UNKNOWN at an obstacle. */
union step walk_learn_step(struct walk *walk, uintptr_t address);

/* Ends a walk that has filled `fresh` and found no end. */
void walk_cut(struct walk *walk);
