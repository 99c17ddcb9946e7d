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

/* Python's greenlets take turns on one stack, and each keeps only the part below where it began. */
static struct address_range find_coroutine_start(const struct image *image)
{
	static const char *const names[] = {
		"_ZN8greenlet12UserGreenlet15inner_bootstrapEP9_greenletP7_object",
		("_ZN8greenlet12UserGreenlet15inner_bootstrapERNS_4refs14_OwnedGreenletI9_greenletXadL_ZNS1_"
		 "15GreenletCheckerEPvEEEERNS1_14OwnedReferenceI7_objectXadL_ZNS1_11NoOpCheckerES4_EEEE"),
	};
	for (size_t i = 0; image->elf.end && i < ARRAY_LENGTH(names); i++) {
		const ElfW(Sym) *symbol = image_find_symbol(image, names[i]);
		uintptr_t start = symbol ? image->elf.bias + symbol->st_value : 0;
		if (symbol)
			return (struct address_range){ start, start + symbol->st_size };
	}
	return (struct address_range){ 0 };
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
	slot->coroutine_start = find_coroutine_start(image);
	slot->may_be_guessed = false;
	slot->has_false_signal_marks = false;
	slot->map = image->map;
	return true;
}
