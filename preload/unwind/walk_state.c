#include "preload/unwind/walk_state.h"

#include "preload/platform/patched.h"

struct known_module *walk_find_module(struct walk *walk, uintptr_t address)
{
	struct address_range range;
	const struct link_map *map = libc_find_module(address, &range);
	struct known_module *module = map ? module_table_find(&walk->tables->modules, map) : NULL;
	walk->obstacle = module ? NULL : map;
	walk->obstacle_is_unreadable = false;
	return module;
}

/* Go's code has no unwind tables, but always keeps frame pointers. Its linker leaves a note. */
static bool is_made_by_go(const struct cfi_module *module)
{
	FOR_EACH_SEGMENT (segment, module) {
		if (segment->p_type != PT_NOTE)
			continue;
		struct cursor notes = cfi_segment_from(module, module->bias + segment->p_vaddr, 0);
		notes = cursor_over(notes.pos, MIN(cursor_left(&notes), segment->p_filesz));
		ElfW(Nhdr) note;
		const uint8_t *name, *contents;
		while (cursor_copy(&notes, sizeof note, &note) &&
		       cursor_take(&notes, ALIGN_UP((size_t)note.n_namesz, 4), &name) &&
		       cursor_take(&notes, ALIGN_UP((size_t)note.n_descsz, 4), &contents))
			if (note.n_namesz >= sizeof "Go" && memcmp(name, "Go", sizeof "Go") == 0)
				return true;
	}
	return false;
}

bool walk_may_guess(struct walk *walk, const struct known_module *module, uintptr_t address)
{
	/* An earlier guess may have led to something that is not code. The loader's entry has no table, and no caller.
	 */
	bool is_loader =
		!LIBC_IS_MUSL && image_loader->r_brk - module->range.start < module->range.end - module->range.start;
	if (module->may_be_guessed || is_loader || !cfi_segment_from(&module->tables, address, PF_X).pos ||
	    is_made_by_go(&module->tables))
		return true;
	walk->obstacle = module->map;
	walk->obstacle_is_unreadable = true;
	return false;
}

void walk_note_signal_mark(struct walk *walk, struct known_module *module)
{
	if (!step_has_false_signal_mark(&walk->cfi) || module->has_false_signal_marks)
		return;
	walk->tables->has_false_signal_marks = true;
	module->has_false_signal_marks = true;
}

union step walk_learn_step(struct walk *walk, uintptr_t address)
{
	uintptr_t origin = patched_origin(address - 1) + 1;
	struct known_module *module = walk_find_module(walk, origin - 1);
	/* Generated code comes and goes, so its steps are not remembered. */
	if (!module) {
		walk->obstacle_is_unreadable = !walk->obstacle && !walk->tables->has_generated_code;
		return walk->obstacle || walk->obstacle_is_unreadable ? (union step){ .bits = 0 }
								      : STEP_BY_FRAME_POINTER;
	}
	walk->cfi.has_signal_mark = false; /* Not every step comes from a table. */
	union step step = address_range_holds(module->coroutine_start, origin - 1)
				  ? (union step){ .type = STEP_OUTERMOST }
				  : step_learn(&module->tables, origin, &walk->cfi);
	walk_note_signal_mark(walk, module);
	if (step_has_link(step))
		walk->tables->has_links = true;
	if (step.type == STEP_GUESS && !walk_may_guess(walk, module, origin - 1))
		return (union step){ .bits = 0 };
	step_cache_add(&walk->tables->steps, address, step);
	return step;
}

void walk_cut(struct walk *walk)
{
	walk->fresh[WIRE_MAX_FRAMES - 1] = (struct walk_frame){ UINTPTR_MAX, .address = WIRE_FRAME_CUT };
	walk->fresh_count = WIRE_MAX_FRAMES;
	walk->kept_count = walk->known_count = 0;
}
