#include "common/heap/class_names.h"

#include <ctype.h>

#include "common/base/cleanup.h"
#include "common/heap/data_symbols.h"

enum { NAME_LIMIT_BYTES = 4096 };

static char *class_of_vtable_symbol(const char *symbol)
{
	static const char prefix[] = "vtable for ";
	AUTO_FREE char *readable = demangle_data_name(symbol);
	return strncmp(readable, prefix, strlen(prefix)) == 0 ? must_strdup(readable + strlen(prefix)) : NULL;
}

static bool read_mangled_name(struct address_space *space, uint64_t address, char *name, size_t room)
{
	for (size_t length = 0; length < room && space_read(space, address + length, &name[length], 1); length++) {
		if (!name[length])
			return length > 0;
		if (!isgraph((unsigned char)name[length]))
			return false;
	}
	return false;
}

/* A type_info is an object itself: its own class tells it from other data, even in a stripped file. */
static bool is_type_info(struct address_space *space, uint64_t address)
{
	static const char abi_namespace[] = "N10__cxxabiv1";
	uint64_t own_type_info = space_word(space, space_word(space, address) - sizeof address);
	char name[sizeof abi_namespace - 1];
	return space_read(space, space_word(space, own_type_info + sizeof address), name, sizeof name) &&
	       memcmp(name, abi_namespace, sizeof name) == 0;
}

static char *class_of_type_info(struct address_space *space, uint64_t type_info)
{
	char symbol[NAME_LIMIT_BYTES] = "_ZTV";
	char *name = symbol + strlen(symbol);
	if (!space_module_at(space, type_info) || !is_type_info(space, type_info) ||
	    !read_mangled_name(space, space_word(space, type_info + sizeof type_info), name,
			       sizeof symbol - (name - symbol)))
		return NULL;
	/* A star marks a type that is local to its file. */
	if (*name == '*')
		memmove(name, name + 1, strlen(name));
	return class_of_vtable_symbol(symbol);
}

char *class_name_from_vtable(struct address_space *space, uint64_t first_word)
{
	/* Before the functions stand the offset to the whole object, 0 at its start, and its type_info. */
	if (first_word % sizeof first_word || space_word(space, first_word - 2 * sizeof first_word))
		return NULL;
	char *name = class_of_type_info(space, space_word(space, first_word - sizeof first_word));
	if (name)
		return name;
	const char *symbol = space_data_symbol(space, first_word - sizeof first_word);
	return symbol && strncmp(symbol, "_ZTV", 4) == 0 ? class_of_vtable_symbol(symbol) : NULL;
}
