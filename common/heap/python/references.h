/* Lists what a Python object, or a running function, refers to. */
#pragma once

#include "common/heap/python/interpreter.h"

enum __attribute__((packed)) reference_kind {
	REFERENCE_GUESS, /* A word of unknown meaning, which may be no pointer at all. It may be named as a local is. */
	REFERENCE_PART,  /* To memory that is the object's own, such as a list's array. */
	/* The rest are counted in the target's reference count. What `name` holds for each is given here. */
	REFERENCE_UNNAMED,
	REFERENCE_DICT,      /* To the dictionary of its attributes. */
	REFERENCE_MEMBER,    /* The id of the attribute's name among the graph's strings. */
	REFERENCE_ATTRIBUTE, /* The address of the attribute's name. */
	REFERENCE_VALUE,     /* The address of its key. */
	REFERENCE_ITEM,      /* Its index. */
	REFERENCE_LOCAL,     /* The id of a text such as "local cache in main". */
};

struct reference_sink {
	void (*take)(void *context, uint64_t target, enum reference_kind kind, uint64_t name);
	void *context;
};

/* `end` is that of the object's block. */
void python_list_references(struct python *python, uint64_t object, uint64_t end, const struct python_type *type,
			    const struct reference_sink *sink);

/* Gives a REFERENCE_LOCAL for each thing that the frames of all threads hold. In 3.10 it gives none, as frames are
 * objects there. */
void python_list_running_frames(struct python *python, const struct reference_sink *sink);
