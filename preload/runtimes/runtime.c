#include "preload/runtimes/runtime.h"

#include <string.h>

void *runtime_symbol(const struct image *image, const char *name)
{
	const ElfW(Sym) *symbol = image_find_symbol(image, name), *copy;
	struct image program;
	if (!symbol)
		return NULL;
	/* A program that links to the interpreter may hold the live copy of its variables. */
	if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && image_read(image_loader->r_map, &program) &&
	    (copy = image_find_symbol(&program, name)))
		return image_symbol_address(&program, copy);
	return image_symbol_address(image, symbol);
}

struct address_range runtime_function(const struct image *image, const char *name)
{
	const ElfW(Sym) *symbol = image_find_symbol(image, name);
	uintptr_t start = symbol ? (uintptr_t)image_symbol_address(image, symbol) : 0;
	return (struct address_range){ start, symbol ? start + symbol->st_size : 0 };
}

void script_text_add(struct script_text *text, const char *name)
{
	size_t length = strnlen(name, SCRIPT_NAME_BYTES - 1);
	memcpy(text->bytes + text->length, name, length);
	text->bytes[text->length + length] = '\0';
	text->length += length + 1;
}
