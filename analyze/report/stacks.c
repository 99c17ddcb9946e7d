#include "analyze/report/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"

enum { BRIEF_LINES = 7, BRIEF_NATIVE_FRAMES = 2, LONGEST_CYCLE = 24 };

typedef ARRAY(const struct frame *) frame_list;

bool frame_starts_process_or_thread(const struct frame *frame)
{
	return strncmp(frame->function, "__libc_start_", strlen("__libc_start_")) == 0 ||
	       strcmp(frame->function, "start_thread") == 0;
}

/* Only the start-up code of Rust's standard library lies above it. */
static bool is_rust_main(const struct frame *frame)
{
	const char *scope_end = strstr(frame->function, "::");
	return scope_end && strcmp(scope_end, "::main") == 0;
}

const struct frame *stack_named_caller(const struct profile *profile, const struct row *row)
{
	for (uint32_t stack = row_site_node(profile, row); stack; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (!frame->unnamed)
			return frame_starts_process_or_thread(frame) ? NULL : frame;
	}
	return NULL;
}

const struct frame *stack_entry_frame(const struct profile *profile, const struct row *row)
{
	const struct frame *entry = NULL;
	for (uint32_t stack = row_site_node(profile, row), own = row_own_node(profile, row); own && stack != own;
	     stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (!frame->wrapper &&
		    (!frame->unnamed || !entry || (*frame->module && entry->module != frame->module)))
			entry = frame;
	}
	return entry;
}

/* Under a script's line, a few native frames say what allocated; above it, only the script matters. */
static void collect_brief(const struct profile *profile, const struct row *row, frame_list *frames)
{
	uint32_t stack = row->stack, site_node = row_site_node(profile, row);
	bool script = profile_stack_frame(profile, site_node)->script;
	for (; stack != site_node; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (frame->script || (script && !frame->unnamed && frames->count < BRIEF_NATIVE_FRAMES))
			*ARRAY_APPEND(frames) = frame;
	}
	for (; stack; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (frames->count && frame_starts_process_or_thread(frame))
			return;
		if (!script || frame->script)
			*ARRAY_APPEND(frames) = frame;
		if (row->has_own_line && is_rust_main(frame))
			return;
	}
}

struct cycle {
	size_t length, repeats;
};

static bool same_function(const struct frame *left, const struct frame *right)
{
	return left->function == right->function && left->file == right->file;
}

/* The shortest run of functions that repeats from the first frame on. */
static struct cycle find_cycle(const struct frame *const *frames, size_t count)
{
	for (size_t length = 1; length <= LONGEST_CYCLE && 2 * length <= count; length++) {
		size_t end = length;
		while (end < count && same_function(frames[end], frames[end - length]))
			end++;
		/* Folding two single frames saves no line, and would hide one. */
		if (end / length >= (length == 1 ? 3 : 2))
			return (struct cycle){ length, end / length };
	}
	return (struct cycle){ 1, 1 };
}

static size_t count_unnamed(const struct frame *const *frames, size_t count)
{
	size_t run = 0;
	while (run < count && frames[run]->unnamed && frames[run]->module == frames[0]->module)
		run++;
	return run;
}

static void write_frame(const struct screen *screen, const struct frame *frame, bool brief, int indent)
{
	fprintf(screen->out, "%*s", indent, "");
	screen_frame(screen, frame, indent);
	if (!brief && *frame->file) {
		screen_print(screen, STYLE_FAINT, " in ");
		screen_quote(screen, STYLE_FAINT, frame->file);
	}
	putc('\n', screen->out);
}

/* Names the library by its module, or by the file of its outermost frame where it was compiled into the program. */
static void write_folded(const struct screen *screen, const struct frame *const *frames, size_t count, int indent)
{
	const struct frame *last = frames[count - 1];
	const char *place =
		*last->file && (last->script || !module_is_shared_library(last->module)) ? last->file : last->module;
	bool elsewhere = false;
	for (size_t i = 0; i < count; i++)
		elsewhere |= place != frames[i]->module && place != frames[i]->file;
	screen_print(screen, STYLE_FAINT, "%*s%zu %s in ", indent, "", count,
		     count_unnamed(frames, count) == count ? "frames without symbols" : "library frames");
	screen_quote(screen, STYLE_FAINT, *place ? path_base_name(place) : "no module");
	screen_print(screen, STYLE_FAINT, "%s\n", elsewhere ? " and elsewhere" : "");
}

/* How many frames from `at` on to fold into one line. The first frame, which allocated, always shows, and so does the
 * function that the own line called. `own` is the origin of that line. */
static size_t count_foldable(const frame_list *frames, size_t at, enum origin own)
{
	size_t start = at, end = at;
	while (end < frames->count && frames->items[end]->origin < own)
		end++;
	while (start && frames->items[start - 1]->origin < own)
		start--;
	size_t library = end - at - (!start && end > at);
	size_t unnamed = count_unnamed(frames->items + at, frames->count - at);
	return at ? MAX(library, unnamed) : 0;
}

static void write_frames(const struct screen *screen, const frame_list *frames, enum stack_form form, enum origin own,
			 int indent)
{
	bool brief = form == STACK_BRIEF, whole = form == STACK_WHOLE;
	for (size_t at = 0, lines = 0; at < frames->count; lines++) {
		const struct frame *const *rest = frames->items + at;
		size_t left = frames->count - at, folded = whole ? 0 : count_foldable(frames, at, own);
		if (brief && lines >= BRIEF_LINES && left > 1) {
			screen_print(screen, STYLE_FAINT, "%*s%zu more frames\n", indent, "", left);
			return;
		}
		if (folded > 1) {
			write_folded(screen, rest, folded, indent);
			at += folded;
			continue;
		}
		struct cycle cycle = find_cycle(rest, left);
		if (!whole && ((brief && lines + cycle.length > BRIEF_LINES + 1) || (*rest)->origin < own))
			cycle = (struct cycle){ 1, 1 };
		for (size_t i = 0; i < cycle.length; i++)
			write_frame(screen, rest[i], !whole, indent);
		if (cycle.length > 1)
			screen_print(screen, STYLE_FAINT, "%*s(recursion: these %zu frames %zu times)\n", indent, "",
				     cycle.length, cycle.repeats);
		else if (cycle.repeats > 1)
			screen_print(screen, STYLE_FAINT, "%*s(recursion: %zu times)\n", indent, "", cycle.repeats);
		lines += cycle.length - 1;
		at += cycle.length * cycle.repeats;
	}
}

void stack_write(const struct screen *screen, const struct row *row, enum stack_form form, int indent)
{
	const struct profile *profile = screen->profile;
	frame_list frames = { 0 };
	if (form != STACK_WHOLE)
		collect_brief(profile, row, &frames);
	else
		for (uint32_t stack = row->stack; stack; stack = profile->stacks.items[stack].parent)
			*ARRAY_APPEND(&frames) = profile_stack_frame(profile, stack);
	enum origin own =
		row->has_own_line ? profile_stack_frame(profile, row_own_node(profile, row))->origin : ORIGIN_FOREIGN;
	write_frames(screen, &frames, form, own, indent);
	free(frames.items);
}
