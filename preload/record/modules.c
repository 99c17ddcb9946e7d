#include "preload/record/modules.h"

#include <string.h>

#include "preload/platform/hook.h"
#include "preload/record/sampler.h"
#include "preload/record/scripts.h"
#include "preload/unwind/libunwind.h"

/* Takes the segment of the module's constants if it has one, and otherwise its first. The first has the table of
 * symbols, and a change to that splits its mapping. That of the code would not do, since programs move theirs to huge
 * pages. */
static void choose_segment(const struct image *image, struct wire_module *module)
{
	FOR_EACH_SEGMENT (segment, &image->elf) {
		if (segment->p_type != PT_LOAD || (module->segment_end && segment->p_flags != PF_R))
			continue;
		module->segment_start = image->elf.bias + segment->p_vaddr;
		module->segment_end = module->segment_start + segment->p_filesz;
	}
}

static void send_module(struct sender *sender, const struct image *image)
{
	size_t path_length = strnlen(image->map->l_name, WIRE_MAX_TEXT_BYTES - 1);
	size_t words = (sizeof(struct wire_module) + path_length) / sizeof(uint64_t) + 1;
	uint64_t *record = sender_begin(sender, 1 + words);
	if (!record)
		return;
	record[0] = wire_head(WIRE_MODULE, words, 0);
	struct wire_module *module = memset(record + 1, 0, words * sizeof *record);
	module->start = image->elf.start;
	module->end = image_own_end(image);
	module->bias = image->map->l_addr;
	choose_segment(image, module);
	module->is_profiler = image->map->l_ld == _DYNAMIC;
	const uint8_t *build_id;
	size_t build_id_bytes = image_build_id(image, &build_id);
	if (build_id_bytes && build_id_bytes <= sizeof module->build_id) {
		module->build_id_bytes = build_id_bytes;
		memcpy(module->build_id, build_id, build_id_bytes);
	}
	memcpy(module->path, image->map->l_name, path_length);
	lane_commit(&sender->lane, record + 1 + words);
}

/* Two threads may announce one module; the collector takes the second for what it is. */
static bool announce(struct sender *sender, const struct link_map *map)
{
	struct image image;
	if (image_read(map, &image)) {
		send_module(sender, &image);
		scripts_note_module(sender, &image);
	} else {
		image.elf = (struct elf_image){ 0 };
	}
	if (sender->sampling)
		sampler_watch_block((uintptr_t)map);
	/* From now on, each sender looks at the state of the other namespaces too. */
	if (libc_next_namespace(image_loader))
		epoch_advance();
	if (module_table_add(&sender->walk.tables->modules, &image))
		return true;
	sender_stop_recording(sender, WIRE_STOP_LIMIT);
	return false;
}

void modules_announce_all(struct sender *sender)
{
	for (const struct link_map *map = image_loader->r_map; map; map = map->l_next)
		if (!module_table_find(&sender->walk.tables->modules, map))
			announce(sender, map);
	sender_wait(sender);
}

static bool is_installed(const char *path)
{
	static const char *const folders[] = { "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/local/lib/" };
	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
		if (strncmp(path, folders[i], strlen(folders[i])) == 0)
			return !strstr(path, "/../");
	return false;
}

/* Whether the collector will find the module's file, and know it for the right one, even once the process has gone. It
 * looks for an allocator's unknown functions only in a file that is still mapped. */
static bool can_be_found_later(const struct sender *sender, const struct link_map *map)
{
	struct image image;
	const uint8_t *build_id;
	return (sender->lane.header->flags & WIRE_SHARES_FILES) && !sender->lane.fifo && is_installed(map->l_name) &&
	       image_read(map, &image) && image_build_id(&image, &build_id) && !hooks_is_known_allocator(&image);
}

/* A wait takes as long as the collector needs for all earlier records, which is milliseconds while a program starts. */
static bool announce_late(struct sender *sender, const struct link_map *map)
{
	if (!announce(sender, map))
		return false;
	if (!can_be_found_later(sender, map))
		return sender_wait(sender);
	lane_wake_collector(sender->lane.header);
	return true;
}

bool modules_clear_obstacle(struct sender *sender)
{
	if (sender->walk.reader.is_blind) {
		sender_stop_recording(sender, WIRE_STOP_SANDBOX);
		return false;
	}
	const struct link_map *map = sender->walk.obstacle;
	/* The collector opens files through this process, which might otherwise be gone by then. */
	if (!map && sender->walk.obstacle_is_unreadable) {
		sender_send(sender, WIRE_UNREADABLE_TABLES, 0, NULL, 0);
		sender->walk.tables->has_generated_code = true;
		return sender_wait(sender);
	}
	struct known_module *module = map ? module_table_find(&sender->walk.tables->modules, map) : NULL;
	if (!module)
		return map && announce_late(sender, map);
	if (sender->walk.obstacle_is_unreadable) {
		sender_send(sender, WIRE_UNREADABLE_TABLES, module->range.start, &(uint64_t){ 0 },
			    sender->uses_libunwind * sizeof(uint64_t));
		module->may_be_guessed = true;
	}
	return true;
}

static bool loader_is_unloading(void)
{
	const struct r_debug *loader = image_loader;
	while (loader && loader->r_state != RT_DELETE)
		loader = libc_next_namespace(loader);
	return loader != NULL;
}

void modules_note_free(struct sender *sender, const void *block)
{
	struct walk_tables *tables = sender->walk.tables;
	struct known_module *module;
	while (loader_is_unloading() && (module = module_table_find(&tables->modules, block))) {
		step_cache_forget(&tables->steps, module->range.start, module->range.end);
		libunwind_note_unload(module->range);
		scripts_note_unload(sender->scripts, module->range.start);
		sender_send(sender, WIRE_UNLOAD, module->range.start, NULL, 0);
		module->map = NULL;
		tables->unload_count++;
		epoch_advance();
	}
}
