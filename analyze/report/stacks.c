#include "analyze/report/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"

enum { BRIEF_LINES = 7, BRIEF_NATIVE_FRAMES = 2, LONGEST_CYCLE = 24 };

typedef ARRAY(const struct frame *) frame_list;

static bool starts_process_or_thread(const struct frame *frame)
{
	return strncmp(frame->function, "__libc_start_", strlen("__libc_start_")) == 0 ||
	       strcmp(frame->function, "start_thread") == 0;
}

bool frame_is_library_script(const struct frame *frame)
{
	static const char *const places[] = { "/gems/",      "/lib/ruby/",      "/site-packages/",
					      "/lib/python", "/dist-packages/", "<frozen " };
	for (size_t i = 0; frame->script && i < ARRAY_LENGTH(places); i++)
		if (strstr(frame->file, places[i]))
			return true;
	return false;
}

const struct frame *stack_named_caller(const struct profile *profile, const struct row *row)
{
	bool script = profile_stack_frame(profile, row->site_node)->script;
	for (uint32_t stack = row->site_node; stack; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (script ? frame->script && frame->line && !frame_is_library_script(frame) : !frame->unnamed)
			return starts_process_or_thread(frame) ? NULL : frame;
	}
	return NULL;
}

/* Under a script's line, a few native frames say what allocated; above it, only the script matters. */
static void collect_brief(const struct profile *profile, const struct row *row, frame_list *frames)
{
	bool script = profile_stack_frame(profile, row->site_node)->script;
	uint32_t stack = row->stack;
	for (; stack != row->site_node; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (frame->script || (script && !frame->unnamed && frames->count < BRIEF_NATIVE_FRAMES))
			*ARRAY_APPEND(frames) = frame;
	}
	for (; stack; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (frames->count && starts_process_or_thread(frame))
			return;
		if (!script || frame->script)
			*ARRAY_APPEND(frames) = frame;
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

static void write_unnamed(const struct screen *screen, const struct frame *frame, size_t count, int indent)
{
	screen_print(screen, STYLE_FAINT, "%*s%zu frames without symbols in ", indent, "", count);
	screen_quote(screen, STYLE_FAINT, *frame->module ? path_base_name(frame->module) : "no module");
	putc('\n', screen->out);
}

static void write_frames(const struct screen *screen, const frame_list *frames, bool brief, int indent)
{
	for (size_t at = 0, lines = 0; at < frames->count; lines++) {
		const struct frame *const *rest = frames->items + at;
		size_t left = frames->count - at, unnamed = brief && at ? count_unnamed(rest, left) : 0;
		if (brief && lines >= BRIEF_LINES && left > 1) {
			screen_print(screen, STYLE_FAINT, "%*s%zu more frames\n", indent, "", left);
			return;
		}
		if (unnamed > 1) {
			write_unnamed(screen, *rest, unnamed, indent);
			at += unnamed;
			continue;
		}
		struct cycle cycle = find_cycle(rest, left);
		if (brief && lines + cycle.length > BRIEF_LINES + 1)
			cycle = (struct cycle){ 1, 1 };
		for (size_t i = 0; i < cycle.length; i++)
			write_frame(screen, rest[i], brief, indent);
		if (cycle.length > 1)
			screen_print(screen, STYLE_FAINT, "%*s(recursion: these %zu frames %zu times)\n", indent, "",
				     cycle.length, cycle.repeats);
		else if (cycle.repeats > 1)
			screen_print(screen, STYLE_FAINT, "%*s(recursion: %zu times)\n", indent, "", cycle.repeats);
		lines += cycle.length - 1;
		at += cycle.length * cycle.repeats;
	}
}

void stack_write(const struct screen *screen, const struct row *row, bool brief, int indent)
{
	const struct profile *profile = screen->profile;
	frame_list frames = { 0 };
	if (brief)
		collect_brief(profile, row, &frames);
	else
		for (uint32_t stack = row->stack; stack; stack = profile->stacks.items[stack].parent)
			*ARRAY_APPEND(&frames) = profile_stack_frame(profile, stack);
	write_frames(screen, &frames, brief, indent);
	free(frames.items);
}
