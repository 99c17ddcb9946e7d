#include "common/heap/python/interpreter.h"

#include "common/base/cleanup.h"

enum { FIRST_MINOR = 10, LAST_MINOR = 15 };

enum {
	TYPE_NAME = 24,
	TYPE_BASIC_SIZE = 32,
	TYPE_ITEM_SIZE = 40,
	TYPE_FLAGS = 168,
	TYPE_WEAK_LIST_OFFSET = 208,
	TYPE_MEMBERS = 240,
	TYPE_BASE = 256,
	TYPE_DICT = 264,
	TYPE_DICT_OFFSET = 288,
	TYPE_IS_READY = 1 << 12,
	TYPE_IS_METATYPE_BIT = 31,

	MEMBER_BYTES = 40,
	MEMBER_KIND = 8,
	MEMBER_OFFSET = 16,
	MEMBER_OBJECT = 6,
	MEMBER_OBJECT_OR_UNSET = 16,

	STRING_STATE = 32,
	STRING_INTERNED_BITS = 3,
	STRING_IS_COMPACT = 1 << 5,
	STRING_IS_ASCII = 1 << 6,
};

enum { METATYPE_LIMIT = 8, BASE_LIMIT = 64, MEMBER_LIMIT = 4096, BASIC_LIMIT_BYTES = 1 << 24, SEARCHED_ENTRIES = 4096 };

static const struct {
	const char *name;
	enum python_shape shape;
} shapes[] = {
	{ "dict", SHAPE_DICT },
	{ "frozendict", SHAPE_DICT },
	{ "list", SHAPE_LIST },
	{ "tuple", SHAPE_TUPLE },
	{ "set", SHAPE_SET },
	{ "frozenset", SHAPE_SET },
	{ "collections.deque", SHAPE_DEQUE },
	{ "str", SHAPE_STRING },
	{ "int", SHAPE_INTEGER },
	{ "bytes", SHAPE_PLAIN_DATA },
	{ "float", SHAPE_PLAIN_DATA },
	{ "complex", SHAPE_PLAIN_DATA },
	{ "bytearray", SHAPE_BYTEARRAY },
	{ "type", SHAPE_TYPE },
	{ "module", SHAPE_MODULE },
	{ "weakref", SHAPE_WEAK_REFERENCE },
	{ "weakproxy", SHAPE_WEAK_REFERENCE },
	{ "weakcallableproxy", SHAPE_WEAK_REFERENCE },
	{ "weakref.ReferenceType", SHAPE_WEAK_REFERENCE },
	{ "weakref.ProxyType", SHAPE_WEAK_REFERENCE },
	{ "weakref.CallableProxyType", SHAPE_WEAK_REFERENCE },
	{ "code", SHAPE_CODE },
	{ "frame", SHAPE_FRAME },
	{ "generator", SHAPE_GENERATOR },
	{ "coroutine", SHAPE_GENERATOR },
	{ "async_generator", SHAPE_GENERATOR },
};

static bool read_for_elf(void *space, uint64_t address, void *bytes, size_t length)
{
	return space_read(space, address, bytes, length);
}

static uint64_t find_symbol(struct address_space *space, const struct space_module *module, const char *name)
{
	Elf64_Sym symbol;
	bool found = elf_image_find_symbol(&(struct elf_memory){ read_for_elf, space }, &module->image, name, &symbol);
	return found ? module->image.bias + symbol.st_value : 0;
}

bool python_init(struct python *python, struct address_space *space, struct graph *graph)
{
	*python = (struct python){ .space = space, .graph = graph };
	size_t index = 0;
	while (index < space->modules.count && !find_symbol(space, &space->modules.items[index], "PyCode_Addr2Line"))
		index++;
	if (index == space->modules.count)
		return false;
	const struct space_module *module = &space->modules.items[index];
	/* Py_Version came with 3.11, and Py_NewRef with 3.10. */
	uint64_t version = python_word(python, find_symbol(space, module, "Py_Version"));
	python->minor_version = version ? version >> 16 & 0xff : find_symbol(space, module, "Py_NewRef") ? 10 : 0;
	python->runtime = find_symbol(space, module, "_PyRuntime");
	uint64_t head_bytes = python_word(python, find_symbol(space, module, "PyBaseObject_Type") + TYPE_BASIC_SIZE);
	if (python->minor_version >= FIRST_MINOR && python->minor_version <= LAST_MINOR &&
	    head_bytes == PYTHON_HEAD_BYTES)
		return true;
	graph_note(graph, true,
		   "Python's objects are plain blocks here, or missing, and hold one another through the collector's "
		   "lists: heaptrack knows those of CPython 3.%d to 3.%d, not free-threaded.",
		   FIRST_MINOR, LAST_MINOR);
	return false;
}

void python_deinit(struct python *python)
{
	for (size_t i = 0; i < python->types.count; i++) {
		free(python->types.items[i]->members.items);
		free(python->types.items[i]);
	}
	free(python->types.items);
	pair_map_deinit(&python->type_ids);
}

uint64_t python_take_items(struct python *python, uint64_t array, uint64_t count, unsigned item_bytes)
{
	if (!count || count > UINT32_MAX || !process_maps_find(&python->space->maps, array) ||
	    !process_maps_find(&python->space->maps, array + (count - 1) * item_bytes))
		return 0;
	count = MIN(count, python->items_left);
	python->items_left -= count;
	return count;
}

static struct python_text c_string(struct python *python, uint64_t address)
{
	struct python_text name = { "" };
	for (size_t i = 0; i + 1 < sizeof name.text && space_read(python->space, address + i, &name.text[i], 1); i++)
		if (!name.text[i])
			break;
	return name;
}

bool python_string_is_interned(struct python *python, uint64_t string)
{
	return python_word(python, string + STRING_STATE) & STRING_INTERNED_BITS;
}

uint64_t python_string_head_bytes(struct python *python, uint64_t string, bool *is_compact)
{
	uint64_t state = python_word(python, string + STRING_STATE);
	*is_compact = state & STRING_IS_COMPACT;
	if (*is_compact && (state & STRING_IS_ASCII))
		return python->minor_version < 12 ? 48 : 40;
	return python->minor_version < 12 ? 72 : 56;
}

static size_t put_utf8(char *out, uint32_t point)
{
	if (point < 0x80 || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) {
		*out = (char)(point && point < 0x80 ? point : '?');
		return 1;
	}
	unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
	out[0] = (char)(0xff80 >> more | point >> 6 * more);
	for (unsigned i = 1; i <= more; i++)
		out[i] = (char)(0x80 | (point >> 6 * (more - i) & 0x3f));
	return more + 1;
}

struct python_text python_string(struct python *python, uint64_t object, size_t limit_bytes)
{
	enum { IS_STRING_BIT = 28, ROOM_BYTES = sizeof(uint32_t) + sizeof "..." };
	struct python_text out = { "" };
	/* The flag spares python_type_at(), which reads strings itself. */
	if (!(python_word(python, python_word(python, object + PYTHON_TYPE) + TYPE_FLAGS) >> IS_STRING_BIT & 1))
		return out;
	bool is_compact;
	uint64_t points = object + python_string_head_bytes(python, object, &is_compact);
	if (!is_compact)
		points = python_word(python, points);
	uint64_t width = python_word(python, object + STRING_STATE) >> 2 & 7;
	uint64_t length = width <= sizeof(uint32_t) ? python_word(python, object + PYTHON_ITEM_COUNT) : 0;
	for (size_t i = 0, used = 0; i < length; i++) {
		uint32_t point = 0;
		if (used >= MIN(limit_bytes, sizeof out.text - ROOM_BYTES) ||
		    !space_read(python->space, points + i * width, &point, width)) {
			memcpy(out.text + used, "...", sizeof "...");
			break;
		}
		used += put_utf8(out.text + used, point);
	}
	return out;
}

struct python_entries python_entries(struct python *python, uint64_t keys, uint64_t values)
{
	enum { HASHED_ENTRY_BYTES = 24, STRING_ENTRY_BYTES = 16 };
	uint64_t header = python_word(python, keys + PYTHON_WORD), count, entries;
	bool has_hashes = true;
	if (python->minor_version == 10) {
		/* The header is the number of indices, which are as wide as they need to be. */
		count = python_word(python, keys + 32);
		entries = keys + 40 + header * (header <= 0xff ? 1 : header <= 0xffff ? 2 : 4);
	} else {
		/* Its bytes are the logarithms of the indices' number and of their size, and the kind of keys. */
		count = python_word(python, keys + 24);
		entries = keys + 32 + (UINT64_C(1) << (header >> 8 & 63));
		has_hashes = !(header >> 16 & 0xff);
	}
	unsigned step = has_hashes ? HASHED_ENTRY_BYTES : STRING_ENTRY_BYTES;
	uint64_t first_key = entries + (has_hashes ? PYTHON_WORD : 0);
	if (values && python->minor_version >= 13) {
		count = MIN(count, python_word(python, values) & 0xff);
		values += PYTHON_WORD;
	}
	return (struct python_entries){ python_take_items(python, entries, count, step), first_key,
					values ? values : first_key + PYTHON_WORD, step, values ? PYTHON_WORD : step };
}

uint64_t python_dict_find(struct python *python, uint64_t dict, const char *key)
{
	/* A search has a bound of its own, and one dictionary may be searched for each of its values. */
	uint64_t items_left = python->items_left;
	python->items_left = SEARCHED_ENTRIES;
	struct python_entries entries = python_entries(python, python_word(python, dict + PYTHON_DICT_KEYS),
						       python_word(python, dict + PYTHON_DICT_VALUES));
	python->items_left = items_left;
	for (uint64_t i = 0; i < entries.count; i++) {
		uint64_t candidate = python_word(python, entries.first_key + i * entries.key_step);
		if (python_word(python, candidate + PYTHON_ITEM_COUNT) == strlen(key) &&
		    strcmp(python_string(python, candidate, PYTHON_TEXT_BYTES).text, key) == 0)
			return python_word(python, entries.first_value + i * entries.value_step);
	}
	return 0;
}

/* The type of a type makes types, and leads in a few steps to `type`, which is its own. */
static bool is_type(struct python *python, uint64_t address)
{
	uint64_t basic_bytes = python_word(python, address + TYPE_BASIC_SIZE);
	if (basic_bytes < PYTHON_HEAD_BYTES || basic_bytes > BASIC_LIMIT_BYTES ||
	    !(python_word(python, address + TYPE_FLAGS) & TYPE_IS_READY))
		return false;
	for (int step = 0; step < METATYPE_LIMIT; step++) {
		uint64_t metatype = python_word(python, address + PYTHON_TYPE);
		if (!(python_word(python, metatype + TYPE_FLAGS) >> TYPE_IS_METATYPE_BIT & 1))
			return false;
		if (metatype == address)
			return true;
		address = metatype;
	}
	return false;
}

/* Where a heap type has the keys that its instances share. Its qualified name comes just before. */
static uint64_t shared_keys_offset(const struct python *python)
{
	return python->minor_version < 12 ? 872 : python->minor_version < 15 ? 880 : 888;
}

/* As in a traceback: with its module, unless that is the main program or the built-ins. */
static uint32_t name_type(struct python *python, const struct python_type *type)
{
	struct python_text name = c_string(python, python_word(python, type->address + TYPE_NAME));
	if (!(type->flags & PYTHON_HEAP_TYPE) || strchr(name.text, '.'))
		return graph_string(python->graph, *name.text ? name.text : "[unnamed type]");
	uint64_t qualified = python_word(python, type->address + shared_keys_offset(python) - PYTHON_WORD);
	uint64_t module_name = python_dict_find(python, python_word(python, type->address + TYPE_DICT), "__module__");
	struct python_text full = python_string(python, qualified, PYTHON_TEXT_BYTES);
	struct python_text module = python_string(python, module_name, PYTHON_TEXT_BYTES);
	bool is_plain = !*module.text || strcmp(module.text, "__main__") == 0 || strcmp(module.text, "builtins") == 0;
	AUTO_FREE char *text = must_format("%s%s%s", is_plain ? "" : module.text, is_plain ? "" : ".",
					   *full.text ? full.text : name.text);
	return graph_string(python->graph, text);
}

static void add_members(struct python *python, struct python_type *type, uint64_t member)
{
	for (int i = 0; i < MEMBER_LIMIT && python_word(python, member); i++, member += MEMBER_BYTES) {
		uint32_t kind = python_word(python, member + MEMBER_KIND);
		uint64_t offset = python_word(python, member + MEMBER_OFFSET);
		/* Some types show their dictionary, or the list of weak references to them, as a member too. */
		bool is_new = (kind == MEMBER_OBJECT || kind == MEMBER_OBJECT_OR_UNSET) &&
			      offset >= PYTHON_HEAD_BYTES && offset < BASIC_LIMIT_BYTES &&
			      (int64_t)offset != type->dict_offset && (int64_t)offset != type->weak_list_offset &&
			      type->members.count < MEMBER_LIMIT;
		for (size_t k = 0; is_new && k < type->members.count; k++)
			is_new = type->members.items[k].offset != offset;
		if (is_new) {
			uint32_t name = graph_string(python->graph, c_string(python, python_word(python, member)).text);
			*ARRAY_APPEND(&type->members) = (struct python_member){ offset, name };
		}
	}
}

static void inherit(struct python *python, struct python_type *type, uint64_t base)
{
	add_members(python, type, python_word(python, base + TYPE_MEMBERS));
	/* A script's or an extension's class can have any name. Of Python's own types only the deque's is on the heap,
	 * from 3.12, and it is immutable. */
	uint64_t flags = python_word(python, base + TYPE_FLAGS);
	if (type->shape || ((flags & PYTHON_HEAP_TYPE) && !(flags & PYTHON_IMMUTABLE_TYPE)))
		return;
	struct python_text name = c_string(python, python_word(python, base + TYPE_NAME));
	for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++) {
		if (strcmp(name.text, shapes[i].name) == 0 &&
		    (!(flags & PYTHON_HEAP_TYPE) || shapes[i].shape == SHAPE_DEQUE)) {
			type->shape = shapes[i].shape;
			type->shape_bytes = python_word(python, base + TYPE_BASIC_SIZE);
			type->is_subclass = base != type->address;
		}
	}
}

static struct python_type *read_type(struct python *python, uint64_t address)
{
	struct python_type *type = must_calloc(1, sizeof *type);
	*type = (struct python_type){ .address = address,
				      .flags = python_word(python, address + TYPE_FLAGS),
				      .basic_bytes = python_word(python, address + TYPE_BASIC_SIZE),
				      .item_bytes = python_word(python, address + TYPE_ITEM_SIZE),
				      .dict_offset = (int64_t)python_word(python, address + TYPE_DICT_OFFSET),
				      .weak_list_offset =
					      (int64_t)python_word(python, address + TYPE_WEAK_LIST_OFFSET) };
	/* Earlier versions had other uses for these bits, or none. */
	type->flags &= ~(uint64_t)((python->minor_version < 11 ? PYTHON_MANAGED_DICT : 0) |
				   (python->minor_version < 12 ? PYTHON_MANAGED_WEAKREF : 0) |
				   (python->minor_version < 13 ? PYTHON_INLINE_VALUES : 0));
	type->prefix_bytes = (type->flags & PYTHON_HAS_GC ? PYTHON_GC_LINK_BYTES : 0) +
			     (type->flags & (PYTHON_MANAGED_DICT | PYTHON_MANAGED_WEAKREF) ? 2 * PYTHON_WORD : 0);
	if (type->flags & PYTHON_HEAP_TYPE)
		type->shared_keys = python_word(python, address + shared_keys_offset(python));
	type->name = name_type(python, type);
	for (int step = 0; address && step < BASE_LIMIT; step++, address = python_word(python, address + TYPE_BASE))
		inherit(python, type, address);
	return type;
}

const struct python_type *python_type_at(struct python *python, uint64_t address)
{
	uint32_t id = pair_map_get(&python->type_ids, address, 0);
	if (id)
		return python->types.items[id - 1];
	if (!is_type(python, address))
		return NULL;
	struct python_type *type = read_type(python, address);
	*ARRAY_APPEND(&python->types) = type;
	pair_map_set(&python->type_ids, address, 0, python->types.count);
	return type;
}
