#include "preload/record/scripts.h"

#include <string.h>

#include "common/format/file_format.h"
#include "preload/platform/system.h"
#include "preload/record/sampler.h"
#include "preload/record/script_loops.h"
#include "preload/runtimes/frame_reader.h"

static struct runtime *const runtimes[] = { &ruby_runtime, &python_runtime };

struct sent_frame {
	struct script_frame frame;
	uint64_t identity;
};

struct script_sender {
	/* The identity of what the collector has in each of this lane's slots. */
	_Alignas(WIRE_CACHE_LINE) uint64_t slots[WIRE_SCRIPT_SLOTS];
	size_t count;
	uint64_t era;
	uint32_t epoch, generation, slot_turn;
	bool has_started, knows_generation;
	uintptr_t loop_start, cached_loop_start; /* What `loops` and the cached ones were found with. */
	struct script_loops loops;
	struct known_frames known;
	struct sent_frame sent[WIRE_MAX_SCRIPT_FRAMES]; /* Outermost first. */
	struct script_frame fresh[WIRE_MAX_SCRIPT_FRAMES];
	struct line_bookmarks bookmarks;
	struct script_text text;
};

const size_t scripts_sender_bytes = ALIGN_UP(sizeof(struct script_sender), MACHINE_MIN_PAGE_BYTES);

void scripts_reset_sender(struct sender *sender)
{
	if (!sender->script || !sender->script->has_started)
		return;
	system_discard(sender->script, scripts_sender_bytes);
	/* Locked pages are not discarded. */
	if (sender->script->has_started)
		memset(sender->script, 0, sizeof *sender->script);
}

static void adopt(struct sender *sender, struct runtime *runtime, const struct image *image)
{
	struct scripts *scripts = sender->scripts;
	uintptr_t followed = 0;
	if (!atomic_compare_exchange_strong(&scripts->module_start, &followed, image->elf.start)) {
		if (followed != image->elf.start)
			sender_send_text(
				sender, WIRE_TEXT_NOTE,
				"The process has several interpreters, and stacks show only the first one's frames.");
		return;
	}
	scripts->loop_start = image->elf.start;
	scripts->loop_end = scripts->module_end = image->elf.end;
	if (!runtime->bind(image)) {
		sender_send_text(sender, WIRE_TEXT_NOTE, runtime->unknown_version_note);
		scripts->module_start = 0;
		return;
	}
	if (runtime->caveat)
		sender_send_text(sender, WIRE_TEXT_NOTE, runtime->caveat);
	sender_send(sender, WIRE_RUNTIME, runtime->language, (uint64_t[]){ image->elf.start, image->elf.end },
		    2 * sizeof(uint64_t));
	scripts->runtime = runtime;
	scripts->watches_frees |= runtime->before_free != NULL;
	scripts->active = true;
	epoch_advance();
}

void scripts_note_module(struct sender *sender, const struct image *image)
{
	if (sender->lane.header->flags & WIRE_NATIVE_ONLY)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(runtimes); i++)
		if (image_find_symbol(image, runtimes[i]->telltale))
			adopt(sender, runtimes[i], image);
}

void scripts_note_unload(struct scripts *scripts, uintptr_t module_start)
{
	if (scripts->module_start != module_start)
		return;
	scripts->runtime = NULL;
	scripts->module_start = 0;
}

/* The collector keeps a lane's native addresses only from its first script record on, so the stack is sent whole. */
bool scripts_prepare(struct sender *sender)
{
	if (LIKELY(sender->script && sender->script->has_started)) {
		/* The loops of the stacks that are remembered were found by another rule. */
		uintptr_t loop_start = sender->scripts->loop_start;
		if (UNLIKELY(sender->script->cached_loop_start != loop_start)) {
			stack_cache_clear(&sender->stacks);
			sender->script->cached_loop_start = loop_start;
		}
		return true;
	}
	if (!sender->script && !(sender->script = system_allocate_for_good(scripts_sender_bytes))) {
		sender_stop_recording(sender, WIRE_STOP_NO_MEMORY);
		return false;
	}
	sender->script->has_started = true;
	sender_send(sender, WIRE_SCRIPT_DEPTH, 0, NULL, 0);
	walk_forget(&sender->walk);
	stack_cache_clear(&sender->stacks);
	return true;
}

/* Acts on what a reading has found out about the interpreter itself. Each of the two comes once. */
static NOINLINE void take_findings(struct sender *sender, struct script_reading *reading)
{
	struct address_range loop;
	if (reading->address_in_loop && walk_find_function(&sender->walk, reading->address_in_loop, &loop)) {
		sender->scripts->loop_end = loop.end;
		sender->scripts->loop_start = loop.start;
	}
	if (reading->watched_block && sender->sampling)
		sampler_watch_block(reading->watched_block);
	reading->address_in_loop = reading->watched_block = 0;
}

/* Returns whether the names are final. */
static NOINLINE bool define_slot(struct sender *sender, const struct runtime *runtime,
				 const struct script_reading *reading, const struct script_frame *frame, size_t slot)
{
	struct script_text *text = &sender->script->text;
	uint32_t line = 0;
	bool is_final = true;
	text->length = 0;
	if (frame->code) {
		is_final = runtime->describe(reading, frame, &sender->script->bookmarks, text, &line);
	} else {
		script_text_add(text, FILE_FUNCTION_CUT);
		script_text_add(text, "");
	}
	sender_send(sender, WIRE_SCRIPT_NAME, (uint64_t)line << 16 | slot, text->bytes, text->length);
	return is_final;
}

ALWAYS_INLINE bool same_frame(const struct script_frame *a, const struct script_frame *b)
{
	return a->code == b->code && a->position == b->position && a->host == b->host;
}

/* The slot that has an identity, or else one to put it in. Each has a choice of several, since describing a frame again
 * takes as long as sending a hundred. */
ALWAYS_INLINE size_t find_slot(struct script_sender *state, uint64_t identity)
{
	enum { CHOICES = 4 };
	size_t first = (identity >> 1) * CHOICES % WIRE_SCRIPT_SLOTS;
	unsigned matches = 0;
#pragma GCC unroll 4
	for (int i = 0; i < CHOICES; i++)
		matches |= (unsigned)(state->slots[first + i] == identity) << i;
	if (LIKELY(matches))
		return first + __builtin_ctz(matches);
	for (size_t slot = first; slot < first + CHOICES; slot++)
		if (!state->slots[slot])
			return slot;
	return first + state->slot_turn++ % CHOICES;
}

/* Where allocations go unseen, so may the making of new code at an old address. */
ALWAYS_INLINE bool has_seen_all(const struct sender *sender)
{
	return sender->epoch == sender->script->epoch && !sender->sampling;
}

ALWAYS_INLINE void send_changes(struct sender *sender, const struct runtime *runtime,
				const struct script_reading *reading)
{
	struct script_sender *state = sender->script;
	size_t depth = reading->kept_count, count = depth + reading->count, sent_count = state->count;
	const struct script_frame *frame = &reading->frames[reading->count];
	if (reading->era == state->era && has_seen_all(sender))
		for (size_t common = MIN(count, sent_count);
		     depth < common && same_frame(frame - 1, &state->sent[depth].frame); depth++)
			frame--;
	state->era = reading->era;
	state->epoch = sender->epoch;
	for (; depth < count; depth++) {
		struct sent_frame *sent = &state->sent[depth];
		uint64_t identity = (--frame)->code ? runtime->identify(frame) | 1 : 2;
		bool is_news = depth >= sent_count || identity != sent->identity || frame->host != sent->frame.host;
		*sent = (struct sent_frame){ *frame, identity };
		if (!is_news)
			continue;
		size_t slot = find_slot(state, identity);
		if (UNLIKELY(state->slots[slot] != identity)) {
			if (!define_slot(sender, runtime, reading, frame, slot)) {
				*sent = (struct sent_frame){ .frame.host = UINT32_MAX };
				state->known.count = MIN(state->known.count, depth);
			}
			state->slots[slot] = sent->identity;
		}
		sender_send_value(sender, WIRE_SCRIPT_FRAME, wire_script_frame(depth, frame->host, slot));
		sent_count = depth + 1;
	}
	if (sent_count != count)
		sender_send_value(sender, WIRE_SCRIPT_DEPTH, count);
	state->count = count;
}

ALWAYS_INLINE void send_generation(struct sender *sender, struct script_sender *state, const struct runtime *runtime)
{
	uint32_t generation;
	if (!runtime->generation || !runtime->generation(&generation) ||
	    LIKELY(generation == state->generation && state->knows_generation))
		return;
	state->generation = generation;
	state->knows_generation = true;
	sender_send(sender, WIRE_GENERATION, generation, NULL, 0);
}

ALWAYS_INLINE struct script_reading begin_reading(const struct sender *sender, enum wire_op op,
						  const struct call_frame *frame)
{
	if (UNLIKELY(!has_seen_all(sender)))
		sender->script->known.count = 0;
	return (struct script_reading){
		.realloc_caller = op == WIRE_REALLOC ? frame->return_address : 0,
		.clock = lane_clock(&sender->lane),
		.own_stack = &sender->walk.reader.own_stack,
		.known = &sender->script->known,
		.frames = sender->script->fresh,
	};
}

ALWAYS_INLINE void read_frames(struct sender *sender, const struct runtime *runtime, struct script_reading *reading,
			       const struct script_loop *loop)
{
	reading->count = reading->kept_count = 0;
	reading->loop = loop;
	if (runtime && loop)
		runtime->read(reading);
	if (UNLIKELY(reading->address_in_loop | reading->watched_block))
		take_findings(sender, reading);
}

ALWAYS_INLINE void send_reading(struct sender *sender, const struct runtime *runtime, struct script_reading *reading)
{
	if (UNLIKELY(reading->count == WIRE_MAX_SCRIPT_FRAMES))
		reading->frames[reading->count - 1].code = NULL;
	if (reading->count | reading->kept_count)
		send_generation(sender, sender->script, runtime);
	else
		reading->known->count = 0;
	if (reading->count || reading->kept_count != sender->script->count)
		send_changes(sender, runtime, reading);
	if (UNLIKELY(reading->needs_finish))
		runtime->finish();
}

/* The runtime has shown its loop, so the rest of its module no longer counts. */
static NOINLINE void narrow_loops(struct script_sender *state, const struct sender *sender)
{
	const struct scripts *scripts = sender->scripts;
	state->loop_start = scripts->loop_start;
	state->known.count = 0;
	script_loops_narrow(&state->loops, &sender->walk,
			    (struct address_range){ state->loop_start, scripts->loop_end },
			    (struct address_range){ scripts->module_start, scripts->module_end });
}

void scripts_send_walked_stack(struct sender *sender, enum wire_op op, const struct call_frame *frame)
{
	const struct scripts *scripts = sender->scripts;
	const struct runtime *runtime = scripts->runtime;
	struct script_sender *state = sender->script;
	if (UNLIKELY(!state->has_started))
		return;
	struct script_reading reading = begin_reading(sender, op, frame);
	uintptr_t loop_start = scripts->loop_start;
	script_loops_follow(&state->loops, &sender->walk, (struct address_range){ loop_start, scripts->loop_end },
			    runtime ? &runtime->landmarks : &(struct runtime_landmarks){ 0 });
	/* The second time round, the first reading has shown where the loop is. */
	do {
		if (UNLIKELY(state->loop_start != scripts->loop_start))
			narrow_loops(state, sender);
		read_frames(sender, runtime, &reading, script_loops_innermost(&state->loops));
	} while (UNLIKELY(state->loop_start != scripts->loop_start));
	send_reading(sender, runtime, &reading);
}

const struct cached_stack *scripts_cache_walked_stack(struct sender *sender)
{
	return script_loops_add_to_cache(&sender->script->loops, &sender->stacks, &sender->walk);
}

void scripts_send_known_stack(struct sender *sender, enum wire_op op, const struct call_frame *frame,
			      const struct cached_stack *stack)
{
	const struct runtime *runtime = sender->scripts->runtime;
	if (UNLIKELY(!sender->script->has_started))
		return;
	struct script_reading reading = begin_reading(sender, op, frame);
	read_frames(sender, runtime, &reading, script_loops_of_cached(stack));
	send_reading(sender, runtime, &reading);
}

void scripts_note_release(struct sender *sender, const void *block)
{
	const struct runtime *runtime = sender->scripts->runtime;
	if (!runtime || !runtime->before_free)
		return;
	runtime->before_free(block);
	/* A thread that has never run a script may outlive the interpreter. */
	if (sender->script && sender->script->knows_generation)
		send_generation(sender, sender->script, runtime);
}
