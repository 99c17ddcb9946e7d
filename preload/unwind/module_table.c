#include "preload/unwind/module_table.h"

#include "preload/unwind/musl/missing_tables.h"

#define SLOT_CLAIMED ((const struct link_map *)1)

struct known_module *module_table_find(struct module_table *table, const void *map)
{
	for (size_t i = 0, count = MIN(table->count, ARRAY_LENGTH(table->items)); i < count; i++)
		if (table->items[i].map == map)
			return &table->items[i];
	return NULL;
}

bool module_table_add(struct module_table *table, const struct image *image)
{
	struct known_module *slot;
	for (;;) {
		const struct link_map *empty = NULL;
		slot = module_table_find(table, NULL);
		if (slot && atomic_compare_exchange_strong(&slot->map, &empty, SLOT_CLAIMED))
			break;
		if (!slot && atomic_fetch_add(&table->count, 1) >= ARRAY_LENGTH(table->items))
			return false;
	}
	const struct elf_image *elf = &image->elf;
	slot->range = (struct address_range){ elf->start, elf->end };
	slot->tables = (struct cfi_module){ elf->bias, elf->segments, elf->segment_count, elf->unwind_header, 0 };
	if (LIBC_IS_MUSL && !elf->unwind_header)
		slot->tables.first_entry = missing_tables_find_start(&slot->tables);
	slot->may_be_guessed = false;
	slot->has_false_signal_marks = false;
	slot->map = image->map;
	return true;
}
