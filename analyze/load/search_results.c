#include "analyze/load/search_results.h"

#include <stdlib.h>

#include "common/base/macros.h"

enum { SAMPLE_DIGITS = 512 };

void search_results_deinit(struct search_results *results)
{
	free(results->by_info.items);
	free(results->owned.items);
	free(results->owner_sets.items);
	free(results->samples.items);
	*results = (struct search_results){ 0 };
}

static const char *take_owners(struct search_results *results, const uint64_t *numbers, struct importer *importer)
{
	size_t count = results->owner_sets.count;
	if (numbers[0] >= importer->records->traces.count || numbers[1] > count || numbers[2] > count ||
	    count >= DEFINITION_LIMIT)
		return RECORD_BAD_ID;
	uint32_t row = numbers[0] ? importer_row(importer, numbers[0]) : 0;
	*ARRAY_APPEND(&results->owner_sets) = (struct owner_union){ numbers[0], numbers[1], numbers[2], row };
	return NULL;
}

static const char *take_owned(struct search_results *results, uint32_t info, const uint64_t *numbers)
{
	if (!numbers[1] || numbers[1] > results->owner_sets.count || results->owned.count >= DEFINITION_LIMIT)
		return RECORD_BAD_ID;
	*ARRAY_APPEND(&results->owned) =
		(struct searched_blocks){ info, numbers[1], numbers[2], numbers[3], numbers[4] };
	return NULL;
}

static void take_sample(struct search_results *results, uint32_t info, const struct record *record,
			struct importer *importer)
{
	struct cursor digits = record_text(record);
	const struct record_reader *records = importer->records;
	if (results->samples.count >= records->infos.count)
		return;
	*ARRAY_APPEND(&results->samples) =
		(struct lost_sample){ importer_row(importer, records->infos.items[info].trace),
				      profile_intern(importer->profile, (const char *)digits.pos,
						     MIN(cursor_left(&digits), SAMPLE_DIGITS)) };
}

const char *search_results_take(struct search_results *results, const struct record *record, struct importer *importer)
{
	const uint64_t *numbers = record->numbers;
	if (record->tag == TAG_SCAN) {
		search_results_deinit(results);
		results->searched = true;
		results->has_resident_bytes = numbers[0] & SCAN_HAS_RESIDENT_BYTES;
		return NULL;
	}
	if (record->tag == TAG_OWNERS)
		return take_owners(results, numbers, importer);
	if ((numbers[1] | numbers[2] | numbers[3] | numbers[4]) > BLOCK_LIMIT_BYTES)
		return RECORD_MALFORMED;
	uint64_t info = record_reader_info_index(importer->records, numbers[0]);
	if (info >= importer->records->infos.count)
		return RECORD_BAD_ID;
	/* These records name infos by their indices, which stay as they are only once there has been a search. */
	if (!results->searched)
		return NULL;
	ARRAY_EXTEND(&results->by_info, info + 1);
	struct searched_blocks *all = &results->by_info.items[info];
	if (record->tag == TAG_OWNED)
		return take_owned(results, info, numbers);
	if (record->tag == TAG_CONTENTS) {
		take_sample(results, info, record, importer);
	} else if (record->tag == TAG_PRESENT) {
		all->resident_bytes = numbers[1];
	} else if (all->direct || all->indirect) {
		return "a repeated record";
	} else {
		all->direct = numbers[1];
		all->indirect = numbers[2];
	}
	return NULL;
}
