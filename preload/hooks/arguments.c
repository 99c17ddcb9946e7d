#include "preload/hooks/arguments.h"

#include <string.h>

#include "preload/platform/system.h"

/* Neighbours mostly share a page, so the latest good one is not asked about again. */
static bool can_read(const void *pointer, uintptr_t *good_page)
{
	uintptr_t page = (uintptr_t)pointer / MACHINE_MIN_PAGE_BYTES;
	if (page != *good_page && system_probe((uintptr_t)pointer) == SYSTEM_UNREADABLE)
		return false;
	*good_page = page;
	return true;
}

static bool can_read_text(const char *text, uintptr_t *good_page)
{
	for (size_t bytes; can_read(text, good_page); text += bytes) {
		bytes = MACHINE_MIN_PAGE_BYTES - (uintptr_t)text % MACHINE_MIN_PAGE_BYTES;
		if (memchr(text, '\0', bytes))
			return true;
	}
	return false;
}

static bool can_read_list(char *const *list)
{
	uintptr_t list_page = UINTPTR_MAX, text_page = UINTPTR_MAX;
	for (; can_read(list, &list_page) && can_read((const char *)(list + 1) - 1, &list_page); list++) {
		if (!*list)
			return true;
		if (!can_read_text(*list, &text_page))
			break;
	}
	return false;
}

bool arguments_are_readable(const char *path, char *const *arguments, char *const *environment)
{
	return (!path || can_read_text(path, &(uintptr_t){ UINTPTR_MAX })) &&
	       (!arguments || can_read_list(arguments)) && (!environment || can_read_list(environment));
}
