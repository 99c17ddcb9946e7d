#include "analyze/replay/allocator.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"

/* These also occur inside values, so they separate only where a variable's name follows. */
static const char separators[] = " ,:";

void allocators_deinit(struct allocators *allocators)
{
	for (size_t i = 0; i < allocators->count; i++) {
		struct allocator *allocator = &allocators->items[i];
		for (size_t j = 0; j < allocator->settings.count; j++)
			free(allocator->settings.items[j]);
		free(allocator->settings.items);
		free(allocator->name);
		free(allocator->library);
		free(allocator->file);
	}
	free(allocators->items);
}

bool allocator_is_setting(const char *text)
{
	size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
	return length > 0 && text[length] == '=';
}

/* Copies the text up to the next setting, and moves there. */
static char *take_part(const char **text)
{
	const char *start = *text, *end = start;
	while (*(end += strcspn(end, separators)) && !allocator_is_setting(end + strspn(end, separators)))
		end += strspn(end, separators);
	*text = end + strspn(end, separators);
	return must_strndup(start, end - start);
}

bool allocator_add_settings(struct allocator *allocator, const char *text, struct error *err)
{
	while (*text) {
		if (strncmp(text, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
			return fail(err, "LD_PRELOAD is not a setting: give the library's path to --allocator");
		*ARRAY_APPEND(&allocator->settings) = take_part(&text);
	}
	return true;
}

bool allocators_add(struct allocators *allocators, const char *text, struct error *err)
{
	if (!*text || allocator_is_setting(text))
		return fail(err, "--allocator needs a name or a path first, as in glibc,MALLOC_ARENA_MAX=2");
	struct allocator *allocator = ARRAY_APPEND(allocators);
	*allocator = (struct allocator){ .name = take_part(&text) };
	return allocator_add_settings(allocator, text, err);
}

char *allocator_label(const struct allocator *allocator)
{
	struct buffer label = { 0 };
	buffer_printf(&label, "%s", allocator->name);
	for (size_t i = 0; i < allocator->settings.count; i++)
		buffer_printf(&label, ",%s", allocator->settings.items[i]);
	return label.bytes;
}
