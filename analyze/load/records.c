#include "analyze/load/tally.h"
#include "common/base/cleanup.h"

enum { MARK_LIMIT_BYTES = 4096, ENDING_LIMIT_BYTES = 32 };

static const char *intern_text(struct tally *tally, struct cursor text)
{
	return profile_intern(tally->profile, (const char *)text.pos, cursor_left(&text));
}

/* Each count_ function returns NULL, or the record's fault. */
static const char *count_time(struct tally *tally, uint64_t ms)
{
	if (ms > TIME_LIMIT_MS)
		return RECORD_MALFORMED;
	tally_time(tally, ms, tally->heap.live_bytes, tally->heap.high_bytes);
	return NULL;
}

static const char *count_mapping(struct tally *tally, uint64_t bytes, uint64_t trace, int sign)
{
	if (bytes > BLOCK_LIMIT_BYTES)
		return RECORD_MALFORMED;
	if (trace >= tally->records.traces.count)
		return RECORD_BAD_ID;
	tally_map(tally, trace, sign * (int64_t)bytes);
	return NULL;
}

static const char *count_mark(struct tally *tally, struct cursor text)
{
	AUTO_FREE char *name = must_strndup((const char *)text.pos, MIN(cursor_left(&text), MARK_LIMIT_BYTES));
	tally_mark(tally, name);
	return NULL;
}

static const char *count_ages(struct tally *tally, const struct record *record)
{
	const uint64_t *numbers = record->numbers;
	if (record->count == 4)
		return RECORD_MALFORMED;
	if (numbers[0] >= tally->records.traces.count)
		return RECORD_BAD_ID;
	uint32_t row = importer_row(&tally->importer, numbers[0]);
	ARRAY_EXTEND(&tally->lifetimes_by_row, row + 1);
	lifetimes_add(&tally->lifetimes_by_row.items[row], &(struct lifetimes){ .total_ms = numbers[1],
										.longest_ms = numbers[2],
										.total_generations = numbers[3],
										.longest_generations = numbers[4] });
	return NULL;
}

static const char *count_older(struct tally *tally, uint64_t size, uint64_t blocks, bool mapped)
{
	if (size > BLOCK_LIMIT_BYTES || blocks > UINT32_MAX)
		return RECORD_MALFORMED;
	growth_tally_expect_older(&tally->growth, tally->records.attached || (size && !mapped));
	growth_tally_free_older(&tally->growth, size, tally->phase == INSIDE_WINDOW ? blocks : 0, mapped);
	return NULL;
}

static const char *count_outlived(struct tally *tally, uint64_t info, uint64_t blocks, uint64_t epoch)
{
	if (blocks > UINT32_MAX)
		return RECORD_MALFORMED;
	if (info >= tally->row_of_info.count)
		return RECORD_BAD_ID;
	if (epoch < tally->from_epoch) {
		ARRAY_EXTEND(&tally->outlived, info + 1);
		tally->outlived.items[info] += blocks;
	}
	return NULL;
}

static const char *count_end(struct tally *tally, const struct record *record)
{
	struct cursor how;
	if (!record_ending(record, &how, &tally->end_code) || cursor_left(&how) > ENDING_LIMIT_BYTES)
		return RECORD_MALFORMED;
	tally->end_how = intern_text(tally, how);
	tally->ended = true;
	return NULL;
}

/* Counts a record that matters only until the window closes. */
static const char *count_within_window(struct tally *tally, const struct record *record)
{
	const uint64_t *numbers = record->numbers;
	if (tally_is_searching(tally) && record->tag != TAG_MAP && record->tag != TAG_UNMAP)
		return NULL;
	switch (record->tag) {
	case TAG_RESIDENT:
	case TAG_RESIDENT_PARTS:
	case TAG_RESIDENT_SPLIT:
	case TAG_HEAP_USE:
		return resident_readings_take(&tally->resident, record, tally->records.page_bytes);
	case TAG_AGES:
		return tally->options->lifetimes ? count_ages(tally, record) : NULL;
	case TAG_MAP:
	case TAG_UNMAP:
		return count_mapping(tally, numbers[0], numbers[1], record->tag == TAG_MAP ? 1 : -1);
	case TAG_OLDER:
		return count_older(tally, numbers[0], numbers[1], numbers[2]);
	case TAG_OUTLIVED:
		return count_outlived(tally, record_reader_info_index(&tally->records, numbers[0]), numbers[1],
				      numbers[2]);
	case TAG_EPOCH:
		tally->next_epoch = numbers[0];
		return NULL;
	case TAG_PAUSE:
		tally->paused = true;
		return NULL;
	case TAG_SCAN:
	case TAG_LOST:
	case TAG_PRESENT:
	case TAG_OWNERS:
	case TAG_OWNED:
	case TAG_CONTENTS:
		return search_results_take(&tally->search, record, &tally->importer);
	default:
		return NULL;
	}
}

static const char *count_record(struct tally *tally, const struct record *record, bool was_carrying)
{
	switch (record->tag) {
	case TAG_ALLOCATION_INFO:
		tally_add_infos(tally);
		return NULL;
	case TAG_NAME:
		if (!tally->importer.late_names.file || !chunk_reader_is_seekable(tally->importer.late_names.file))
			profile_add_note(
				tally->profile, false,
				"Some generated code is named late in the recording, which is of no use in a pipe; give the file's path.");
		return NULL;
	case TAG_FORGET:
		tally->closed.promised_count = tally->records.infos.count;
		return NULL;
	case TAG_TIME:
		return count_time(tally, record->numbers[0]);
	case TAG_MARK:
		return count_mark(tally, record_text(record));
	case TAG_PART:
		if (tally->records.is_carrying)
			tally_begin_carrying(tally);
		return NULL;
	case TAG_CARRIED:
		if (was_carrying)
			tally_end_carrying(tally);
		return NULL;
	case TAG_END:
		return count_end(tally, record);
	case TAG_KDE_TRAILER:
		/* KDE's files have no end record, but close with a count of what they hold. */
		tally->ended |= !tally->records.format_version;
		return NULL;
	case TAG_ALLOCATION:
	case TAG_FREE:
	case TAG_COUNTS:
		return "a record out of place";
	default:
		return tally->phase == AFTER_WINDOW ? NULL : count_within_window(tally, record);
	}
}

bool tally_record(struct tally *tally, const struct record *record, struct error *err)
{
	bool was_carrying = tally->records.is_carrying;
	if (!record_reader_take(&tally->records, record, err))
		return false;
	const char *fault = tally->records.ignored ? NULL : count_record(tally, record, was_carrying);
	return !fault || record_reader_excuse(&tally->records, fault, record->line, err);
}
