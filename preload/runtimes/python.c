/* CPython's frames. Only its own thread changes a stack, and the code on it is immutable and held, so a stack can be
 * read without the GIL. The interpreter's functions for frames allocate, so the structures are read directly. */
#include <string.h>

#include "preload/runtimes/runtime.h"

/* Offsets in bytes. */
struct layout {
	unsigned minor_version;
	uint8_t thread_top; /* The innermost _PyCFrame, or from 3.13 the innermost frame. */
	uint8_t frame_code, frame_previous, code_bytecode, ascii_text, compact_text;
};

static const struct layout layouts[] = {
	{ 11, .thread_top = 56, .frame_code = 32, .frame_previous = 48, 184, 48, 72 },
	{ 12, .thread_top = 56, .frame_code = 0, .frame_previous = 8, 192, 40, 56 },
	{ 13, .thread_top = 72, .frame_code = 0, .frame_previous = 8, 200, 40, 56 },
};

enum {
	OBJECT_TYPE = 8,
	TYPE_BASIC_SIZE = 32,
	TYPE_DEALLOC = 48,
	STRING_LENGTH = 16,
	STRING_STATE = 32,
	STRING_IS_COMPACT = 1 << 5,
	STRING_IS_ASCII = 1 << 6,
	CODE_FILE = 112,
	CODE_NAME = 128,
	FRAME_INSTRUCTION = 56,
	/* 3.11 marks the first frame of each call of the loop, and keeps a _PyCFrame on the C stack for it. */
	FRAME_IS_ENTRY = 68,
	CFRAME_FRAME = 8,
	CFRAME_PREVIOUS = 16,
	/* Later versions put a frame of their own on the C stack. */
	FRAME_OWNER = 70,
	OWNED_BY_C_STACK = 3,
};

typedef void destructor(void *object);

static struct {
	struct layout layout;
	const char *(*thread_state)(void);
	int (*is_finalizing)(void);
	int (*line_at)(const void *code, int offset);
	const void *code_type;
	uintptr_t start, end;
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
	const unsigned long *version = runtime_symbol(image, "Py_Version");
	char *code_type = runtime_symbol(image, "PyCode_Type");
	bool is_final_release = version && (*version & 0xf0) == 0xf0;
	const struct layout *layout = NULL;
	for (size_t i = 0; is_final_release && i < ARRAY_LENGTH(layouts); i++)
		if (*version >> 16 == (3 << 8 | layouts[i].minor_version))
			layout = &layouts[i];
	/* Free-threaded and reference-tracing builds have larger object heads. */
	if (!layout || !code_type || FIELD(size_t, code_type, TYPE_BASIC_SIZE) != layout->code_bytecode)
		return false;
	python.layout = *layout;
	python.code_type = code_type;
	python.start = image->elf.start;
	python.end = image->elf.end;
	python.thread_state = runtime_symbol(image, "PyGILState_GetThisThreadState");
	python.is_finalizing = runtime_symbol(image, "Py_IsFinalizing") ?: runtime_symbol(image, "_Py_IsFinalizing");
	python.line_at = runtime_symbol(image, "PyCode_Addr2Line");
	if (!python.thread_state || !python.is_finalizing)
		return false;
	watch_code_deaths(image, code_type);
	bindings++;
	return true;
}

/* Goes outwards from `host` to the native frame that holds this address. */
ALWAYS_INLINE const struct script_loop *host_of(const struct script_reading *reading, const struct script_loop *host,
						const void *stack_address)
{
	while (host != reading->loops && host->end <= (uintptr_t)stack_address)
		host--;
	return host;
}

ALWAYS_INLINE void read_frames(struct script_reading *reading, const char *frame, const char *cframe, unsigned minor)
{
	const struct layout layout = layouts[minor - layouts[0].minor_version];
	struct script_frame *next = reading->frames, *unplaced = next, *end = next + WIRE_MAX_SCRIPT_FRAMES;
	const struct script_loop *host = &reading->loops[reading->loop_count - 1];
	for (; frame && next != end; frame = FIELD(char *, frame, layout.frame_previous)) {
		const char *code = FIELD(char *, frame, layout.frame_code), *entry = NULL;
		if (minor > 11 && FIELD(char, frame, FRAME_OWNER) == OWNED_BY_C_STACK) {
			entry = frame;
		} else if (minor < 13 || (uintptr_t)code - python.start >= python.end - python.start) {
			/* The only static code of 3.13 is the interpreter's own glue. */
			if (UNLIKELY(!code || FIELD(void *, code, OBJECT_TYPE) != python.code_type))
				break;
			next->code = code;
			next++->position = FIELD(void *, frame, FRAME_INSTRUCTION);
		}
		if (minor == 11 && FIELD(bool, frame, FRAME_IS_ENTRY) && cframe) {
			entry = cframe;
			cframe = FIELD(char *, cframe, CFRAME_PREVIOUS);
		}
		if (entry)
			for (host = host_of(reading, host, entry); unplaced != next; unplaced++)
				unplaced->host = host->depth;
	}
	for (; unplaced != next; unplaced++)
		unplaced->host = reading->loops->depth;
	reading->count = next - reading->frames;
}

static void read_python(struct script_reading *reading)
{
	unsigned minor = python.layout.minor_version;
	const char *state = python.is_finalizing() ? NULL : python.thread_state();
	const char *top = state ? FIELD(char *, state, python.layout.thread_top) : NULL;
	/* Shutdown frees the states of daemon threads under them, though not their frames. */
	if (!top || python.is_finalizing())
		return;
	reading->era = atomic_load_explicit(&deaths, memory_order_relaxed);
	if (minor == 11)
		read_frames(reading, FIELD(char *, top, CFRAME_FRAME), top, 11);
	else if (minor == 12)
		read_frames(reading, FIELD(char *, top, 0), NULL, 12);
	else
		read_frames(reading, top, NULL, 13);
}

static uint64_t identify_python(const struct script_frame *frame)
{
	uint64_t place = runtime_hash(runtime_hash(0, (uintptr_t)frame->code), (uintptr_t)frame->position);
	return runtime_hash(place, (uint64_t)bindings << 32 | *deaths_at(frame->code));
}

static char *put_utf8(char *out, uint32_t point)
{
	/* Python keeps the bytes of a file name that is not UTF-8 as these. */
	if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
		*out++ = (char)(point ?: '?');
		return out;
	}
	unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
	*out++ = (char)(0xff80 >> more | point >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return out;
}

static void add_string(struct script_text *text, const char *string)
{
	uint8_t state = FIELD(uint8_t, string, STRING_STATE), width = state >> 2 & 7;
	const char *points = string + (state & STRING_IS_ASCII ? python.layout.ascii_text : python.layout.compact_text);
	/* An instance of a subclass of str points to its text. */
	if (!(state & STRING_IS_COMPACT))
		points = FIELD(char *, string, python.layout.compact_text);
	char *out = text->bytes + text->length, *limit = out + SCRIPT_NAME_BYTES - sizeof(uint32_t);
	for (size_t i = 0, length = points ? FIELD(size_t, string, STRING_LENGTH) : 0; i < length && out < limit; i++)
		out = put_utf8(out, width == 1   ? FIELD(uint8_t, points, i)
				    : width == 2 ? FIELD(uint16_t, points, 2 * i)
						 : FIELD(uint32_t, points, 4 * i));
	*out++ = '\0';
	text->length = out - text->bytes;
}

static bool describe_python(UNUSED const struct script_reading *reading, const struct script_frame *frame,
			    struct script_text *text, uint32_t *line)
{
	const char *code = frame->code;
	add_string(text, FIELD(char *, code, CODE_NAME));
	add_string(text, FIELD(char *, code, CODE_FILE));
	int found = python.line_at(code, (int)((const char *)frame->position - (code + python.layout.code_bytecode)));
	/* Some instructions have no line. A negative offset gives the function's first. */
	*line = found > 0 ? found : python.line_at(code, -1);
	return true;
}

struct runtime python_runtime = {
	.language = WIRE_PYTHON,
	.unknown_version_note = "Stacks have no Python frames: heaptrack reads those of CPython 3.11, 3.12 and 3.13 "
				"(not free-threaded), and this is another version.",
	.telltale = "PyCode_Addr2Line",
	.bind = bind_python,
	.read = read_python,
	.identify = identify_python,
	.describe = describe_python,
};
