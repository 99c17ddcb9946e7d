#include "common/heap/scanner.h"

void scan_range(struct scanner *scanner, struct range range, reference_visitor *visit, void *context)
{
	uint64_t slot = ALIGN_UP(range.start, sizeof slot), end = ALIGN_DOWN(range.end, sizeof slot);
	const uint64_t address_mask = scanner->space->processor->address_mask;
	while (slot < end && !scanner->full) {
		uint64_t page_end = MIN(ALIGN_DOWN(slot, MACHINE_PAGE_BYTES) + MACHINE_PAGE_BYTES, end);
		if (page_end - slot == MACHINE_PAGE_BYTES && !(space_page_state(scanner->space, slot) & PAGE_WRITTEN)) {
			slot = space_next_page(scanner->space, slot);
			continue;
		}
		const uint64_t *word = space_words(scanner->space, slot);
		if (!word) {
			scanner->unreadable_bytes += page_end - slot;
			slot = page_end;
		}
		for (; slot < page_end; slot += sizeof slot, word++) {
			uint32_t target = address_index_holding(&scanner->index, *word & address_mask);
			if (target != NO_NODE)
				visit(scanner, slot, target, context);
		}
		scanner->full = scanner->graph->edges.count > GRAPH_EDGE_LIMIT ||
				scanner->graph->nodes.count > GRAPH_NODE_LIMIT;
	}
}
