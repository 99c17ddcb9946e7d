#include "common/allocators/named_entries.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/allocators/entry_table.h"

static bool move_arguments(struct entry_shape *shape, const char *position)
{
	uint8_t *arguments[] = { &shape->block, &shape->size, &shape->count, &shape->alignment };
	if (*position < '1' || *position > '0' + ENTRY_MAX_ARGUMENTS || position[1])
		return false;
	for (size_t i = 0; i < sizeof arguments / sizeof *arguments; i++)
		if (*arguments[i] && (*arguments[i] += *position - '1') > ENTRY_MAX_ARGUMENTS)
			return false;
	return true;
}

static bool parse_item(struct named_entry *entry, char *item, struct error *err)
{
	const char *role = strsep(&item, "=");
	const struct known_entry *known = entry_table_find(role, GROUP_ANY);
	if (!item || !*item || *item == ':')
		return fail(err, "--hook needs a list like malloc=NAME,free=NAME, and '%.100s' names no function",
			    role);
	if (!known)
		return fail(err,
			    "--hook does not know the role '%.100s'; "
			    "use malloc, calloc, realloc, memalign, posix_memalign or free",
			    role);
	*entry = (struct named_entry){ strsep(&item, ":"), .shape = known->shape };
	/* Another allocator may well keep something of its own in a new block, and cannot be asked for its size. */
	entry->shape.flags &= ~ENTRY_UNWRITTEN;
	entry->shape.flags |= entry->shape.action == ENTRY_FREES ? ENTRY_TAKES_ANY_POINTER : 0;
	if (item && !move_arguments(&entry->shape, item))
		return fail(err, "--hook needs a position after '%.100s:' that keeps its arguments within the first %d",
			    entry->name, ENTRY_MAX_ARGUMENTS);
	if (!isdigit((unsigned char)*entry->name))
		return true;
	char *end;
	entry->address = strtoull(entry->name, &end, 16);
	return (entry->address && !*end) ||
	       fail(err, "--hook needs a symbol or a hexadecimal address, and '%.100s' is neither", entry->name);
}

bool named_entries_parse(struct named_entries *named, const char *text, struct error *err)
{
	*named = (struct named_entries){ .hooks_none = text && strcmp(text, "none") == 0 };
	if (!text || !*text || named->hooks_none)
		return true;
	if (strlen(text) >= sizeof named->text)
		return fail(err, "--hook takes at most %zu bytes; give addresses for long names",
			    sizeof named->text - 1);
	memcpy(named->text, text, strlen(text));
	bool allocates = false, frees = false;
	for (char *rest = named->text, *item; (item = strsep(&rest, ","));) {
		if (named->count == NAMED_ENTRIES_MAX)
			return fail(err, "--hook takes at most %d functions", NAMED_ENTRIES_MAX);
		struct named_entry *entry = &named->items[named->count++];
		if (!parse_item(entry, item, err))
			return false;
		named->has_address |= entry->address != 0;
		allocates |= entry->shape.action != ENTRY_FREES;
		frees |= entry->shape.action == ENTRY_FREES || entry->shape.action == ENTRY_RESIZES;
	}
	if (!frees)
		return fail(err, "--hook needs free=NAME as well, or every block would count as leaked");
	return allocates || fail(err, "--hook needs a function that allocates as well, such as malloc=NAME");
}
