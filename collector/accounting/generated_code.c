#include "collector/accounting/generated_code.h"

#include <stdlib.h>

#include "common/base/units.h"
#include "common/symbols/code_name.h"

enum {
	/* The process may be waiting while a file is read. */
	ROUND_BYTES = 8 << 20,
	LAST_ROUND_BYTES = 1 << 30,
	/* A search reads all the mappings, so its steps double. */
	FIRST_SEARCH_STEP_MS = 10,
	LONGEST_SEARCH_STEP_MS = 5000,
	MOST_PLACES = 1 << 18,
	NAMES_LIMIT_BYTES = 64 << 20,
	NAME_OVERHEAD_BYTES = 64,
};

#define PLACE_KEY_BIT (UINT32_C(1) << 31)

void generated_code_deinit(struct generated_code *code)
{
	if (!code->is_started)
		return;
	code_files_deinit(&code->files);
	for (size_t i = 0; i < ARRAY_LENGTH(code->logs); i++)
		code_log_deinit(&code->logs[i]);
	code_places_deinit(&code->places);
	free(code->spans.items);
	free(code->changes.items);
	string_table_deinit(&code->names);
}

/* NULL for an empty text, and once there are too many. */
static const char *intern(struct generated_code *code, struct cursor text)
{
	size_t length = cursor_left(&text);
	uint32_t id = length ? string_table_find(&code->names, (const char *)text.pos, length) : 0;
	if (!id && length && code->name_bytes < NAMES_LIMIT_BYTES) {
		code->name_bytes += length + NAME_OVERHEAD_BYTES;
		id = string_table_intern(&code->names, (const char *)text.pos, length);
	}
	return id ? string_table_text(&code->names, id) : NULL;
}

/* A jitdump can have lines, but is more often buffered. So where the two files disagree, the map is the newer. */
static const struct code_range *use_range(struct generated_code *code, uint64_t address)
{
	struct code_range *mapped = code_map_find(&code->logs[CODE_LOG_PERF_MAP].map, address);
	struct code_range *dumped = code_map_find(&code->logs[CODE_LOG_JITDUMP].map, address);
	if (mapped)
		mapped->is_used = true;
	if (dumped)
		dumped->is_used = true;
	bool agree = mapped && dumped && mapped->start == dumped->start && strcmp(mapped->name, dumped->name) == 0;
	return agree || !mapped ? dumped : mapped;
}

/* Gives the place the name that its address has now, or none. Returns the range that it is from. */
static const struct code_range *look_up(struct generated_code *code, struct code_place *place)
{
	const struct code_range *range = use_range(code, place->address);
	place->module = NULL;
	place->source = (struct source_frame){ 0 };
	if (!range)
		return NULL;
	struct code_name name = code_name_parse(range->name, code->files.is_jvm);
	const struct code_line *line = code_range_line(range, place->address);
	if (line && *line->file) {
		name.file = cursor_over(line->file, strlen(line->file));
		name.line = line->line;
	}
	const char *function = intern(code, name.function), *file = intern(code, name.file);
	if (function) {
		place->module = name.module;
		place->source = (struct source_frame){ function, file, file ? name.line : 0, AUTHOR_UNKNOWN };
	}
	return range;
}

static bool have_same_name(const struct code_place *a, const struct code_place *b)
{
	return a->source.function == b->source.function && a->source.file == b->source.file &&
	       a->source.line == b->source.line;
}

static void rename_place(struct generated_code *code, struct code_place *place)
{
	struct code_place now = *place;
	const struct code_range *range = look_up(code, &now);
	if (have_same_name(place, &now))
		return;
	code->unnamed_count += !now.module - !place->module;
	*place = now;
	bool is_late = range && (!range->time_ns || range->time_ns > place->seen_ns);
	*ARRAY_APPEND(&code->changes) = (struct code_change){ is_late ? CODE_NAMED_LATE : CODE_NAMED, now };
}

/* Records come in order of time. So just before the first that is later than a place, the map is as it was when that
 * place was seen. A record without a time is taken to be later than all. */
static void settle_places_before(void *context, uint64_t time_ns)
{
	struct generated_code *code = context;
	struct code_places *places = &code->places;
	if (!time_ns)
		places->settled_count = places->all.count;
	while (places->settled_count < places->all.count &&
	       places->all.items[places->settled_count].seen_ns < time_ns) {
		struct code_place *place = &places->all.items[places->settled_count++];
		if (place->key)
			rename_place(code, place);
	}
}

static void note_span(void *context, struct code_span span)
{
	struct generated_code *code = context;
	if (!span.replaces_used && !code->unnamed_count)
		return;
	code->has_replaced_used |= span.replaces_used;
	code->span_buckets += (span.end - span.start) / CODE_BUCKET_BYTES + 1;
	code->reviews_all |= code->span_buckets > code->places.count;
	if (!code->reviews_all)
		*ARRAY_APPEND(&code->spans) = span;
}

static const struct code_log_listener listener = { settle_places_before, note_span };

static bool is_replaced(struct generated_code *code, const struct code_place *place)
{
	struct code_place now = *place;
	look_up(code, &now);
	return !have_same_name(place, &now);
}

static void remove_place(struct generated_code *code, struct code_place *place, enum code_change_type type)
{
	*ARRAY_APPEND(&code->changes) = (struct code_change){ type, *place };
	code->unnamed_count -= !place->module;
	code_places_remove(&code->places, place);
}

static void review_place(struct generated_code *code, struct code_place *place, bool may_be_replaced)
{
	bool is_settled = place < code->places.all.items + code->places.settled_count;
	if (!place->module || (may_be_replaced && !is_settled))
		rename_place(code, place);
	else if (may_be_replaced && is_replaced(code, place))
		remove_place(code, place, CODE_REPLACED);
}

static void review_span(struct generated_code *code, struct code_span span)
{
	for (uint64_t bucket = span.start / CODE_BUCKET_BYTES; bucket <= (span.end - 1) / CODE_BUCKET_BYTES; bucket++)
		for (struct code_place *place = code_places_first(&code->places, bucket * CODE_BUCKET_BYTES); place;
		     place = code_places_next(&code->places, place))
			if (place->address - span.start < span.end - span.start)
				review_place(code, place, span.replaces_used);
}

static void review_places(struct generated_code *code)
{
	for (size_t i = 0; code->reviews_all && i < code->places.all.count; i++)
		if (code->places.all.items[i].key)
			review_place(code, &code->places.all.items[i], code->has_replaced_used);
	for (size_t i = 0; !code->reviews_all && i < code->spans.count; i++)
		review_span(code, code->spans.items[i]);
	code->spans.count = code->span_buckets = 0;
	code->has_replaced_used = code->reviews_all = false;
}

static void forget_oldest_places(struct generated_code *code)
{
	for (struct code_place *place = code->places.all.items; code->places.count > MOST_PLACES / 2; place++)
		if (place->key)
			remove_place(code, place, CODE_FORGOTTEN);
}

static void open_files(struct generated_code *code, bool must_search)
{
	struct code_log *dump = &code->logs[CODE_LOG_JITDUMP];
	if (dump->fd < 0 && (must_search || (code->unnamed_count && monotonic_ms() >= code->search_due_ms))) {
		code_log_set_file(dump, code_files_search_jitdump(&code->files));
		code->search_step_ms = MIN(MAX(2 * code->search_step_ms, FIRST_SEARCH_STEP_MS), LONGEST_SEARCH_STEP_MS);
		code->search_due_ms = monotonic_ms() + code->search_step_ms;
	}
	int fd = code_files_open_new_map(&code->files);
	if (fd >= 0)
		code_log_set_file(&code->logs[CODE_LOG_PERF_MAP], fd);
}

void generated_code_update(struct generated_code *code, bool is_last)
{
	open_files(code, is_last ? code->unnamed_count > 0 : !code->search_step_ms);
	code->is_behind = false;
	for (size_t i = 0; i < ARRAY_LENGTH(code->logs); i++) {
		struct code_log *log = &code->logs[i];
		bool is_done = code_log_read(log, is_last ? LAST_ROUND_BYTES : ROUND_BYTES);
		if (!is_done && is_last)
			log->problem = "more than 1 GiB of it was unread at the end";
		code->is_behind |= !is_done;
	}
	if (!code->is_behind)
		review_places(code);
	if (code->places.count > MOST_PLACES)
		forget_oldest_places(code);
	if (code->places.count * 2 <= code->places.all.count && code->places.all.count)
		code_places_compact(&code->places);
}

void generated_code_start(struct generated_code *code)
{
	if (code->is_started)
		return;
	code->is_started = true;
	code_files_init(&code->files, code->pid);
	for (size_t i = 0; i < ARRAY_LENGTH(code->logs); i++)
		code->logs[i] = (struct code_log){ i, -1, code->files.start_ns, &listener, .context = code };
	generated_code_update(code, false);
}

const struct code_place *generated_code_place(struct generated_code *code, uint64_t address)
{
	struct code_place *place = code_places_find(&code->places, address);
	if (place)
		return place;
	generated_code_start(code);
	place = code_places_add(
		&code->places, (struct code_place){ address, monotonic_ns(), .key = ++code->last_key | PLACE_KEY_BIT });
	if (code->is_behind)
		code->reviews_all = true;
	else
		look_up(code, place);
	code->unnamed_count += !place->module;
	return place;
}

char *generated_code_problem(const struct generated_code *code, enum code_log_format format)
{
	const char *problem = code->logs[format].problem ?: code->files.problems[format];
	if (!problem && code->logs[format].fd >= 0 && code->name_bytes >= NAMES_LIMIT_BYTES)
		problem = "the stacks have used more than 64 MiB of its names";
	return problem && code->unnamed_count
		       ? must_format("%s%s: %s, so generated code lacks names",
				     format == CODE_LOG_PERF_MAP ? "/tmp/" : "", code->files.names[format], problem)
		       : NULL;
}
