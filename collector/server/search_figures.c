#include "collector/server/search_figures.h"

#include "common/base/cleanup.h"
#include "common/heap/lost.h"

enum { SAMPLE_BYTES = 32, MOST_SAMPLES = 10000 };

struct info_figures {
	uint64_t direct, indirect, resident_bytes;
	uint8_t sample[SAMPLE_BYTES];
	size_t sample_length;
};

/* The lost blocks that have one info and one set of owners. */
struct owned_blocks {
	uint32_t info, set;
	uint64_t direct, indirect, resident_bytes;
};

/* A page that was only ever read looks resident, but is the kernel's one page of zeroes. */
static bool takes_memory(struct address_space *space, uint64_t page)
{
	static const char zeroes[MACHINE_PAGE_BYTES];
	unsigned state = space_page_state(space, page);
	const uint64_t *words = state & PAGE_SHARED ? space_words(space, page) : NULL;
	return (state & PAGE_RESIDENT) && !(words && memcmp(words, zeroes, sizeof zeroes) == 0);
}

static uint64_t resident_bytes_of(struct address_space *space, const struct node *block)
{
	uint64_t end = block->address + block->bytes, bytes = 0;
	for (uint64_t page = ALIGN_DOWN(block->address, MACHINE_PAGE_BYTES); page < end;) {
		if (takes_memory(space, page))
			bytes += MIN(page + MACHINE_PAGE_BYTES, end) - MAX(page, block->address);
		page = page + MACHINE_PAGE_BYTES < end ? space_next_page(space, page) : end;
	}
	return bytes;
}

static void find_owners(struct search_figures *figures, const struct ledger *ledger, const struct graph *graph,
			const uint32_t *infos, const uint8_t *fates)
{
	AUTO_FREE uint32_t *traces = must_calloc(graph->object_count + 1, sizeof *traces);
	for (uint32_t i = 0; i < graph->object_count; i++)
		if (fates[i] != FATE_HELD)
			traces[i] = ledger->infos.items[infos[i]].trace;
	owners_init(&figures->owners, graph, fates, traces);
}

static struct owned_blocks *owned_blocks_of(struct search_figures *figures, struct pair_map *ids, uint32_t info,
					    uint32_t set)
{
	uint32_t id = pair_map_get(ids, info, set);
	if (!id) {
		*ARRAY_APPEND(&figures->owned) = (struct owned_blocks){ .info = info, .set = set };
		pair_map_set(ids, info, set, id = figures->owned.count);
	}
	return &figures->owned.items[id - 1];
}

void search_figures_count(struct search_figures *figures, const struct ledger *ledger, const struct graph *graph,
			  const uint32_t *infos, struct address_space *space)
{
	AUTO_FREE uint8_t *fates = find_lost(graph);
	AUTO(pair_map_deinit) struct pair_map owned_ids = { 0 };
	find_owners(figures, ledger, graph, infos, fates);
	figures->by_info = must_calloc(ledger->infos.count + 1, sizeof *figures->by_info);
	size_t samples = 0;
	for (uint32_t i = 0; i < graph->object_count; i++) {
		const struct node *node = &graph->nodes.items[i];
		struct info_figures *info = &figures->by_info[infos[i]];
		uint64_t resident_bytes = resident_bytes_of(space, node);
		info->resident_bytes += resident_bytes;
		if (fates[i] == FATE_HELD)
			continue;
		size_t length = MIN(node->bytes, sizeof info->sample);
		if (!info->direct && !info->indirect && samples++ < MOST_SAMPLES &&
		    space_read(space, node->address, info->sample, length))
			info->sample_length = length;
		++*(fates[i] == FATE_LOST_DIRECTLY ? &info->direct : &info->indirect);
		figures->lost_blocks++;
		figures->lost_bytes += node->bytes;
		if (!figures->owners.set_of[i])
			continue;
		struct owned_blocks *owned = owned_blocks_of(figures, &owned_ids, infos[i], figures->owners.set_of[i]);
		++*(fates[i] == FATE_LOST_DIRECTLY ? &owned->direct : &owned->indirect);
		owned->resident_bytes += resident_bytes;
	}
}

void search_figures_write(const struct search_figures *figures, struct ledger *ledger)
{
	struct chunk_builder *chunks = &ledger->chunks;
	chunk_builder_add(chunks, TAG_SCAN, NUMBERS(SCAN_HAS_RESIDENT_BYTES));
	for (size_t index = 1; index < ledger->infos.count; index++) {
		const struct info_figures *info = &figures->by_info[index];
		uint32_t id = ledger->infos.details[index].id;
		if (info->direct || info->indirect)
			chunk_builder_add(chunks, TAG_LOST, NUMBERS(id, info->direct, info->indirect));
		if (info->sample_length)
			chunk_builder_add_contents(chunks, id, info->sample, info->sample_length);
		if (info->resident_bytes)
			chunk_builder_add(chunks, TAG_PRESENT, NUMBERS(id, info->resident_bytes));
	}
	for (size_t id = 1; id < figures->owners.sets.count; id++) {
		const struct owner_set *set = &figures->owners.sets.items[id];
		chunk_builder_add(chunks, TAG_OWNERS,
				  NUMBERS(stack_table_file_id(&ledger->stacks, set->trace), set->first, set->second));
	}
	for (size_t i = 0; i < figures->owned.count; i++) {
		const struct owned_blocks *owned = &figures->owned.items[i];
		chunk_builder_add(chunks, TAG_OWNED,
				  NUMBERS(ledger->infos.details[owned->info].id, owned->set, owned->direct,
					  owned->indirect, owned->resident_bytes));
	}
}

void search_figures_deinit(struct search_figures *figures)
{
	free(figures->by_info);
	free(figures->owned.items);
	owners_deinit(&figures->owners);
	*figures = (struct search_figures){ 0 };
}
