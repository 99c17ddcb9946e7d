/* Reads a CPython's types, strings and dictionaries from an address space. Nothing there is trusted: what cannot be
 * read counts as 0, and every count has a bound. Not thread-safe. */
#pragma once

#include "common/heap/address_space.h"
#include "common/heap/graph.h"

/* Offsets in bytes that all versions share. */
enum { PYTHON_WORD = 8, PYTHON_TYPE = 8, PYTHON_ITEM_COUNT = 16, PYTHON_HEAD_BYTES = 16, PYTHON_GC_LINK_BYTES = 16 };

enum python_type_flag {
	PYTHON_INLINE_VALUES = 1 << 2,
	PYTHON_MANAGED_WEAKREF = 1 << 3,
	PYTHON_MANAGED_DICT = 1 << 4,
	PYTHON_IMMUTABLE_TYPE = 1 << 8,
	PYTHON_HEAP_TYPE = 1 << 9,
	PYTHON_HAS_GC = 1 << 14,
};

/* The built-in type whose layout an object starts with, where that matters. */
enum python_shape {
	SHAPE_OTHER,
	SHAPE_DICT,
	SHAPE_LIST,
	SHAPE_TUPLE,
	SHAPE_SET,
	SHAPE_DEQUE,
	SHAPE_STRING,
	SHAPE_INTEGER,
	SHAPE_PLAIN_DATA, /* It holds no pointers. */
	SHAPE_BYTEARRAY,
	SHAPE_TYPE,
	SHAPE_MODULE,
	SHAPE_WEAK_REFERENCE,
	SHAPE_CODE,
	SHAPE_FRAME,
	SHAPE_GENERATOR,
};

/* An attribute that is a pointer to an object, at a fixed place. Names are ids of the graph's strings. */
struct python_member {
	uint32_t offset, name;
};

struct python_type {
	uint64_t address, flags, shared_keys;
	uint32_t name;
	enum python_shape shape;
	bool is_subclass;      /* Of the type that gives it its shape. */
	uint32_t prefix_bytes; /* What its objects have before their address. */
	uint64_t basic_bytes, item_bytes;
	uint64_t shape_bytes; /* The basic size of the type that gives it its shape. */
	int64_t dict_offset, weak_list_offset;
	ARRAY(struct python_member) members;
};

struct python {
	struct address_space *space;
	struct graph *graph; /* Keeps the names. */
	unsigned minor_version;
	uint64_t runtime;    /* The address of _PyRuntime. */
	uint64_t items_left; /* Bounds the work that damaged counts can cause. */
	ARRAY(struct python_type *) types;
	struct pair_map type_ids;
};

/* Returns false if the process has no CPython that can be read. If it has another, the graph gets a note. */
bool python_init(struct python *python, struct address_space *space, struct graph *graph);
void python_deinit(struct python *python);

static inline uint64_t python_word(struct python *python, uint64_t address)
{
	return address % PYTHON_WORD ? 0 : space_word(python->space, address);
}

/* NULL if there is no type at the address. Valid until python_deinit(). */
const struct python_type *python_type_at(struct python *python, uint64_t address);

static inline const struct python_type *python_type_of(struct python *python, uint64_t object)
{
	return python_type_at(python, python_word(python, object + PYTHON_TYPE));
}

/* How many of an array's items to read: all, or none if they cannot all be there. */
uint64_t python_take_items(struct python *python, uint64_t array, uint64_t count, unsigned item_bytes);

enum { PYTHON_TEXT_BYTES = 100 };

struct python_text {
	char text[PYTHON_TEXT_BYTES];
};

/* The start of a str in UTF-8, ending in "..." if it is cut. Empty for any other object. */
struct python_text python_string(struct python *python, uint64_t object, size_t limit_bytes);

bool python_string_is_interned(struct python *python, uint64_t string);

/* Where a str's fields end, and its text begins if that follows them. */
uint64_t python_string_head_bytes(struct python *python, uint64_t string, bool *is_compact);

/* A dictionary's entries. Its values are among them, or else in an array of their own. */
struct python_entries {
	uint64_t count, first_key, first_value;
	unsigned key_step, value_step;
};

/* `values` is 0, or the dictionary's or instance's pointer to its own values. */
struct python_entries python_entries(struct python *python, uint64_t keys, uint64_t values);

enum { PYTHON_DICT_KEYS = 32, PYTHON_DICT_VALUES = 40 };

/* The value for a key that is a str, or 0. */
uint64_t python_dict_find(struct python *python, uint64_t dict, const char *key);
