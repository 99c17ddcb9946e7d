#include "common/format/record_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/format/event_record.h"

enum { OLDEST_KDE_VERSION = 1, PAGE_LIMIT_BYTES = 1 << 30, COMMAND_LIMIT_BYTES = 16 << 20 };
enum { DEPTH_LIMIT = UINT16_MAX, INLINE_LIMIT = 4096, REMARK_LIMIT_BYTES = 64 << 20 };

/* For a file without a memory record, which says the page size of the machine that made it. */
enum { DEFAULT_PAGE_BYTES = 4096 };

static void add_string(struct record_reader *reader, struct cursor text)
{
	*ARRAY_APPEND(&reader->string_offsets) = reader->string_bytes.length;
	buffer_append(&reader->string_bytes, text.pos, cursor_left(&text));
	buffer_append(&reader->string_bytes, "", 1);
}

void record_reader_init(struct record_reader *reader)
{
	*reader = (struct record_reader){ .page_bytes = DEFAULT_PAGE_BYTES };
	add_string(reader, cursor_over("", 0));
	*ARRAY_APPEND(&reader->addresses) = (struct code_address){ 0 };
	ARRAY_EXTEND(&reader->traces, 1);
	ARRAY_EXTEND(&reader->trace_addresses, 1);
	ARRAY_EXTEND(&reader->trace_depths, 1);
}

void record_reader_drop_traces(struct record_reader *reader)
{
	free(TAKE(reader->traces.items));
	free(TAKE(reader->trace_depths.items));
	free(TAKE(reader->trace_addresses.items));
	reader->traces.capacity = reader->trace_depths.capacity = reader->trace_addresses.capacity = 0;
}

void record_reader_forget_addresses(struct record_reader *reader, size_t first_needed_trace)
{
	size_t forgotten = first_needed_trace - reader->first_addressed_trace;
	size_t kept = reader->traces.count - first_needed_trace;
	if (forgotten <= kept)
		return;
	uint32_t *addresses = reader->trace_addresses.items;
	memcpy(addresses, addresses + forgotten, kept * sizeof *addresses);
	reader->first_addressed_trace = first_needed_trace;
}

void record_reader_deinit(struct record_reader *reader)
{
	for (size_t i = 0; i < reader->suppressions.count; i++)
		free(reader->suppressions.items[i]);
	for (size_t i = 0; i < reader->remarks.count; i++)
		free(reader->remarks.items[i].text);
	buffer_deinit(&reader->command);
	buffer_deinit(&reader->string_bytes);
	free(reader->string_offsets.items);
	free(reader->locations.items);
	free(reader->addresses.items);
	record_reader_drop_traces(reader);
	free(reader->infos.items);
	free(reader->samplings.items);
	free(reader->moved_ids.items);
	pair_map_deinit(&reader->moved_indices);
	free(reader->modules.items);
	pair_map_deinit(&reader->latest_modules);
	free(reader->suppressions.items);
	for (size_t i = 0; i < reader->aliases.count; i++)
		free(reader->aliases.items[i].name);
	free(reader->aliases.items);
	free(reader->remarks.items);
}

static char *copy_remark(struct record_reader *reader, struct cursor text)
{
	reader->remark_bytes += cursor_left(&text);
	return must_strndup((const char *)text.pos, cursor_left(&text));
}

static bool parse_version(struct record_reader *reader, const struct record *record, struct error *err)
{
	uint64_t version = record->numbers[1];
	if (record->tag == TAG_COMMENT)
		return true;
	if (record->tag != TAG_VERSION || record->malformed)
		return fail(err, "not a heaptrack recording");
	if (version < OLDEST_KDE_VERSION || version > KDE_FORMAT_VERSION)
		return fail(err, "it is in version %" PRIu64 " of KDE's format; versions 1 to 3 can be read", version);
	reader->kde_version = version;
	return true;
}

bool record_reader_excuse(struct record_reader *reader, const char *fault, struct cursor line, struct error *err)
{
	if (reader->format_version)
		return fail_record(err, fault, line);
	if (!reader->flawed_records++)
		fail_record(&reader->first_flaw, fault, line);
	return true;
}

/* Leaves the text of " LENGTH text". */
static bool skip_length(struct cursor *fields)
{
	struct cursor rest = *fields;
	uint64_t length;
	if (!cursor_field(&rest, &length) || (!cursor_skip(&rest, " ") && length) || length != cursor_left(&rest))
		return false;
	*fields = rest;
	return true;
}

/* Each parse_ function from here on returns NULL, or the record's fault. */
static const char *parse_string(struct record_reader *reader, struct cursor fields)
{
	if (reader->kde_version < KDE_FORMAT_VERSION ? !cursor_skip(&fields, " ") : !skip_length(&fields))
		return RECORD_MALFORMED;
	add_string(reader, fields);
	return NULL;
}

static uint32_t find_module(const struct record_reader *reader, const struct code_address *code)
{
	uint32_t id = pair_map_get(&reader->latest_modules, code->module, 0);
	while (id && (code->address < reader->modules.items[id - 1].start ||
		      code->address >= reader->modules.items[id - 1].end))
		id = reader->modules.items[id - 1].earlier;
	return id;
}

static const char *parse_address(struct record_reader *reader, uint64_t address, uint64_t module, struct cursor fields)
{
	size_t strings = reader->string_offsets.count;
	if (module >= strings)
		return RECORD_BAD_ID;
	struct code_address code = { .address = address, .module = module, .first_location = reader->locations.count };
	for (uint64_t function; cursor_field(&fields, &function); code.location_count++) {
		uint64_t file = 0, line = 0;
		if (cursor_field(&fields, &file) && !cursor_field(&fields, &line))
			return RECORD_MALFORMED;
		if (function >= strings || file >= strings)
			return RECORD_BAD_ID;
		if (code.location_count == INLINE_LIMIT)
			return "an address with more than 4,096 inlined frames";
		*ARRAY_APPEND(&reader->locations) = (struct source_location){ function, file, line, AUTHOR_UNKNOWN };
	}
	code.loaded_module = find_module(reader, &code);
	*ARRAY_APPEND(&reader->addresses) = code;
	return NULL;
}

/* What adding a trace takes. A copy stays in registers, where the reader's own fields would be loaded each time. */
struct trace_tables {
	const struct code_address *addresses;
	int32_t *parents;
	uint32_t *next_address;
	uint16_t *depths;
	size_t address_count, count, frames;
};

ALWAYS_INLINE struct trace_tables begin_traces(struct record_reader *reader, size_t most)
{
	ARRAY_RESERVE(&reader->traces, reader->traces.count + most);
	ARRAY_RESERVE(&reader->trace_depths, reader->traces.count + most);
	size_t addressed = reader->traces.count - reader->first_addressed_trace;
	ARRAY_RESERVE(&reader->trace_addresses, addressed + most);
	return (struct trace_tables){
		reader->addresses.items,    reader->traces.items,    reader->trace_addresses.items + addressed,
		reader->trace_depths.items, reader->addresses.count, reader->traces.count,
		reader->trace_frames
	};
}

ALWAYS_INLINE const char *add_trace(struct trace_tables *tables, uint64_t address, uint64_t parent)
{
	if (UNLIKELY(address >= tables->address_count || parent >= tables->count))
		return RECORD_BAD_ID;
	size_t frames = MAX(tables->addresses[address].location_count, 1), depth = tables->depths[parent] + frames;
	if (UNLIKELY(depth > DEPTH_LIMIT))
		return "a stack of more than 65,535 frames";
	tables->frames += frames;
	tables->depths[tables->count] = depth;
	tables->parents[tables->count++] = (int32_t)parent;
	*tables->next_address++ = address;
	return NULL;
}

ALWAYS_INLINE void end_traces(struct record_reader *reader, const struct trace_tables *tables)
{
	reader->traces.count = tables->count;
	reader->trace_frames = tables->frames;
}

ALWAYS_INLINE const char *parse_trace(struct record_reader *reader, uint64_t address, uint64_t parent)
{
	struct trace_tables tables = begin_traces(reader, 1);
	const char *fault = add_trace(&tables, address, parent);
	end_traces(reader, &tables);
	return fault;
}

ALWAYS_INLINE const char *parse_allocation_info(struct record_reader *reader, const uint64_t *numbers, unsigned count)
{
	count = reader->format_version ? count : 2;
	bool sampled = count == 5;
	uint64_t bytes = numbers[0], trace = numbers[1], thread = count > 2 ? numbers[2] : 0;
	uint64_t size = sampled ? numbers[3] : bytes, weight = sampled ? numbers[4] : FILE_WEIGHT_UNIT;
	if (count == 4)
		return RECORD_MALFORMED;
	if (trace >= reader->traces.count || thread >= reader->string_offsets.count)
		return RECORD_BAD_ID;
	if (bytes > BLOCK_LIMIT_BYTES || size > BLOCK_LIMIT_BYTES || weight > BLOCK_LIMIT_BYTES)
		return "an impossible size";
	if (sampled) {
		ARRAY_EXTEND(&reader->samplings, reader->infos.count);
		*ARRAY_APPEND(&reader->samplings) = (struct sampling){ size, weight };
	}
	*ARRAY_APPEND(&reader->infos) = (struct allocation_info){ bytes, sampled, reader->entry, trace, thread };
	return NULL;
}

void record_reader_move_infos(struct record_reader *reader, const uint32_t *kept, size_t kept_count, size_t count)
{
	size_t moved_before = reader->moved_ids.count;
	ARRAY_RESERVE(&reader->moved_ids, kept_count);
	pair_map_deinit(&reader->moved_indices);
	uint64_t *ids = reader->moved_ids.items;
	for (size_t i = 0; i < kept_count; i++) {
		ids[i] = kept[i] < moved_before ? ids[kept[i]] : reader->first_plain_id + kept[i] - moved_before;
		pair_map_set(&reader->moved_indices, ids[i], 0, i + 1);
	}
	reader->moved_ids.count = kept_count;
	reader->first_plain_id += count - moved_before;
}

static const char *parse_module(struct record_reader *reader, const struct record *record)
{
	const uint64_t *numbers = record->numbers;
	if (numbers[0] >= reader->string_offsets.count)
		return RECORD_BAD_ID;
	struct loaded_module module = {
		.path = numbers[0], .start = numbers[1], .end = numbers[2], .bias = numbers[3]
	};
	module.earlier = pair_map_get(&reader->latest_modules, module.path, 0);
	struct cursor id = record_text(record);
	for (; module.build_id_bytes < sizeof module.build_id && cursor_left(&id) >= 2 && event_digits[id.pos[0]] &&
	       event_digits[id.pos[1]];
	     id.pos += 2)
		module.build_id[module.build_id_bytes++] =
			(event_digits[id.pos[0]] - 1) * 16 + event_digits[id.pos[1]] - 1;
	*ARRAY_APPEND(&reader->modules) = module;
	pair_map_set(&reader->latest_modules, module.path, 0, reader->modules.count);
	return NULL;
}

enum { ALIAS_LIMIT = 1 << 18, ALIAS_LIMIT_BYTES = 1024 };

/* It belongs to the outermost function of the latest address. */
static void take_alias(struct record_reader *reader, struct cursor name)
{
	const struct code_address *code = &reader->addresses.items[reader->addresses.count - 1];
	if (!code->location_count || reader->aliases.count == ALIAS_LIMIT || cursor_left(&name) > ALIAS_LIMIT_BYTES)
		return;
	*ARRAY_APPEND(&reader->aliases) =
		(struct alias){ reader->locations.items[code->first_location + code->location_count - 1].function,
				must_strndup((const char *)name.pos, cursor_left(&name)) };
}

static void take_head_or_remark(struct record_reader *reader, const struct record *record)
{
	struct cursor text = record_text(record), sized = record->rest;
	if (record->tag == TAG_COMMAND) {
		reader->command.length = 0;
		buffer_append(&reader->command, text.pos, cursor_left(&text));
		reader->inside_command = !reader->format_version;
	} else if (record->tag == TAG_PROCESS) {
		reader->pid = record->numbers[0];
		reader->parent_pid = record->numbers[1];
		reader->started_unix_ms = record->numbers[2];
	} else if (record->tag == TAG_FORMAT) {
		reader->format_version = record->numbers[0];
	} else if (record->tag == TAG_SAMPLE) {
		reader->sample_bytes = record->numbers[0];
	} else if (record->tag == TAG_ENTRY) {
		reader->entry = record->numbers[0] < ENTRY_COUNT ? record->numbers[0] : ENTRY_UNKNOWN;
	} else if (record->tag == TAG_ALIAS) {
		take_alias(reader, text);
	} else if (record->tag == TAG_SUPPRESSION) {
		*ARRAY_APPEND(&reader->suppressions) = copy_remark(reader, skip_length(&sized) ? sized : text);
	} else if (record->tag == TAG_NOTE || record->tag == TAG_MISSING) {
		*ARRAY_APPEND(&reader->remarks) =
			(struct remark){ copy_remark(reader, text), record->tag == TAG_MISSING };
	}
	reader->attached |= record->tag == TAG_ATTACHED;
	reader->raw |= record->tag == TAG_RAW;
}

static const char *parse_place(struct record_reader *reader, const struct record *record)
{
	const uint64_t *numbers = record->numbers;
	struct run_place *place = &reader->place;
	if (record->tag == TAG_RUN) {
		if (numbers[1] > TIME_LIMIT_MS || numbers[2] > TIME_LIMIT_MS)
			return RECORD_MALFORMED;
		place->run_id = numbers[0];
		place->run_unix_ms = numbers[1];
		place->start_ms = numbers[2];
	} else if (record->tag == TAG_RECORDING) {
		place->recording = numbers[0];
		place->parent = numbers[1];
	} else if (record->tag == TAG_PART) {
		place->part = numbers[0];
		reader->is_carrying = place->part > 1;
	} else if (record->tag == TAG_GAP) {
		if (numbers[0] > place->start_ms)
			return RECORD_MALFORMED;
		place->gap_ms = numbers[0];
	} else {
		reader->is_carrying = false;
	}
	return NULL;
}

/* Marks a frame of the latest address. */
static const char *parse_author(struct record_reader *reader, uint64_t position, uint64_t author)
{
	const struct code_address *code = &reader->addresses.items[reader->addresses.count - 1];
	if (position >= code->location_count)
		return RECORD_BAD_ID;
	reader->locations.items[code->first_location + position].author =
		author < AUTHOR_COUNT ? author : AUTHOR_UNKNOWN;
	return NULL;
}

/* In KDE's version 2 a line of the command may look like a string, but KDE defines none before its memory record. */
static void return_strings_to_command(struct record_reader *reader)
{
	for (size_t id = 1; id < reader->string_offsets.count; id++)
		buffer_printf(&reader->command, " s %s", record_reader_string(reader, id));
	reader->string_offsets.count = 1;
}

static const char *parse_record(struct record_reader *reader, const struct record *record)
{
	const uint64_t *numbers = record->numbers;
	switch (record->tag) {
	case TAG_STRING:
		return parse_string(reader, record->rest);
	case TAG_ADDRESS:
		return parse_address(reader, numbers[0], numbers[1], record->rest);
	case TAG_TRACE:
		return parse_trace(reader, numbers[0], numbers[1]);
	case TAG_ALLOCATION_INFO:
		return parse_allocation_info(reader, numbers, record->count);
	case TAG_MODULE:
		return parse_module(reader, record);
	case TAG_AUTHOR:
		return parse_author(reader, numbers[0], numbers[1]);
	case TAG_RUN:
	case TAG_RECORDING:
	case TAG_PART:
	case TAG_GAP:
	case TAG_CARRIED:
		return parse_place(reader, record);
	case TAG_MEMORY:
		if (reader->kde_version < KDE_FORMAT_VERSION && reader->addresses.count == 1)
			return_strings_to_command(reader);
		reader->has_memory_record = true;
		reader->page_bytes = numbers[0];
		return reader->page_bytes <= PAGE_LIMIT_BYTES ? NULL : RECORD_MALFORMED;
	case TAG_VERSION:
		return "the start of a second recording";
	case TAG_KDE_RAW_PROGRAM:
	case TAG_KDE_RAW_MODULE:
	case TAG_UNKNOWN:
		return "an unknown record";
	default:
		take_head_or_remark(reader, record);
		return NULL;
	}
}

/* Whether this is a record that KDE writes after the command line, rather than another line of the command. */
static bool follows_command(const struct record_reader *reader, const struct record *record)
{
	struct cursor rest = record->rest;
	if (record->tag == TAG_STRING)
		return reader->kde_version < KDE_FORMAT_VERSION || skip_length(&rest);
	if (record->tag == TAG_SUPPRESSION)
		return cursor_skip(&rest, " leak:");
	if (record->tag == TAG_TIME || record->tag == TAG_RESIDENT || record->tag == TAG_ATTACHED)
		return !record->malformed && !cursor_left(&rest);
	return record->count >= 2 && (record->tag == TAG_MEMORY || record->tag == TAG_ADDRESS ||
				      record->tag == TAG_TRACE || record->tag == TAG_ALLOCATION_INFO);
}

static bool exceeds_limits(const struct record_reader *reader)
{
	size_t most = reader->string_offsets.count | reader->locations.count | reader->addresses.count |
		      reader->trace_frames | reader->infos.count | reader->modules.count;
	return most >= DEFINITION_LIMIT || reader->string_bytes.length > UINT32_MAX ||
	       reader->command.length > COMMAND_LIMIT_BYTES || reader->remark_bytes > REMARK_LIMIT_BYTES ||
	       reader->remarks.count + reader->suppressions.count > UINT16_MAX;
}

/* A definition that cannot be used still takes its id, or all later ones would be wrong. */
static void define_unknown(struct record_reader *reader, const struct record *record)
{
	if (record->tag == TAG_STRING)
		add_string(reader, record_text(record));
	else if (record->tag == TAG_ADDRESS)
		parse_address(reader, record->numbers[0], 0, cursor_over("", 0));
	else if (record->tag == TAG_TRACE)
		parse_trace(reader, 0, 0);
	else if (record->tag == TAG_ALLOCATION_INFO && !record->malformed)
		*ARRAY_APPEND(&reader->infos) = (struct allocation_info){
			.bytes = record->numbers[0] > BLOCK_LIMIT_BYTES ? 0 : record->numbers[0]
		};
	else
		reader->ignored = true;
}

bool record_reader_take_traces(struct record_reader *reader, struct cursor *run)
{
	const uint8_t *start = run->pos;
	if (!reader->kde_version || reader->inside_command)
		return false;
	while (cursor_left(run) && reader->trace_frames < DEFINITION_LIMIT) {
		uint64_t numbers[RECORD_MAX_NUMBERS];
		unsigned count;
		const uint8_t *next = record_parse_numbers(run->pos, TAG_TRACE, numbers, &count);
		if (!next || parse_trace(reader, numbers[0], numbers[1]))
			break;
		run->pos = next;
	}
	return run->pos != start;
}

bool record_reader_take_infos(struct record_reader *reader, struct cursor *run)
{
	const uint8_t *start = run->pos;
	if (!reader->kde_version || reader->inside_command || exceeds_limits(reader))
		return false;
	while (cursor_left(run) && reader->infos.count < DEFINITION_LIMIT) {
		uint64_t numbers[RECORD_MAX_NUMBERS] = { 0 };
		unsigned count;
		const uint8_t *next = record_parse_numbers(run->pos, TAG_ALLOCATION_INFO, numbers, &count);
		if (!next || parse_allocation_info(reader, numbers, count))
			break;
		run->pos = next;
	}
	return run->pos != start;
}

static NOINLINE bool take_packed_traces(struct record_reader *reader, const struct definition_unpacker *packed)
{
	struct cursor columns[PACKED_COLUMN_COUNT];
	columns[PACKED_ADDRESSES] = packed->columns[PACKED_ADDRESSES];
	columns[PACKED_PARENTS] = packed->columns[PACKED_PARENTS];
	struct trace_tables tables = begin_traces(reader, packed->trace_count);
	for (size_t end = tables.count + packed->trace_count; tables.count < end;) {
		uint64_t address, parent;
		if (UNLIKELY(!packed_take_trace(columns, tables.count, &address, &parent) ||
			     add_trace(&tables, address, parent)))
			return false;
	}
	end_traces(reader, &tables);
	return true;
}

static NOINLINE bool take_packed_infos(struct record_reader *reader, const struct definition_unpacker *packed)
{
	struct cursor columns[PACKED_COLUMN_COUNT];
	memcpy(columns, packed->columns, sizeof columns);
	struct packed_info info = { 0 };
	for (size_t i = 0; i < packed->info_count; i++) {
		if (!packed_take_info(columns, &info) || info.entry >= ENTRY_COUNT)
			return false;
		reader->entry = info.entry;
		uint64_t numbers[] = { info.bytes, info.trace, info.thread, info.size, info.weight };
		if (parse_allocation_info(reader, numbers, info.weight ? 5 : 3))
			return false;
	}
	return true;
}

bool record_reader_take_packed(struct record_reader *reader, const struct definition_unpacker *packed)
{
	if (!reader->format_version || reader->inside_command || packed->first_trace != reader->traces.count)
		return false;
	size_t trace_frames = reader->trace_frames, infos = reader->infos.count, samplings = reader->samplings.count;
	enum allocator_entry entry = reader->entry;
	if (take_packed_traces(reader, packed) && take_packed_infos(reader, packed) && !exceeds_limits(reader))
		return true;
	reader->traces.count = packed->first_trace;
	reader->trace_frames = trace_frames;
	reader->infos.count = infos;
	reader->samplings.count = samplings;
	reader->entry = entry;
	return false;
}

bool record_reader_take(struct record_reader *reader, const struct record *record, struct error *err)
{
	reader->ignored = false;
	if (!reader->kde_version)
		return parse_version(reader, record, err);
	if (exceeds_limits(reader))
		return fail(err, "it defines more than can be read: 2^28 records of one type, 4 GiB of names, "
				 "or 65,535 notes of 64 MiB in all");
	if (reader->inside_command && !follows_command(reader, record)) {
		buffer_append(&reader->command, " ", 1);
		buffer_append(&reader->command, record->line.pos, cursor_left(&record->line));
		return reader->ignored = true;
	}
	reader->inside_command = false;
	if (!reader->format_version && (record->tag == TAG_KDE_RAW_PROGRAM || record->tag == TAG_KDE_RAW_MODULE))
		return fail(err, "it is a raw file of KDE heaptrack; pass it through KDE's heaptrack_interpret first");
	const char *fault = record->malformed ? RECORD_MALFORMED : parse_record(reader, record);
	if (fault && record->tag == TAG_VERSION && reader->infos.count)
		return fail_record(err, fault, record->line);
	if (fault) {
		define_unknown(reader, record);
		return record_reader_excuse(reader, fault, record->line, err);
	}
	if (reader->format_version > FILE_FORMAT_VERSION)
		return fail(err, "it is in format version %" PRIu64 "; use a newer heaptrack to read it",
			    reader->format_version);
	return true;
}
