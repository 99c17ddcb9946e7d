#include "preload/record/modules.h"

#include <dlfcn.h>
#include <string.h>

#include "preload/platform/image.h"
#include "preload/record/recorder.h"

#define SLOT_CLAIMED ((const struct link_map *)1)

static struct known_module *find(struct module_table *table, const void *map)
{
	for (size_t i = 0, count = MIN(table->count, ARRAY_LENGTH(table->items)); i < count; i++)
		if (table->items[i].map == map)
			return &table->items[i];
	return NULL;
}

static struct known_module *claim_slot(struct module_table *table)
{
	for (;;) {
		struct known_module *slot = find(table, NULL);
		const struct link_map *empty = NULL;
		if (slot && atomic_compare_exchange_strong(&slot->map, &empty, SLOT_CLAIMED))
			return slot;
		if (!slot && atomic_fetch_add(&table->count, 1) >= ARRAY_LENGTH(table->items))
			return NULL;
	}
}

static void send_module(struct thread *thread, const struct image *image)
{
	size_t path_length = strnlen(image->map->l_name, WIRE_MAX_TEXT_BYTES - 1);
	size_t words = (sizeof(struct wire_module) + path_length) / sizeof(uint64_t) + 1;
	uint64_t *record = recorder_begin(thread, 1 + words);
	if (!record)
		return;
	record[0] = wire_head(WIRE_MODULE, words, 0);
	struct wire_module *module = memset(record + 1, 0, words * sizeof *record);
	module->start = image->start;
	module->end = image->end;
	module->bias = image->map->l_addr;
	module->is_profiler = image->map->l_ld == _DYNAMIC;
	const uint8_t *build_id;
	size_t build_id_bytes = image_build_id(image, &build_id);
	if (build_id_bytes && build_id_bytes <= sizeof module->build_id) {
		module->build_id_bytes = build_id_bytes;
		memcpy(module->build_id, build_id, build_id_bytes);
	}
	memcpy(module->path, image->map->l_name, path_length);
	lane_commit(&thread->lane, record + 1 + words);
}

/* Two threads may announce one module; the collector takes the second for what it is. */
static bool announce(struct thread *thread, const struct link_map *map)
{
	struct module_table *table = &thread->recording->modules;
	struct image image;
	if (find(table, map) || !image_read(map, &image))
		return false;
	send_module(thread, &image);
	scripts_note_module(thread, &image);
	struct known_module *slot = claim_slot(table);
	if (!slot) {
		recording_stop(thread->recording, WIRE_STOP_LIMIT);
		return false;
	}
	slot->start = image.start;
	slot->end = image.end;
	if (thread->sampling)
		connection_filter[wire_filter_slot((uintptr_t)map)] = UINT8_MAX;
	slot->map = map;
	return true;
}

void modules_announce_all(struct thread *thread)
{
	for (const struct link_map *map = recorder_loader->r_map; map; map = map->l_next)
		announce(thread, map);
	lane_wait_until_drained(&thread->lane);
}

union step walk_learn_step(struct walk *walk, uintptr_t address)
{
	struct thread *thread = (struct thread *)((char *)walk - offsetof(struct thread, walk));
	struct dl_find_object found;
	/* Generated code comes and goes, so its steps are not remembered. */
	if (_dl_find_object((void *)(address - 1), &found) != 0)
		return STEP_BY_FRAME_POINTER;
	/* The collector opens the file through this process, which might otherwise be gone by then. */
	if (announce(thread, found.dlfo_link_map))
		lane_wait_until_drained(&thread->lane);
	union step step = step_learn(found.dlfo_eh_frame, address, &walk->cfi);
	step_cache_add(&thread->recording->steps, address, step);
	return step;
}

void modules_note_loader_free(struct thread *thread, const void *block)
{
	struct known_module *module;
	while ((module = find(&thread->recording->modules, block))) {
		step_cache_forget(&thread->recording->steps, module->start, module->end);
		scripts_note_unload(&thread->recording->scripts, module->start);
		recorder_send(thread, WIRE_UNLOAD, module->start, NULL, 0);
		module->map = NULL;
		recording_advance_epoch();
	}
}
