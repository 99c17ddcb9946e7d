/* Ruby's frames. Names, lines and the state of the VM come from its exported functions. The control frames are read
 * directly: rb_profile_frames() looks up every line at every call, and does not say which loop runs a frame. */
#include <string.h>

#include "preload/runtimes/frame_reader.h"
#include "preload/runtimes/ruby_compaction.h"

struct layout {
	int major_version, minor_version;
	uint8_t thread_context, frame_bytes, nil;
	bool has_lagging_pc; /* See place_in_leaf(). */
};

static const struct layout layouts[] = {
	{ 3, 1, .thread_context = 40, .frame_bytes = 64, .nil = 8, .has_lagging_pc = true },
	{ 3, 2, .thread_context = 48, .frame_bytes = 64, .nil = 4, .has_lagging_pc = true },
	{ 3, 3, .thread_context = 48, .frame_bytes = 56, .nil = 4 },
	{ 3, 4, .thread_context = 48, .frame_bytes = 56, .nil = 4 },
	{ 4, 0, .thread_context = 48, .frame_bytes = 56, .nil = 4 },
};

/* Offsets in bytes, alike in all of those versions. */
enum {
	OBJECT_DATA = 32,
	THREAD_VM = 32,
	VM_RACTORS = 8,
	VM_RACTOR_COUNT = 24,
	CONTEXT_STACK = 0,
	CONTEXT_STACK_WORDS = 8,
	CONTEXT_FRAME = 16,
	CONTEXT_THREAD = 48,
	FRAME_PC = 0,
	FRAME_ISEQ = 16,
	FRAME_ENVIRONMENT = 32,
	ENVIRONMENT_METHOD = -16,
	METHOD_NAME = 24,
	ISEQ_BODY = 16,
	BODY_WORDS = 4,
	BODY_INSTRUCTIONS = 8,
};

/* The flags of a frame, and of an object. */
enum {
	FRAME_STARTS_LOOP = 0x20,
	FRAME_IS_C = 0x80,
	FRAME_TYPE_MASK = 0x7fff0001,
	FRAME_TOP = 0x44440001,
	FRAME_C_METHOD = 0x55550001,
	FRAME_DUMMY = 0x79990001,
	OBJECT_SUBTYPE_MASK = 0xf01f,
	OBJECT_METHOD_ENTRY = 0x601a,
	OBJECT_TYPE_MASK = 0x1f,
	OBJECT_STRING = 5,
};

typedef uintptr_t ruby_value;

static struct {
	struct layout layout;
	int (*is_ruby_thread)(void), (*has_gvl)(void), (*during_gc)(void);
	size_t (*gc_count)(void);
	const char *(*current_thread)(void);
	ruby_value (*label)(const void *iseq), (*path)(const void *iseq), (*id_name)(uintptr_t id);
	unsigned (*line_at)(const void *iseq, size_t position);
	const char *(*string_bytes)(ruby_value *string);
	const ruby_value *thread_class;
	const char *const *exported_vm; /* NULL from 3.3. */
	uintptr_t start, end;
	struct address_range loader;
	const char *_Atomic vm;
	_Atomic bool knows_loop, has_ended;
} ruby;

static bool bind_ruby(const struct image *image)
{
	const int *version = runtime_symbol(image, "ruby_api_version");
	const struct layout *layout = NULL;
	for (size_t i = 0; version && i < ARRAY_LENGTH(layouts); i++)
		if (version[0] == layouts[i].major_version && version[1] == layouts[i].minor_version)
			layout = &layouts[i];
	if (!layout)
		return false;
	ruby.layout = *layout;
	ruby.start = image->elf.start;
	ruby.end = image->elf.end;
	ruby.vm = NULL;
	/* The child of a `fork` with a block ends by it. */
	ruby_runtime.landmarks.exit = runtime_function(image, "ruby_stop");
	ruby_runtime.landmarks.teardown = runtime_function(image, "ruby_vm_destruct");
	ruby.knows_loop = ruby.has_ended = false;
	libc_find_module(image_loader->r_brk, &ruby.loader);
	ruby.is_ruby_thread = runtime_symbol(image, "ruby_native_thread_p");
	ruby.has_gvl = runtime_symbol(image, "ruby_thread_has_gvl_p");
	ruby.during_gc = runtime_symbol(image, "rb_during_gc");
	ruby.gc_count = runtime_symbol(image, "rb_gc_count");
	ruby.current_thread = runtime_symbol(image, "rb_thread_current");
	ruby.label = runtime_symbol(image, "rb_profile_frame_label");
	ruby.path = runtime_symbol(image, "rb_profile_frame_path");
	ruby.id_name = runtime_symbol(image, "rb_id2str");
	ruby.line_at = runtime_symbol(image, "rb_iseq_line_no");
	ruby.string_bytes = runtime_symbol(image, "rb_string_value_ptr");
	ruby.exported_vm = runtime_symbol(image, "ruby_current_vm_ptr");
	ruby.thread_class = runtime_symbol(image, "rb_cThread");
	return ruby.is_ruby_thread && ruby.has_gvl && ruby.during_gc && ruby.gc_count && ruby.current_thread &&
	       ruby.label && ruby.path && ruby.id_name && ruby.line_at && ruby.string_bytes && ruby.thread_class &&
	       ruby_compaction_watch(ruby.during_gc, image->map);
}

/* The VM frees its main thread and empties its list of Ractors before it runs the extensions' last hooks. The
 * native stack shows that too, even before the VM is known, but a walk may end short of it in generated code. */
static bool is_torn_down(void)
{
	const char *vm = ruby.vm ?: ruby.exported_vm ? *ruby.exported_vm : NULL;
	return vm && FIELD(char *, vm, VM_RACTORS) == vm + VM_RACTORS;
}

static bool can_read_frames(struct script_reading *reading)
{
	if (runtime_is_loaders_realloc(reading, ruby.loader))
		return false;
	if (!*ruby.thread_class || ruby.has_ended || is_torn_down())
		return false;
	if (LIKELY(ruby.has_gvl()))
		return !ruby.during_gc();
	if (!reading->needs_finish)
		reading->needs_finish = ruby.is_ruby_thread() && ruby_compaction_hold_off();
	return reading->needs_finish;
}

/* The calling thread's execution context, or NULL when its frames cannot be read safely. */
static const char *readable_context(struct script_reading *reading)
{
	if (!can_read_frames(reading))
		return NULL;
	const char *object = ruby.current_thread(), *thread = object ? FIELD(char *, object, OBJECT_DATA) : NULL;
	const char *context = thread ? FIELD(char *, thread, ruby.layout.thread_context) : NULL;
	if (!context || FIELD(char *, context, CONTEXT_THREAD) != thread || !FIELD(char *, context, CONTEXT_STACK))
		return NULL;
	if (UNLIKELY(!ruby.vm)) {
		ruby.vm = FIELD(char *, thread, THREAD_VM);
		reading->watched_block = (uintptr_t)ruby.vm;
	}
	return context;
}

static const uintptr_t *instructions_of(const void *iseq)
{
	return FIELD(uintptr_t *, FIELD(char *, iseq, ISEQ_BODY), BODY_INSTRUCTIONS);
}

/* The loop has no exported symbol, but each instruction is the address of its code in the loop. */
static NOINLINE void find_loop(struct script_reading *reading, const void *iseq)
{
	uintptr_t address = *instructions_of(iseq);
	if (!atomic_exchange(&ruby.knows_loop, true) && address >= ruby.start && address < ruby.end)
		reading->address_in_loop = address;
}

/* A frame's program counter is taken to point past the running instruction. But up to 3.2, an instruction that calls no
 * method, such as one that copies a literal, moves it only afterwards. Each instruction is the address of its code, so
 * the place from which the loop has called shows which of the two runs. */
static const void *place_in_leaf(const struct script_frame *frame, const struct script_loop *loop)
{
	enum { LEAF_CODE_BYTES = 192, INSTRUCTION_WORDS = 4 };
	const uintptr_t *first = instructions_of(frame->code), *next = frame->position;
	size_t index = ((uintptr_t)next - (uintptr_t)first) / sizeof *next;
	if (index >= FIELD(uint32_t, FIELD(char *, frame->code, ISEQ_BODY), BODY_WORDS))
		return next;
	uint32_t distance = loop->address - (uint32_t)*next;
	if (distance > LEAF_CODE_BYTES)
		return next;
	/* The code of the instruction before may lie closer still. Its operands point outside the interpreter. */
	for (size_t back = 1; back <= MIN(index, (size_t)INSTRUCTION_WORDS); back++)
		if (first[index - back] - ruby.start < ruby.end - ruby.start)
			return loop->address - (uint32_t)first[index - back] < distance ? next : next + 1;
	return next + 1;
}

/* Returns whether the frame is the first that its call of the loop has run. */
ALWAYS_INLINE bool read_frame(struct frame_reader *reader, const char *frame)
{
	const char *environment = (const char *)frame_reader_load(reader, frame, FRAME_ENVIRONMENT);
	uintptr_t flags = frame_reader_load(reader, environment, 0), type = flags & FRAME_TYPE_MASK;
	if (type == FRAME_C_METHOD)
		frame_reader_add(reader, frame,
				 (const void *)frame_reader_load(reader, environment, ENVIRONMENT_METHOD), NULL);
	if (type == FRAME_C_METHOD || flags & FRAME_IS_C || type == FRAME_DUMMY)
		return false;
	/* A place vouches for its code. Compiled code may not have stored one yet. */
	uintptr_t position = frame_reader_load(reader, frame, FRAME_PC) ?: frame_reader_load(reader, frame, FRAME_ISEQ);
	const void *iseq = FIELD(void *, frame, FRAME_ISEQ);
	if (!iseq)
		return false;
	frame_reader_add(reader, frame, iseq, (const void *)position);
	if (UNLIKELY(!ruby.knows_loop))
		find_loop(reader->reading, iseq);
	/* The frame under which an extension is loaded has the flag, but no place and no loop. */
	return flags & FRAME_STARTS_LOOP && !(type == FRAME_TOP && position == (uintptr_t)iseq);
}

static void read_ruby(struct script_reading *reading)
{
	const char *context = readable_context(reading);
	if (!context)
		return;
	/* Code is freed and moved only by a collection, but one that is under way can hand an address out again. New
	 * code is allocated, though: this thread would be seen without the old frame, or another would move the clock.
	 */
	reading->era = reading->clock << 24 ^ ruby.gc_count();
	const char *frame = FIELD(char *, context, CONTEXT_FRAME);
	const char *bottom = FIELD(char *, context, CONTEXT_STACK) +
			     FIELD(size_t, context, CONTEXT_STACK_WORDS) * sizeof(ruby_value);
	struct frame_reader reader = frame_reader_begin(reading);
	const struct script_loop *loop = reading->loop;
	/* The innermost frame's place is not as sure as a caller's. So it is always read anew. */
	for (size_t step = ruby.layout.frame_bytes; frame && frame < bottom && frame_reader_next(&reader);
	     frame += step) {
		const struct known_frame *known = reader.count ? frame_reader_find(&reader, frame) : NULL;
		if (known && known->anchor == bottom && frame_reader_confirm(&reader, known) &&
		    frame_reader_keep(&reader, known, loop))
			break;
		bool starts_loop = read_frame(&reader, frame);
		frame_reader_place(&reader, loop, bottom);
		loop = starts_loop && loop->outer ? loop->outer : loop;
	}
	frame_reader_finish(&reader);
	/* Nor may a later reading keep it as a caller. */
	reading->known->count -= reading->known->count != 0;
	if (ruby.layout.has_lagging_pc && reading->count && reading->frames->position)
		reading->frames->position = place_in_leaf(reading->frames, reading->loop);
}

static const char *text_of(ruby_value string)
{
	bool is_object = string && string != ruby.layout.nil && string % sizeof string == 0;
	return is_object && (FIELD(uintptr_t, string, 0) & OBJECT_TYPE_MASK) == OBJECT_STRING
		       ? ruby.string_bytes(&string)
		       : "";
}

static uint32_t line_of(const struct script_frame *frame)
{
	size_t next = ((uintptr_t)frame->position - (uintptr_t)instructions_of(frame->code)) / sizeof(uintptr_t);
	bool is_inside = next && next <= FIELD(uint32_t, FIELD(char *, frame->code, ISEQ_BODY), BODY_WORDS);
	int line = (int)ruby.line_at(frame->code, is_inside ? next - 1 : 0);
	return MAX(line, 0);
}

static uintptr_t method_id(const void *method)
{
	bool is_method = (FIELD(uintptr_t, method, 0) & OBJECT_SUBTYPE_MASK) == OBJECT_METHOD_ENTRY;
	return is_method ? FIELD(uintptr_t, method, METHOD_NAME) : 0;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	size_t length = strnlen(text, SCRIPT_NAME_BYTES);
	uint64_t word = 0;
	if (length < sizeof word) {
		for (size_t i = 0; i < length; i++)
			word = word << 8 | (uint8_t)text[i];
	} else {
		for (size_t i = 0; i + sizeof word < length; i += sizeof word) {
			memcpy(&word, text + i, sizeof word);
			hash = runtime_hash(hash, word);
		}
		memcpy(&word, text + length - sizeof word, sizeof word);
	}
	return runtime_hash(hash + length, word);
}

/* By content, since no address is sure to keep its meaning. The id of a method's name is never reused. */
static uint64_t identify_ruby(const struct script_frame *frame)
{
	if (!frame->position)
		return runtime_hash(UINT64_MAX, method_id(frame->code));
	uint64_t hash = hash_text(runtime_hash(0, line_of(frame)), text_of(ruby.label(frame->code)));
	return hash_text(hash, text_of(ruby.path(frame->code)));
}

static bool describe_ruby(const struct script_reading *reading, const struct script_frame *frame,
			  UNUSED struct line_bookmarks *bookmarks, struct script_text *text, uint32_t *line)
{
	if (frame->position) {
		const char *path = text_of(ruby.path(frame->code));
		script_text_add(text, text_of(ruby.label(frame->code)));
		script_text_add(text, path);
		/* Without a line, Ruby's built-in methods leave the blame to their callers, as those in C do. */
		*line = strncmp(path, "<internal:", strlen("<internal:")) == 0 ? 0 : line_of(frame);
		return true;
	}
	/* The table of names may be the block that has just moved. It needs the GVL, and among Ractors a lock. */
	bool can_look_up =
		!reading->realloc_caller && !reading->needs_finish && FIELD(unsigned, ruby.vm, VM_RACTOR_COUNT) <= 1;
	uintptr_t id = can_look_up ? method_id(frame->code) : 0;
	const char *name = id ? text_of(ruby.id_name(id)) : "";
	script_text_add(text, *name ? name : "[C method]");
	script_text_add(text, "");
	return can_look_up;
}

static void before_ruby_free(const void *block)
{
	if (UNLIKELY(block == ruby.vm))
		ruby.has_ended = true;
}

static bool ruby_generation(uint32_t *count)
{
	if (!ruby.vm || ruby.has_ended)
		return false;
	*count = ruby.gc_count();
	return true;
}

struct runtime ruby_runtime = {
	.language = WIRE_RUBY,
	.unknown_version_note =
		"Stacks have no Ruby frames: heaptrack reads those of Ruby 3.1 to 3.4 and 4.0, and this "
		"is another version.",
	.telltale = "rb_profile_frames",
	.bind = bind_ruby,
	.read = read_ruby,
	.finish = ruby_compaction_allow,
	.identify = identify_ruby,
	.describe = describe_ruby,
	.before_free = before_ruby_free,
	.generation = ruby_generation,
};
