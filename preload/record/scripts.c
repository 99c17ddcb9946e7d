#include "preload/record/scripts.h"

#include <string.h>

#include "common/format/file_format.h"
#include "preload/record/recorder.h"
#include "preload/runtimes/runtime.h"

static struct runtime *const runtimes[] = { &ruby_runtime, &python_runtime };

struct sent_frame {
	struct script_frame frame;
	uint64_t identity;
};

struct script_thread {
	size_t count, loop_count;
	uint64_t era;
	uint32_t epoch, generation;
	bool knows_generation;
	uintptr_t loop_start; /* What `loops` was found with. */
	uint16_t loops[WIRE_MAX_FRAMES];
	struct sent_frame sent[WIRE_MAX_SCRIPT_FRAMES]; /* Outermost first. */
	struct script_frame fresh[WIRE_MAX_SCRIPT_FRAMES];
	/* The identity of what the collector has in each of this lane's slots. */
	uint64_t slots[WIRE_SCRIPT_SLOTS];
	struct script_text text;
};

enum { THREAD_TABLE_BYTES = WIRE_MAX_LANES * sizeof(struct script_thread *) };

void scripts_deinit(struct scripts *scripts)
{
	if (!scripts->threads)
		return;
	for (size_t i = 0; i < WIRE_MAX_LANES; i++)
		if (scripts->threads[i])
			system_release(scripts->threads[i], sizeof *scripts->threads[i]);
	system_release(scripts->threads, THREAD_TABLE_BYTES);
}

static void send_note(struct thread *thread, const char *note)
{
	recorder_send(thread, WIRE_TEXT, WIRE_TEXT_NOTE, note, strlen(note));
}

static void adopt(struct thread *thread, struct runtime *runtime, const struct image *image)
{
	struct scripts *scripts = &thread->recording->scripts;
	uintptr_t followed = 0;
	if (!atomic_compare_exchange_strong(&scripts->module_start, &followed, image->start)) {
		if (followed != image->start)
			send_note(thread,
				  "The process has several interpreters, and stacks show only the first one's frames.");
		return;
	}
	runtime->loop_start = image->start;
	runtime->loop_end = scripts->module_end = image->end;
	if (!runtime->bind(image)) {
		send_note(thread, runtime->unknown_version_note);
		scripts->module_start = 0;
		return;
	}
	if (!scripts->threads && !(scripts->threads = system_allocate(THREAD_TABLE_BYTES))) {
		recording_stop(thread->recording, WIRE_STOP_NO_MEMORY);
		return;
	}
	recorder_send(thread, WIRE_RUNTIME, runtime->kind, (uint64_t[]){ image->start, image->end },
		      2 * sizeof(uint64_t));
	scripts->runtime = runtime;
	scripts->watches_frees |= runtime->before_free != NULL;
	scripts->active = true;
}

void scripts_note_module(struct thread *thread, const struct image *image)
{
	if (thread->lane.header->flags & WIRE_NATIVE_ONLY)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(runtimes); i++)
		if (image_find_symbol(image, runtimes[i]->telltale))
			adopt(thread, runtimes[i], image);
}

void scripts_note_unload(struct scripts *scripts, uintptr_t module_start)
{
	if (scripts->module_start != module_start)
		return;
	scripts->runtime = NULL;
	scripts->module_start = 0;
}

/* The collector keeps a lane's native addresses only from its first script record on, so the stack is sent whole. */
static NOINLINE struct script_thread *start_thread(struct thread *thread, const struct call_frame *frame)
{
	struct script_thread *state = thread->recording->scripts.threads[thread->index] =
		system_allocate(sizeof *state);
	if (!state) {
		recording_stop(thread->recording, WIRE_STOP_NO_MEMORY);
		return NULL;
	}
	recorder_send(thread, WIRE_SCRIPT_DEPTH, 0, NULL, 0);
	walk_forget(&thread->walk);
	walk_stack(&thread->walk, thread->recording->steps, frame);
	return state;
}

/* The runtime has found its loop, so the rest of its module no longer counts. */
static NOINLINE void narrow_loops(struct script_thread *state, const struct thread *thread,
				  const struct runtime *runtime)
{
	const struct scripts *scripts = &thread->recording->scripts;
	const struct walk *walk = &thread->walk;
	size_t count = 0;
	state->loop_start = runtime->loop_start;
	for (size_t i = 0; i < state->loop_count; i++) {
		size_t depth = state->loops[i];
		uintptr_t address = depth <= walk->kept_count
					    ? walk->known[depth].address
					    : walk->fresh[walk->kept_count + walk->fresh_count - depth].address;
		if ((address >= state->loop_start && address < runtime->loop_end) || address < scripts->module_start ||
		    address >= scripts->module_end)
			state->loops[count++] = depth;
	}
	state->loop_count = count;
}

/* Generated code counts too: a walk may end in it, short of the interpreter that called it. */
ALWAYS_INLINE void find_loops(struct script_thread *state, const struct walk *walk, const struct runtime *runtime)
{
	uintptr_t start = runtime->loop_start, bytes = runtime->loop_end - start;
	size_t count = state->loop_count, depth = walk->kept_count;
	while (count && state->loops[count - 1] > depth)
		count--;
	for (const struct walk_frame *frame = &walk->fresh[walk->fresh_count]; frame-- != walk->fresh;) {
		state->loops[count] = ++depth;
		count += (frame->address - start < bytes) | (frame->step.kind == STEP_GUESS);
	}
	state->loop_count = count;
}

/* Returns whether the names are final. */
static NOINLINE bool define_slot(struct script_thread *state, const struct runtime *runtime,
				 const struct script_reading *reading, const struct script_frame *frame, size_t slot)
{
	struct script_text *text = &state->text;
	uint32_t line = 0;
	bool is_final = true;
	text->length = 0;
	if (frame->code) {
		is_final = runtime->describe(reading, frame, text, &line);
	} else {
		script_text_add(text, FILE_FUNCTION_CUT);
		script_text_add(text, "");
	}
	recorder_send(reading->thread, WIRE_SCRIPT_NAME, (uint64_t)line << 16 | slot, text->bytes, text->length);
	return is_final;
}

ALWAYS_INLINE bool same_frame(const struct script_frame *a, const struct script_frame *b)
{
	return a->code == b->code && a->position == b->position && a->host == b->host;
}

ALWAYS_INLINE void send_changes(struct script_thread *state, const struct runtime *runtime,
				const struct script_reading *reading)
{
	struct thread *thread = reading->thread;
	size_t depth = 0, count = reading->count, sent_count = state->count;
	const struct script_frame *frame = &reading->frames[count];
	/* Where allocations go unseen, so may the making of new code at an old address. */
	if (reading->era == state->era && thread->epoch == state->epoch && !thread->sampling)
		for (size_t common = MIN(count, sent_count);
		     depth < common && same_frame(frame - 1, &state->sent[depth].frame); depth++)
			frame--;
	state->era = reading->era;
	state->epoch = thread->epoch;
	for (; depth < count; depth++) {
		struct sent_frame *sent = &state->sent[depth];
		uint64_t identity = (--frame)->code ? runtime->identify(frame) | 1 : 2;
		bool is_news = depth >= sent_count || identity != sent->identity || frame->host != sent->frame.host;
		*sent = (struct sent_frame){ *frame, identity };
		if (!is_news)
			continue;
		size_t slot = (identity >> 1) % WIRE_SCRIPT_SLOTS;
		if (UNLIKELY(state->slots[slot] != identity)) {
			if (!define_slot(state, runtime, reading, frame, slot))
				*sent = (struct sent_frame){ .frame.host = UINT32_MAX };
			state->slots[slot] = sent->identity;
		}
		recorder_send(thread, WIRE_SCRIPT_FRAME, wire_script_frame(depth, frame->host, slot), NULL, 0);
		sent_count = depth + 1;
	}
	if (sent_count != count)
		recorder_send(thread, WIRE_SCRIPT_DEPTH, count, NULL, 0);
	state->count = count;
}

ALWAYS_INLINE void send_generation(struct thread *thread, struct script_thread *state, const struct runtime *runtime)
{
	uint32_t generation;
	if (!runtime->generation || !runtime->generation(&generation) ||
	    LIKELY(generation == state->generation && state->knows_generation))
		return;
	state->generation = generation;
	state->knows_generation = true;
	recorder_send(thread, WIRE_GENERATION, generation, NULL, 0);
}

void scripts_send_stack(struct thread *thread, enum wire_op op, const struct call_frame *frame)
{
	const struct scripts *scripts = &thread->recording->scripts;
	const struct runtime *runtime = scripts->runtime;
	struct script_thread *state = scripts->threads[thread->index];
	if (UNLIKELY(!state) && !(state = start_thread(thread, frame)))
		return;
	struct script_reading reading = { thread, op == WIRE_REALLOC, state->loops, .frames = state->fresh };
	if (LIKELY(runtime))
		find_loops(state, &thread->walk, runtime);
	else
		state->loop_count = 0;
	/* The second time round, the first reading has shown the runtime where its loop is. */
	for (bool again = runtime; again; again = UNLIKELY(state->loop_start != runtime->loop_start)) {
		if (UNLIKELY(state->loop_start != runtime->loop_start))
			narrow_loops(state, thread, runtime);
		reading.count = 0;
		reading.loop_count = state->loop_count;
		if (reading.loop_count)
			runtime->read(&reading);
	}
	if (UNLIKELY(reading.count == WIRE_MAX_SCRIPT_FRAMES))
		reading.frames[reading.count - 1].code = NULL;
	if (reading.count)
		send_generation(thread, state, runtime);
	send_changes(state, runtime, &reading);
	if (UNLIKELY(reading.needs_finish))
		runtime->finish();
}

void scripts_note_release(struct thread *thread, const void *block)
{
	const struct scripts *scripts = &thread->recording->scripts;
	const struct runtime *runtime = scripts->runtime;
	if (!runtime || !runtime->before_free)
		return;
	runtime->before_free(block);
	/* A thread that has never run a script may outlive the interpreter. */
	struct script_thread *state = scripts->threads[thread->index];
	if (state && state->knows_generation)
		send_generation(thread, state, runtime);
}
