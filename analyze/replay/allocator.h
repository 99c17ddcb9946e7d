/* An allocator to try: a library, and the settings that go into its environment. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

struct allocator {
	char *name;    /* As it was given. */
	char *library; /* Set once it is found: what to preload, empty for glibc. */
	char *file;    /* Likewise: the file that serves the calls. */
	ARRAY(char *) settings;
};

struct allocators {
	struct allocator *items;
	size_t count, capacity;
};

void allocators_deinit(struct allocators *allocators);

/* Whether the text starts as NAME=VALUE does. */
bool allocator_is_setting(const char *text);

/* Adds one from text such as "jemalloc,MALLOC_CONF=narenas:1,tcache:false". */
bool allocators_add(struct allocators *allocators, const char *text, struct error *err);

/* Adds one or more NAME=VALUE. */
bool allocator_add_settings(struct allocator *allocator, const char *text, struct error *err);

/* Its name and settings. The caller frees it. */
char *allocator_label(const struct allocator *allocator);
