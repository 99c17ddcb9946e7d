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
	free(code->places.items);
	free(code->changes.items);
	pair_map_deinit(&code->places_by_address);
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
	if (!time_ns)
		code->settled_count = code->places.count;
	while (code->settled_count < code->places.count && code->places.items[code->settled_count].seen_ns < time_ns)
		rename_place(code, &code->places.items[code->settled_count++]);
}

static bool is_replaced(struct generated_code *code, const struct code_place *place)
{
	struct code_place now = *place;
	look_up(code, &now);
	return !have_same_name(place, &now);
}

static void review_places(struct generated_code *code, bool may_be_replaced)
{
	size_t count = code->places.count, settled_count = code->settled_count, kept = 0;
	size_t forgotten_count = count > MOST_PLACES ? count - MOST_PLACES / 2 : 0;
	for (size_t i = 0; i < count; i++) {
		struct code_place *place = &code->places.items[i];
		bool is_open = !place->module || (i >= settled_count && may_be_replaced);
		if (is_open && !code->is_behind)
			rename_place(code, place);
		if (i >= forgotten_count && (is_open || !may_be_replaced || !is_replaced(code, place))) {
			code->places.items[kept++] = *place;
			continue;
		}
		*ARRAY_APPEND(&code->changes) =
			(struct code_change){ i < forgotten_count ? CODE_FORGOTTEN : CODE_REPLACED, *place };
		code->settled_count -= i < settled_count;
		code->unnamed_count -= !place->module;
	}
	if (kept == count)
		return;
	code->places.count = kept;
	pair_map_deinit(&code->places_by_address);
	for (size_t i = 0; i < kept; i++)
		pair_map_set(&code->places_by_address, code->places.items[i].address, 0, i + 1);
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
	uint64_t additions = 0, removals = 0;
	code->is_behind = false;
	for (size_t i = 0; i < ARRAY_LENGTH(code->logs); i++) {
		struct code_log *log = &code->logs[i];
		bool is_done = code_log_read(log, is_last ? LAST_ROUND_BYTES : ROUND_BYTES);
		if (!is_done && is_last)
			log->problem = "more than 1 GiB of it was unread at the end";
		code->is_behind |= !is_done;
		additions += log->map.additions;
		removals += log->map.used_removals;
	}
	bool has_changed = !code->is_behind && (removals != code->known_removals ||
						(additions != code->known_additions && code->unnamed_count));
	if (has_changed || code->places.count > MOST_PLACES)
		review_places(code, has_changed && removals != code->known_removals);
	if (has_changed) {
		code->known_additions = additions;
		code->known_removals = removals;
	}
}

void generated_code_start(struct generated_code *code)
{
	if (code->is_started)
		return;
	code->is_started = true;
	code_files_init(&code->files, code->pid);
	for (size_t i = 0; i < ARRAY_LENGTH(code->logs); i++)
		code->logs[i] = (struct code_log){ i, -1, code->files.start_ns, settle_places_before, .context = code };
	generated_code_update(code, false);
}

const struct code_place *generated_code_place(struct generated_code *code, uint64_t address)
{
	uint32_t number = pair_map_get(&code->places_by_address, address, 0);
	if (number)
		return &code->places.items[number - 1];
	generated_code_start(code);
	struct code_place *place = ARRAY_APPEND(&code->places);
	*place = (struct code_place){ address, monotonic_ns(), .key = ++code->last_key | PLACE_KEY_BIT };
	pair_map_set(&code->places_by_address, address, 0, code->places.count);
	if (!code->is_behind)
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
