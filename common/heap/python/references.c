#include "common/heap/python/references.h"

#include "common/base/cleanup.h"

enum {
	LIST_ITEMS = 24,
	SET_MASK = 32,
	SET_TABLE = 40,
	SET_ENTRY_BYTES = 16,
	STRING_FIRST_POINTER = 40,
	BYTEARRAY_BYTES = 32,
	WEAK_REFERENCE_CALLBACK = 24,
	GENERATOR_FRAME_3_11 = 80,
	GENERATOR_FRAME = 72,
	/* Before the object's address. */
	MANAGED_DICT = 24,
	MANAGED_VALUES_3_11 = 32,
	/* In the first word of values, from 3.13. */
	VALUES_ARE_EMBEDDED = 0xff << 16,
	VALUES_VALID_SHIFT = 24,
	OWNED_BY_THREAD = 0,
};

enum { INTERPRETER_LIMIT = 4096, THREAD_LIMIT = 1 << 16, LOCAL_LIMIT = 1 << 16 };

struct listing {
	struct python *python;
	const struct reference_sink *sink;
	uint64_t object; /* 0 for a running frame. */
	const struct python_type *type;
};

static uint64_t field(const struct listing *listing, int64_t offset)
{
	return python_word(listing->python, listing->object + offset);
}

static void give(const struct listing *listing, uint64_t target, enum reference_kind kind, uint64_t name)
{
	if (target)
		listing->sink->take(listing->sink->context, target, kind, name);
}

static void list_entries(const struct listing *listing, uint64_t keys, uint64_t values, enum reference_kind kind)
{
	struct python *python = listing->python;
	struct python_entries entries = python_entries(python, keys, values);
	for (uint64_t i = 0; i < entries.count; i++) {
		uint64_t key = python_word(python, entries.first_key + i * entries.key_step);
		give(listing, python_word(python, entries.first_value + i * entries.value_step), kind, key);
		if (!values)
			give(listing, key, REFERENCE_UNNAMED, 0);
	}
}

/* A dictionary that has its values apart shares its keys with others. */
static void list_dict(const struct listing *listing)
{
	uint64_t keys = field(listing, PYTHON_DICT_KEYS), values = field(listing, PYTHON_DICT_VALUES);
	give(listing, keys, values ? REFERENCE_GUESS : REFERENCE_PART, 0);
	if (listing->python->minor_version < 13 || !(python_word(listing->python, values) & VALUES_ARE_EMBEDDED))
		give(listing, values, REFERENCE_PART, 0);
	list_entries(listing, keys, values, REFERENCE_VALUE);
}

static void list_array(const struct listing *listing, uint64_t array, uint64_t count, unsigned step,
		       enum reference_kind kind)
{
	count = python_take_items(listing->python, array, count, step);
	for (uint64_t i = 0; i < count; i++)
		give(listing, python_word(listing->python, array + i * step), kind, i);
}

/* Its items are in a chain of blocks. From 3.11 it also keeps a few empty ones. */
static void list_deque(const struct listing *listing)
{
	enum { FIRST_BLOCK = 24, FIRST_SLOT = 40, SPARE_COUNT = 72, SPARE_BLOCKS = 80, SPARE_LIMIT = 16 };
	enum { BLOCK_ITEMS = 8, BLOCK_SLOTS = 64, BLOCK_NEXT = 520 };
	struct python *python = listing->python;
	uint64_t count = field(listing, PYTHON_ITEM_COUNT), block = field(listing, FIRST_BLOCK);
	uint64_t slot = field(listing, FIRST_SLOT) % BLOCK_SLOTS;
	give(listing, block, REFERENCE_PART, 0);
	for (uint64_t i = 0; i < count && python_take_items(python, block, 1, PYTHON_WORD); i++, slot++) {
		if (slot == BLOCK_SLOTS) {
			block = python_word(python, block + BLOCK_NEXT);
			slot = 0;
			give(listing, block, REFERENCE_PART, 0);
		}
		give(listing, python_word(python, block + BLOCK_ITEMS + slot * PYTHON_WORD), REFERENCE_ITEM, i);
	}
	if (python->minor_version >= 11)
		list_array(listing, listing->object + SPARE_BLOCKS,
			   MIN(field(listing, SPARE_COUNT), (uint64_t)SPARE_LIMIT), PYTHON_WORD, REFERENCE_PART);
}

static void list_managed_attributes(const struct listing *listing)
{
	const struct python_type *type = listing->type;
	uint64_t dict = field(listing, -MANAGED_DICT), values = 0;
	if (listing->python->minor_version == 11) {
		values = field(listing, -MANAGED_VALUES_3_11);
	} else if (listing->python->minor_version == 12 && dict % 2) {
		values = dict + 1;
		dict = 0;
	} else if ((type->flags & PYTHON_INLINE_VALUES) && !dict &&
		   (uint8_t)(field(listing, (int64_t)type->basic_bytes) >> VALUES_VALID_SHIFT)) {
		values = listing->object + type->basic_bytes;
	}
	give(listing, dict, REFERENCE_DICT, 0);
	give(listing, values, REFERENCE_PART, 0);
	if (values)
		list_entries(listing, type->shared_keys, values, REFERENCE_ATTRIBUTE);
}

/* Where the pointer to its dictionary is, or 0. A negative offset counts from the end of an object of variable size. */
static uint64_t dict_offset_of(const struct listing *listing)
{
	const struct python_type *type = listing->type;
	if (type->flags & PYTHON_MANAGED_DICT)
		return 0;
	if (type->dict_offset >= 0)
		return type->dict_offset;
	uint64_t count = field(listing, PYTHON_ITEM_COUNT);
	count = (int64_t)count < 0 ? -count : count;
	return ALIGN_UP(type->basic_bytes + count * type->item_bytes, PYTHON_WORD) + type->dict_offset;
}

/* Gives the words between two offsets that nothing else has accounted for. */
static void guess(const struct listing *listing, uint64_t start, uint64_t end)
{
	const struct python_type *type = listing->type;
	uint64_t dict_offset = dict_offset_of(listing);
	start = ALIGN_UP(start, PYTHON_WORD);
	uint64_t count = start < end ? (end - start) / PYTHON_WORD : 0;
	count = python_take_items(listing->python, listing->object + start, count, PYTHON_WORD);
	for (uint64_t offset = start; count--; offset += PYTHON_WORD) {
		bool is_known = offset == dict_offset || (int64_t)offset == type->weak_list_offset;
		for (size_t i = 0; i < type->members.count && !is_known; i++)
			is_known = type->members.items[i].offset == offset;
		if (!is_known)
			give(listing, field(listing, (int64_t)offset), REFERENCE_GUESS, 0);
	}
}

/* Offsets in bytes. The names of locals are a tuple in the code object. */
struct frame_layout {
	uint8_t first_interpreter, first_thread, thread_top, cframe_frame;
	uint16_t previous, code, locals, local_names, code_name;
	uint8_t held[3]; /* The function, the mapping of a module's or class's variables, and the frame's object. */
	uint8_t owner;
};

static const struct frame_layout *frame_layout(const struct python *python)
{
	static const struct frame_layout layouts[] = {
		{ .code = 32, .locals = 352, .local_names = 72, .code_name = 112 },
		{ 40, 16, 56, 8, .previous = 48, .code = 32, .locals = 72, 96, 128, { 0, 24, 40 }, .owner = 69 },
		{ 40, 72, 56, 0, .previous = 8, .code = 0, .locals = 72, 96, 128, { 16, 40, 48 }, .owner = 70 },
		{ .thread_top = 72, .previous = 8, .code = 0, .locals = 72, 96, 128, { 16, 40, 48 }, .owner = 70 },
		{ .thread_top = 72, .previous = 8, .code = 0, .locals = 80, 96, 128, { 16, 40, 48 }, .owner = 74 },
	};
	return &layouts[MIN(python->minor_version, 14U) - 10];
}

/* From 3.14 a frame's pointers have a low bit if they are not counted, or are small integers. Whatever lent such an
 * object holds it. */
static void give_local(const struct listing *listing, uint64_t slot, enum reference_kind kind, const char *text)
{
	uint64_t target = python_word(listing->python, slot);
	if (target && target % PYTHON_WORD == 0)
		give(listing, target, kind, graph_string(listing->python->graph, text));
}

/* Returns where its named variables end, or 0 if it runs no code. */
static uint64_t list_frame(const struct listing *listing, uint64_t frame, enum reference_kind kind)
{
	struct python *python = listing->python;
	const struct frame_layout *layout = frame_layout(python);
	uint64_t code = ALIGN_DOWN(python_word(python, frame + layout->code), PYTHON_WORD);
	const struct python_type *code_type = python_type_of(python, code);
	uint64_t names = python_word(python, code + layout->local_names);
	const struct python_type *names_type = python_type_of(python, names);
	if (!code_type || code_type->shape != SHAPE_CODE || !names_type || names_type->shape != SHAPE_TUPLE)
		return 0;
	struct python_text function =
		python_string(python, python_word(python, code + layout->code_name), PYTHON_TEXT_BYTES);
	uint64_t count = MIN(python_word(python, names + PYTHON_ITEM_COUNT), (uint64_t)LOCAL_LIMIT);
	count = python_take_items(python, frame + layout->locals, count, PYTHON_WORD);
	for (uint64_t i = 0; i < count; i++) {
		uint64_t name = python_word(python, names + names_type->basic_bytes + i * PYTHON_WORD);
		AUTO_FREE char *text = must_format("local %s in %s",
						   python_string(python, name, PYTHON_TEXT_BYTES).text, function.text);
		give_local(listing, frame + layout->locals + i * PYTHON_WORD, kind, text);
	}
	if (!listing->object) {
		AUTO_FREE char *text = must_format("frame of %s", function.text);
		give_local(listing, frame + layout->code, kind, text);
		for (size_t i = 0; i < ARRAY_LENGTH(layout->held); i++)
			give_local(listing, frame + layout->held[i], kind, text);
	}
	return layout->locals + count * PYTHON_WORD;
}

/* Lists the fields of the built-in type that the object starts with. Returns the offsets that are left to guess at. */
static struct range list_shape(const struct listing *listing, uint64_t bytes)
{
	const struct python_type *type = listing->type;
	struct python *python = listing->python;
	struct range all = { PYTHON_HEAD_BYTES, type->flags & PYTHON_INLINE_VALUES ? type->basic_bytes : bytes };
	struct range added = { type->shape_bytes, type->item_bytes ? 0 : MIN(type->basic_bytes, bytes) };
	uint64_t count = field(listing, PYTHON_ITEM_COUNT);
	switch (type->shape) {
	case SHAPE_DICT:
		list_dict(listing);
		return added;
	case SHAPE_LIST:
		give(listing, field(listing, LIST_ITEMS), REFERENCE_PART, 0);
		list_array(listing, field(listing, LIST_ITEMS), count, PYTHON_WORD, REFERENCE_ITEM);
		return added;
	case SHAPE_TUPLE:
		count = MIN(count, bytes / PYTHON_WORD);
		list_array(listing, listing->object + type->shape_bytes, count, PYTHON_WORD, REFERENCE_ITEM);
		/* A named tuple from C may have more fields than items. */
		return (struct range){ type->shape_bytes + count * PYTHON_WORD, type->is_subclass ? all.end : 0 };
	case SHAPE_SET:
		give(listing, field(listing, SET_TABLE), REFERENCE_PART, 0);
		list_array(listing, field(listing, SET_TABLE), field(listing, SET_MASK) + 1, SET_ENTRY_BYTES,
			   REFERENCE_UNNAMED);
		return added;
	case SHAPE_DEQUE:
		list_deque(listing);
		return added;
	case SHAPE_STRING: {
		bool is_compact;
		uint64_t head_bytes = python_string_head_bytes(python, listing->object, &is_compact);
		guess(listing, STRING_FIRST_POINTER, head_bytes);
		if (!is_compact)
			give(listing, field(listing, (int64_t)head_bytes), REFERENCE_PART, 0);
		return added;
	}
	case SHAPE_BYTEARRAY:
		/* From 3.15 its bytes are in an object. */
		if (python->minor_version >= 15)
			return all;
		give(listing, field(listing, BYTEARRAY_BYTES), REFERENCE_PART, 0);
		return added;
	case SHAPE_WEAK_REFERENCE:
		guess(listing, WEAK_REFERENCE_CALLBACK, WEAK_REFERENCE_CALLBACK + PYTHON_WORD);
		return added;
	case SHAPE_INTEGER:
	case SHAPE_PLAIN_DATA:
		return added;
	case SHAPE_CODE:
		return (struct range){ all.start, MIN(type->basic_bytes, bytes) };
	case SHAPE_FRAME:
		if (python->minor_version > 10)
			return all;
		guess(listing, all.start, frame_layout(python)->locals);
		return (struct range){ list_frame(listing, listing->object, REFERENCE_LOCAL) ?: type->basic_bytes,
				       bytes };
	case SHAPE_GENERATOR: {
		if (python->minor_version == 10)
			return all;
		/* A finished one still has the pointers that it has let go of, so they count only as guesses. */
		uint64_t frame = python->minor_version == 11 ? GENERATOR_FRAME_3_11 : GENERATOR_FRAME;
		uint64_t locals = frame + frame_layout(python)->locals;
		guess(listing, all.start, MIN(locals, bytes));
		uint64_t named_end = list_frame(listing, listing->object + frame, REFERENCE_GUESS);
		return (struct range){ named_end ? frame + named_end : locals, bytes };
	}
	default:
		return all;
	}
}

void python_list_references(struct python *python, uint64_t object, uint64_t end, const struct python_type *type,
			    const struct reference_sink *sink)
{
	const struct listing *listing = &(struct listing){ python, sink, object, type };
	struct range rest = list_shape(listing, end - object);
	for (size_t i = 0; i < type->members.count; i++) {
		struct python_member member = type->members.items[i];
		bool is_item = type->shape == SHAPE_TUPLE && member.offset < rest.start;
		if (!is_item && member.offset < end - object)
			give(listing, field(listing, member.offset), REFERENCE_MEMBER, member.name);
	}
	if (type->flags & PYTHON_MANAGED_DICT)
		list_managed_attributes(listing);
	else if (type->dict_offset)
		give(listing, field(listing, (int64_t)dict_offset_of(listing)), REFERENCE_DICT, 0);
	if (type->flags & PYTHON_HEAP_TYPE)
		give(listing, type->address, REFERENCE_UNNAMED, 0);
	guess(listing, rest.start, rest.end);
}

static void list_thread(const struct listing *listing, uint64_t thread)
{
	struct python *python = listing->python;
	const struct frame_layout *layout = frame_layout(python);
	uint64_t frame = python_word(python, thread + layout->thread_top);
	if (python->minor_version < 13)
		frame = python_word(python, frame + layout->cframe_frame);
	for (; python_take_items(python, frame, 1, PYTHON_WORD);
	     frame = python_word(python, frame + layout->previous)) {
		uint8_t owner = 0;
		space_read(python->space, frame + layout->owner, &owner, sizeof owner);
		/* A generator's frame is listed with its object, and those on the C stack hold nothing. */
		if (owner == OWNED_BY_THREAD)
			list_frame(listing, frame, REFERENCE_LOCAL);
	}
}

void python_list_running_frames(struct python *python, const struct reference_sink *sink)
{
	/* From 3.13 the runtime starts with a table of offsets, which has these at the same places in every version. */
	enum { TABLE_FIRST_INTERPRETER = 40, TABLE_NEXT_INTERPRETER = 64, TABLE_FIRST_THREAD = 72 };
	enum { THREAD_NEXT = 8, THREAD_INTERPRETER = 16 };
	const struct frame_layout *layout = frame_layout(python);
	const struct listing listing = { .python = python, .sink = sink };
	uint64_t first_interpreter = layout->first_interpreter, first_thread = layout->first_thread, next = 0;
	if (python->minor_version == 10)
		return;
	if (python->minor_version >= 13) {
		first_interpreter = python_word(python, python->runtime + TABLE_FIRST_INTERPRETER);
		next = python_word(python, python->runtime + TABLE_NEXT_INTERPRETER);
		first_thread = python_word(python, python->runtime + TABLE_FIRST_THREAD);
	}
	uint64_t interpreter = python_word(python, python->runtime + first_interpreter);
	for (int i = 0; interpreter && i < INTERPRETER_LIMIT;
	     i++, interpreter = python_word(python, interpreter + next)) {
		uint64_t thread = python_word(python, interpreter + first_thread);
		for (int k = 0; k < THREAD_LIMIT && python_word(python, thread + THREAD_INTERPRETER) == interpreter;
		     k++, thread = python_word(python, thread + THREAD_NEXT))
			list_thread(&listing, thread);
	}
}
