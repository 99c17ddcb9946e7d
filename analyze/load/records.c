#include "analyze/load/tally.h"
#include "common/base/cleanup.h"

enum { LOST_SAMPLE_DIGITS = 512, MARK_LIMIT_BYTES = 4096, ENDING_LIMIT_BYTES = 32 };

/* A parser gives NULL or the fault. */
static const char malformed[] = "a malformed record", bad_id[] = "an id out of range";

static const char *intern_text(struct tally *tally, struct cursor text)
{
	return profile_intern(tally->profile, (const char *)text.pos, cursor_left(&text));
}

static const char *parse_time(struct tally *tally, struct cursor fields)
{
	uint64_t ms;
	if (!cursor_field(&fields, &ms) || ms > TIME_LIMIT_MS)
		return malformed;
	tally_time(tally, ms, tally->heap.live_bytes, tally->heap.high_bytes);
	return NULL;
}

static bool take_pages(const struct tally *tally, struct cursor *fields, int64_t *bytes)
{
	uint64_t pages;
	return cursor_field(fields, &pages) && !__builtin_mul_overflow(pages, tally->definitions.page_bytes, bytes) &&
	       *bytes <= (int64_t)BLOCK_LIMIT_BYTES;
}

static const char *parse_resident(struct tally *tally, struct cursor fields)
{
	if (!take_pages(tally, &fields, &tally->resident.resident))
		return malformed;
	tally->peak_resident_bytes = MAX(tally->peak_resident_bytes, tally->resident.resident);
	return NULL;
}

static const char *parse_resident_parts(struct tally *tally, struct cursor fields)
{
	bool valid = take_pages(tally, &fields, &tally->resident.resident_files) &&
		     take_pages(tally, &fields, &tally->resident.resident_profiler);
	return valid ? NULL : malformed;
}

static const char *parse_mapping(struct tally *tally, struct cursor fields, int sign)
{
	uint64_t bytes, trace;
	if (!cursor_field(&fields, &bytes) || !cursor_field(&fields, &trace) || bytes > BLOCK_LIMIT_BYTES)
		return malformed;
	if (trace >= tally->definitions.traces.count)
		return bad_id;
	tally_map(tally, trace, sign * (int64_t)bytes);
	return NULL;
}

static const char *parse_map(struct tally *tally, struct cursor fields)
{
	return parse_mapping(tally, fields, 1);
}

static const char *parse_unmap(struct tally *tally, struct cursor fields)
{
	return parse_mapping(tally, fields, -1);
}

static const char *parse_mark(struct tally *tally, struct cursor fields)
{
	cursor_skip(&fields, " ");
	AUTO_FREE char *name = must_strndup((const char *)fields.pos, MIN(cursor_left(&fields), MARK_LIMIT_BYTES));
	tally_mark(tally, name);
	return NULL;
}

static const char *parse_pause(struct tally *tally, UNUSED struct cursor fields)
{
	tally->paused = true;
	return NULL;
}

static const char *parse_ages(struct tally *tally, struct cursor fields)
{
	uint64_t trace;
	struct lifetimes ages = { 0 };
	if (!cursor_field(&fields, &trace) || !cursor_field(&fields, &ages.total_ms) ||
	    !cursor_field(&fields, &ages.longest_ms) ||
	    (cursor_field(&fields, &ages.total_generations) && !cursor_field(&fields, &ages.longest_generations)))
		return malformed;
	if (trace >= tally->definitions.traces.count)
		return bad_id;
	uint32_t row = importer_row(&tally->importer, trace);
	while (tally->lifetimes_by_row.count <= row)
		*ARRAY_APPEND(&tally->lifetimes_by_row) = (struct lifetimes){ 0 };
	lifetimes_add(&tally->lifetimes_by_row.items[row], &ages);
	return NULL;
}

static const char *parse_scan(struct tally *tally, UNUSED struct cursor fields)
{
	tally->scanned = true;
	tally->lost.count = tally->lost_samples.count = 0;
	return NULL;
}

static const char *parse_lost(struct tally *tally, struct cursor fields)
{
	uint64_t kind, direct, indirect;
	if (!cursor_field(&fields, &kind) || !cursor_field(&fields, &direct) || !cursor_field(&fields, &indirect) ||
	    (direct | indirect) > BLOCK_LIMIT_BYTES)
		return malformed;
	if (kind >= tally->row_of_kind.count)
		return bad_id;
	if (tally->lost.count >= tally->row_of_kind.count)
		return "a repeated record";
	*ARRAY_APPEND(&tally->lost) = (struct lost_blocks){ kind, direct, indirect };
	return NULL;
}

static const char *parse_contents(struct tally *tally, struct cursor fields)
{
	uint64_t kind;
	if (!cursor_field(&fields, &kind))
		return malformed;
	if (kind >= tally->row_of_kind.count)
		return bad_id;
	cursor_skip(&fields, " ");
	fields.end = fields.pos + MIN(cursor_left(&fields), LOST_SAMPLE_DIGITS);
	struct lost_sample sample = { tally->row_of_kind.items[kind], intern_text(tally, fields) };
	if (tally->lost_samples.count < tally->row_of_kind.count)
		*ARRAY_APPEND(&tally->lost_samples) = sample;
	return NULL;
}

static const char *parse_end(struct tally *tally, struct cursor fields)
{
	cursor_skip(&fields, " ");
	struct cursor how = { fields.pos, memchr(fields.pos, ' ', cursor_left(&fields)) };
	if (!how.end || cursor_left(&how) > ENDING_LIMIT_BYTES)
		return malformed;
	fields.pos = how.end;
	if (!cursor_field(&fields, &tally->end_code))
		return malformed;
	tally->end_how = intern_text(tally, how);
	tally->ended = true;
	return NULL;
}

/* KDE's interpreter closes its files with a count of what it has written. */
static const char *parse_kde_trailer(struct tally *tally, UNUSED struct cursor fields)
{
	tally->ended |= !tally->definitions.format_version;
	return NULL;
}

static const struct event_record {
	const char *name;
	const char *(*parse)(struct tally *tally, struct cursor fields);
	bool after_window; /* It still matters once the window has closed. */
} event_records[] = {
	{ "c", parse_time, true },
	{ "R", parse_resident, false },
	{ "#ages", parse_ages, false },
	{ "#resident", parse_resident_parts, false },
	{ "#map", parse_map, false },
	{ "#unmap", parse_unmap, false },
	{ "#mark", parse_mark, true },
	{ "#pause", parse_pause, false },
	{ "#scan", parse_scan, false },
	{ "#lost", parse_lost, false },
	{ "#end", parse_end, true },
	{ "#contents", parse_contents, false },
	{ "# ips:", parse_kde_trailer, true },
};

static const struct event_record *find_event_record(struct cursor line, struct cursor *fields)
{
	if (!cursor_left(&line) || (*line.pos != 'c' && *line.pos != 'R' && *line.pos != '#'))
		return NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(event_records); i++) {
		*fields = line;
		if (cursor_skip(fields, event_records[i].name) && (!cursor_left(fields) || *fields->pos == ' '))
			return &event_records[i];
	}
	return NULL;
}

bool tally_record(struct tally *tally, struct cursor line, struct error *err)
{
	struct definitions *definitions = &tally->definitions;
	struct cursor fields;
	const struct event_record *record =
		definitions->kde_version && !definitions->inside_command ? find_event_record(line, &fields) : NULL;
	if (record) {
		const char *fault =
			tally->phase != AFTER_WINDOW || record->after_window ? record->parse(tally, fields) : NULL;
		return !fault || fail_record(err, fault, line);
	}
	if (!definitions_parse(definitions, line, err))
		return false;
	if (definitions->kinds.count > tally->row_of_kind.count)
		tally_add_kind(tally);
	return true;
}
