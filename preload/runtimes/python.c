/* CPython's frames. Only its own thread changes a stack, and the code on it is immutable and held, so a stack can be
 * read without the GIL. The interpreter's functions for frames allocate, so the structures are read directly. */
#include "preload/runtimes/frame_reader.h"
#include "preload/runtimes/python_layout.h"
#include "preload/runtimes/python_names.h"

/* Offsets in bytes, and flags. */
enum {
	INSTRUCTION_BYTES = 2,
	/* From 3.14 the low bits of a frame's pointer to its code say how it is counted. */
	REFERENCE_TAG = 3,
	/* This owner and those above it mark the frames that the loop puts on the C stack. */
	OWNED_BY_LOOP = 3,
	THREAD_MOST_BYTES = 512,

	THREAD_CFRAME_3_10 = 48,
	CFRAME_PREVIOUS_3_10 = 8,
	FRAME_STACK_DEPTH_3_10 = 80,
	FRAME_STATE_3_10 = 108,
	CODE_INSTRUCTIONS_3_10 = 48,
	STATE_EXECUTING_3_10 = 0,
	YIELD_FROM_3_10 = 72,
	FRAME_IS_ENTRY_3_11 = 68,
	CFRAME_FRAME_3_11 = 8,
	CFRAME_PREVIOUS_3_11 = 16,
};

enum { SAME_STACK_BYTES = 16 << 10 };

typedef void destructor(void *object);

static struct {
	struct python_layout layout;
	const char *(*thread_state)(void), *(*attached_state)(void); /* The latter only from 3.13. */
	int (*is_finalizing)(void);
	const void *code_type;
	uintptr_t start, end;
	struct address_range loader;
	destructor **watched_slot, *destroy_code;
} python;

/* A code object's address names it only until it dies. Counts by address spare the others when one does. */
static _Atomic uint32_t deaths, deaths_by_address[1024];
static uint32_t bindings;

static _Atomic uint32_t *deaths_at(const void *code)
{
	return &deaths_by_address[runtime_hash(0, (uintptr_t)code) % ARRAY_LENGTH(deaths_by_address)];
}

static void count_and_destroy_code(void *code)
{
	/* The interpreter has read this function's address with a plain load. That makes it acquire `destroy_code`. */
	atomic_thread_fence(memory_order_acquire);
	++*deaths_at(code);
	deaths++;
	python.destroy_code(code);
}

/* It stays in place after a detach, as the library does. */
static void watch_code_deaths(const struct image *image, char *code_type)
{
	destructor **slot = (destructor **)(code_type + TYPE_DEALLOC);
	if (slot == python.watched_slot && !elf_image_holds(&image->elf, (uintptr_t)*slot))
		return;
	python.watched_slot = slot;
	python.destroy_code = *slot;
	__atomic_store_n(slot, count_and_destroy_code, __ATOMIC_RELEASE);
}

static bool bind_python(const struct image *image)
{
	char *code_type = runtime_symbol(image, "PyCode_Type");
	if (!python_layout_find(image, &python.layout))
		return false;
	python.code_type = code_type;
	python.start = image->elf.start;
	python.end = image->elf.end;
	python.thread_state = runtime_symbol(image, "PyGILState_GetThisThreadState");
	python.is_finalizing = runtime_symbol(image, "Py_IsFinalizing") ?: runtime_symbol(image, "_Py_IsFinalizing");
	python.attached_state = runtime_symbol(image, "PyThreadState_GetUnchecked");
	python_runtime.landmarks.loop = runtime_function(image, "_PyEval_EvalFrameDefault");
	libc_find_module(image_loader->r_brk, &python.loader);
	if (!python.thread_state || !python.is_finalizing)
		return false;
	watch_code_deaths(image, code_type);
	bindings++;
	python_runtime.caveat =
		python.layout.scheme == PYTHON_UNTESTED
			? "This Python is newer than heaptrack, or a pre-release. Its frames are read by "
			  "the offsets that it publishes, and a stack ends at any that fails a check."
			: NULL;
	return true;
}

/* Goes outwards from `host` to the native frame that holds this address, which is the one that ends closest above it.
 * The first that ends above it may be on another stack, to which the thread has switched since. */
ALWAYS_INLINE const struct script_loop *host_of(const struct script_loop *host, const void *stack_address)
{
	const struct script_loop *closest = NULL;
	for (uintptr_t least = INTPTR_MAX;; host = host->outer) {
		uintptr_t distance = host->end - 1 - (uintptr_t)stack_address;
		if (distance < SAME_STACK_BYTES)
			return host;
		if (distance < least) {
			closest = host;
			least = distance;
		}
		if (!host->outer)
			return closest ?: host;
	}
}

ALWAYS_INLINE bool runs_code(const char *code, const char *position, enum python_scheme scheme)
{
	if (scheme != PYTHON_UNTESTED)
		return code && FIELD(void *, code, OBJECT_TYPE) == python.code_type;
	return python_is_readable(code, python.layout.code_bytecode) &&
	       FIELD(void *, code, OBJECT_TYPE) == python.code_type &&
	       (uintptr_t)position - (uintptr_t)(code + python.layout.code_bytecode) <
		       FIELD(size_t, code, OBJECT_ITEM_COUNT) * INSTRUCTION_BYTES;
}

/* How far a reading has come. A frame's anchor is what its call of the loop keeps on the native stack. */
struct frame_chain {
	struct frame_reader reader;
	const char *thread;
	const char *cframe; /* NULL once none is left. */
	const struct script_loop *host;
};

ALWAYS_INLINE void place_frames(struct frame_chain *chain, const void *anchor)
{
	chain->host = host_of(chain->host, anchor);
	frame_reader_place(&chain->reader, chain->host, anchor);
}

/* Up to 3.11 the frame must still have the same CFrame. Further out, the positions tell which frames are entries: a
 * caller is at another if it has called within the loop, and a generator if it only passes on an exception. */
ALWAYS_INLINE bool keep_known(struct frame_chain *chain, const char *frame, enum python_scheme scheme)
{
	const struct known_frame *known = frame_reader_find(&chain->reader, frame);
	return known && (scheme >= PYTHON_3_12 || known->anchor == chain->cframe) &&
	       frame_reader_confirm(&chain->reader, known) &&
	       frame_reader_keep(&chain->reader, known, host_of(chain->host, known->anchor));
}

/* 3.10 keeps the index of the instruction, with its bytecode elsewhere. That is made to look like the others, where the
 * position lies within the code and so vouches for it. */
ALWAYS_INLINE const char *load_position(struct frame_reader *reader, const char *frame, const char *code,
					enum python_scheme scheme)
{
	uintptr_t word = frame_reader_load(reader, frame, python.layout.frame_position);
	if (scheme != PYTHON_3_10)
		return (const char *)word;
	frame_reader_load(reader, frame, python.layout.frame_code); /* For its check. */
	return code + python.layout.code_bytecode + (ptrdiff_t)(int32_t)word * INSTRUCTION_BYTES;
}

/* The last CFrame lies in the thread's state and belongs to no call. 3.10 leaves its link unset, so it is not read. */
ALWAYS_INLINE const char *unless_root(const char *cframe, const char *thread)
{
	return (uintptr_t)cframe - (uintptr_t)thread < THREAD_MOST_BYTES ? NULL : cframe;
}

/* Whether the frame is the first that its call of the loop has run. When an exception is thrown into a generator that
 * is in a `yield from` or an `await`, its frame joins the chain without any such call. */
ALWAYS_INLINE bool is_entry_3_10(const char *frame, const char *code)
{
	/* The loop stores the depth only when it leaves a frame or calls a tracer. */
	if (LIKELY(FIELD(int, frame, FRAME_STACK_DEPTH_3_10) <= 0) ||
	    FIELD(char, frame, FRAME_STATE_3_10) != STATE_EXECUTING_3_10)
		return true;
	ptrdiff_t next = (FIELD(int, frame, python.layout.frame_position) + 1) * (ptrdiff_t)INSTRUCTION_BYTES;
	return FIELD(uint8_t, FIELD(char *, code, CODE_INSTRUCTIONS_3_10), BYTES_DATA + next) != YIELD_FROM_3_10;
}

/* Likewise. Such a generator still has the mark from when it last ran. */
ALWAYS_INLINE bool is_entry_3_11(const char *frame, const char *outer_cframe)
{
	return FIELD(bool, frame, FRAME_IS_ENTRY_3_11) &&
	       FIELD(char *, frame, python.layout.frame_previous) ==
		       (outer_cframe ? FIELD(char *, outer_cframe, CFRAME_FRAME_3_11) : NULL);
}

/* Fails for a frame that runs no code. */
ALWAYS_INLINE bool read_frame(struct frame_chain *chain, const char *frame, enum python_scheme scheme)
{
	if (scheme >= PYTHON_3_12 && FIELD(char, frame, python.layout.frame_owner) >= OWNED_BY_LOOP) {
		place_frames(chain, frame);
		return true;
	}
	const char *code =
		(const char *)(FIELD(uintptr_t, frame, python.layout.frame_code) & ~(uintptr_t)REFERENCE_TAG);
	const char *position = load_position(&chain->reader, frame, code, scheme);
	/* From 3.13 the only static code is the interpreter's own glue. */
	if (scheme >= PYTHON_PUBLISHED && (uintptr_t)code - python.start < python.end - python.start)
		return true;
	if (UNLIKELY(!runs_code(code, position, scheme)))
		return false;
	frame_reader_add(&chain->reader, frame, code, position);
	if (scheme >= PYTHON_3_12 || !chain->cframe)
		return true;
	size_t link = scheme == PYTHON_3_10 ? CFRAME_PREVIOUS_3_10 : CFRAME_PREVIOUS_3_11;
	const char *outer_cframe = unless_root(FIELD(char *, chain->cframe, link), chain->thread);
	if (scheme == PYTHON_3_10 ? is_entry_3_10(frame, code) : is_entry_3_11(frame, outer_cframe)) {
		place_frames(chain, chain->cframe);
		chain->cframe = outer_cframe;
	}
	return true;
}

ALWAYS_INLINE void read_frames(struct script_reading *reading, const char *thread, const char *frame,
			       const char *cframe, enum python_scheme scheme)
{
	const struct python_layout *layout = &python.layout;
	size_t frame_bytes =
		MAX(MAX(layout->frame_code, layout->frame_previous), MAX(layout->frame_position, layout->frame_owner)) +
		sizeof frame;
	struct frame_chain chain = { frame_reader_begin(reading), thread, unless_root(cframe, thread), reading->loop };
	struct frame_reader *reader = &chain.reader;
	reader->is_repeatable = scheme != PYTHON_UNTESTED;
	for (size_t steps = 0; frame && !keep_known(&chain, frame, scheme);) {
		if (!frame_reader_next(reader) ||
		    (scheme == PYTHON_UNTESTED &&
		     (++steps > (size_t)3 * WIRE_MAX_SCRIPT_FRAMES || !python_is_readable(frame, frame_bytes))) ||
		    !read_frame(&chain, frame, scheme)) {
			reader->is_repeatable = false;
			break;
		}
		frame = (const char *)frame_reader_load(reader, frame, layout->frame_previous);
	}
	if (UNLIKELY(reader->placed_count != reader->count)) {
		while (chain.host->outer)
			chain.host = chain.host->outer;
		frame_reader_place(reader, chain.host, NULL);
		reader->is_repeatable = false;
	}
	frame_reader_finish(reader);
}

/* A thread's state may have been lent to another thread, and up to 3.11 it stays registered even after another thread
 * has deleted it. So its frames are read only if they run here. Up to 3.12 its innermost CFrame shows that. */
ALWAYS_INLINE bool is_own_cframe(const struct script_reading *reading, const char *cframe)
{
	uintptr_t address = (uintptr_t)cframe;
	return LIKELY(address_range_holds(*reading->own_stack, address)) ||
	       host_of(reading->loop, cframe)->end - 1 - address < SAME_STACK_BYTES;
}

/* Later there is only a frame of the loop to go by, or else the GIL. A guessed frame is no sign of the loop. */
ALWAYS_INLINE bool runs_here(const struct script_reading *reading, const char *state)
{
	struct address_range code = python_runtime.landmarks.loop;
	for (const struct script_loop *loop = reading->loop; loop; loop = loop->outer)
		if (loop->address - (uint32_t)code.start < code.end - code.start)
			return true;
	return python.attached_state && python.attached_state() == state;
}

static void read_python(struct script_reading *reading)
{
	enum python_scheme scheme = python.layout.scheme;
	if (UNLIKELY(runtime_is_loaders_realloc(reading, python.loader)) && scheme >= PYTHON_PUBLISHED)
		return;
	const char *state = python.is_finalizing() ? NULL : python.thread_state();
	const char *top = state ? FIELD(char *, state, python.layout.thread_top) : NULL;
	const char *cframe = top && scheme == PYTHON_3_10 ? FIELD(char *, state, THREAD_CFRAME_3_10) : NULL;
	/* Shutdown frees the states of daemon threads under them, though not their frames. So the state counts
	 * only if the second look comes after the reads of it. */
	atomic_thread_fence(memory_order_acquire);
	if (!top || python.is_finalizing())
		return;
	if (scheme >= PYTHON_PUBLISHED ? !runs_here(reading, state) : !is_own_cframe(reading, cframe ?: top))
		return;
	reading->era = atomic_load_explicit(&deaths, memory_order_relaxed);
	if (scheme == PYTHON_3_10)
		read_frames(reading, state, top, cframe, PYTHON_3_10);
	else if (scheme == PYTHON_3_11)
		read_frames(reading, state, FIELD(char *, top, CFRAME_FRAME_3_11), top, PYTHON_3_11);
	else if (scheme == PYTHON_3_12)
		read_frames(reading, state, FIELD(char *, top, 0), NULL, PYTHON_3_12);
	else if (scheme == PYTHON_PUBLISHED)
		read_frames(reading, state, top, NULL, PYTHON_PUBLISHED);
	else
		read_frames(reading, state, top, NULL, PYTHON_UNTESTED);
}

static uint64_t identify_place(const void *code, const void *position)
{
	uint64_t place = runtime_hash(runtime_hash(0, (uintptr_t)code), (uintptr_t)position);
	return runtime_hash(place, (uint64_t)bindings << 32 | *deaths_at(code));
}

static uint64_t identify_python(const struct script_frame *frame)
{
	return identify_place(frame->code, frame->position);
}

static bool describe_python(UNUSED const struct script_reading *reading, const struct script_frame *frame,
			    struct line_bookmarks *bookmarks, struct script_text *text, uint32_t *line)
{
	python_name_frame(&python.layout, frame, text);
	*line = python_find_line(&python.layout, frame, identify_place(frame->code, NULL), bookmarks);
	return true;
}

struct runtime python_runtime = {
	.language = WIRE_PYTHON,
	.unknown_version_note =
		"Stacks have no Python frames: heaptrack reads those of CPython from 3.10 on, and this one "
		"is older, free-threaded, or laid out in a way that heaptrack does not know.",
	.telltale = "PyCode_Addr2Line",
	.bind = bind_python,
	.read = read_python,
	.identify = identify_python,
	.describe = describe_python,
};
