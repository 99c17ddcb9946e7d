#include "collector/accounting/older_frees.h"

#include <stdlib.h>

#include "common/protocol/wire.h"

enum { SIZE_BITS = 5 };

static void forget(struct older_counts *counts)
{
	counts->counts.count = 0;
	pair_map_deinit(&counts->indices);
}

void older_frees_deinit(struct older_frees *frees)
{
	forget(&frees->unrecorded);
	forget(&frees->outlived);
	free(frees->unrecorded.counts.items);
	free(frees->outlived.counts.items);
}

static void count_one(struct older_counts *counts, uint64_t key, uint32_t detail)
{
	uint32_t id = pair_map_get(&counts->indices, key, detail);
	if (!id) {
		*ARRAY_APPEND(&counts->counts) = (struct older_count){ .key = key, .detail = detail };
		pair_map_set(&counts->indices, key, detail, id = counts->counts.count);
	}
	counts->counts.items[id - 1].blocks++;
}

/* Keeps the leading bits, so that there are few sizes to write. */
static uint64_t round_size_up(uint64_t size)
{
	int spare_bits = 64 - __builtin_clzll(size | 1) - SIZE_BITS;
	return spare_bits > 0 ? ALIGN_UP(size, UINT64_C(1) << spare_bits) : size;
}

void older_frees_count_unrecorded(struct older_frees *frees, struct chunk_builder *chunks)
{
	frees->counts_unrecorded = true;
	chunk_builder_add(chunks, TAG_OLDER, NUMBERS(0, 0, 0));
}

void older_frees_note_unrecorded(struct older_frees *frees, uint64_t size, bool mapped)
{
	if (frees->counts_unrecorded && size < WIRE_MAX_BYTES / 2)
		count_one(&frees->unrecorded, round_size_up(size), mapped);
}

void older_frees_note_outlived(struct older_frees *frees, uint32_t info, uint32_t epoch)
{
	count_one(&frees->outlived, info, epoch);
}

void older_frees_write(struct older_frees *frees, struct chunk_builder *chunks)
{
	for (size_t i = 0; i < frees->unrecorded.counts.count; i++) {
		const struct older_count *count = &frees->unrecorded.counts.items[i];
		chunk_builder_add(chunks, TAG_OLDER, NUMBERS(count->key, count->blocks, count->detail));
	}
	for (size_t i = 0; i < frees->outlived.counts.count; i++) {
		const struct older_count *count = &frees->outlived.counts.items[i];
		chunk_builder_add(chunks, TAG_OUTLIVED, NUMBERS(count->key, count->blocks, count->detail));
	}
	forget(&frees->unrecorded);
	forget(&frees->outlived);
}
