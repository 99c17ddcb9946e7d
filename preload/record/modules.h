/* Tells the collector of each module before a stack names it, and notices when one is unloaded. */
#pragma once

#include <link.h>
#include <stdatomic.h>
#include <stdint.h>

struct thread;

struct module_table {
	_Atomic size_t count;
	struct known_module {
		const struct link_map *_Atomic map; /* NULL in a free slot. */
		uintptr_t start, end;
	} items[8192];
};

/* Announces every module now, while its file is still in place. Call inside the recorder, from the constructor. */
void modules_announce_all(struct thread *thread);

/* The loader frees a module's link_map after unmapping it, while it still holds its lock. That catches every unloading,
 * libc's own too, before the addresses can be reused. Call inside the recorder. */
void modules_note_loader_free(struct thread *thread, const void *block);
