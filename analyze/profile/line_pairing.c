/* A sequence alignment: of all pairings that keep the order, it takes the one with the most evidence. */
#include "analyze/profile/line_pairing.h"

#include <stdbool.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

/* A line's number is weak evidence, since a line that is added takes the number of the one that it pushes down. */
enum { ANY_PAIR = 1, SAME_COUNT = 2, SAME_NUMBER = 2, SAME_SPACING = 2, SAME_CALLEE = 4, SAME_BLOCK_SIZE = 5 };

enum { CELL_LIMIT = 1 << 22 };

/* For the first so many old and new lines: the best score, and the best in which the last of each are a pair. */
struct cell {
	uint32_t best, paired;
};

static uint32_t likeness(const struct code_line *old, const struct code_line *new)
{
	bool allocate = old->allocations > 0 && new->allocations > 0;
	bool same_size = allocate && old->bytes / old->allocations == new->bytes / new->allocations;
	return ANY_PAIR + SAME_NUMBER * (old->number == new->number) + SAME_CALLEE * (old->callee == new->callee) +
	       SAME_BLOCK_SIZE * same_size + SAME_COUNT * (allocate && old->allocations == new->allocations);
}

static void pair_by_number(const struct code_line *old, size_t old_count, const struct code_line *new, size_t new_count,
			   size_t *partners)
{
	for (size_t i = 0, j = 0; i < old_count; i++) {
		while (j < new_count && new[j].number < old[i].number)
			j++;
		partners[i] = j < new_count && new[j].number == old[i].number ? j : NO_PARTNER;
	}
}

void lines_pair(const struct code_line *old, size_t old_count, const struct code_line *new, size_t new_count,
		size_t *partners)
{
	size_t width = new_count + 1;
	if ((old_count + 1) * width > CELL_LIMIT) {
		pair_by_number(old, old_count, new, new_count, partners);
		return;
	}
	AUTO_FREE struct cell *cells = must_calloc((old_count + 1) * width, sizeof *cells);
	for (size_t i = 0; i < old_count; i++) {
		partners[i] = NO_PARTNER;
		for (size_t j = 0; j < new_count; j++) {
			const struct cell *before = &cells[i * width + j];
			struct cell *cell = &cells[(i + 1) * width + j + 1];
			bool spaced = i && j && old[i].number - old[i - 1].number == new[j].number - new[j - 1].number;
			cell->paired =
				likeness(&old[i], &new[j]) + MAX(before->best, before->paired + SAME_SPACING * spaced);
			cell->best = MAX(cell->paired, MAX(before[1].best, cell[-1].best));
		}
	}
	bool must_pair = false;
	for (size_t i = old_count, j = new_count; i && j;) {
		const struct cell *cell = &cells[i * width + j], *before = cell - width - 1;
		if (must_pair || cell->paired == cell->best) {
			partners[--i] = --j;
			must_pair = cell->paired - likeness(&old[i], &new[j]) > before->best;
		} else if (cell->best == before[1].best) {
			i--;
		} else {
			j--;
		}
	}
}
