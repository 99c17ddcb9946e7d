#include "common/symbols/code_log.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/units.h"

enum { BLOCK_BYTES = 1 << 20, FILES_LIMIT_BYTES = 16 << 20, FILE_OVERHEAD_BYTES = 64 };

#define JITDUMP_MAGIC UINT32_C(0x4a695444)
#define JITDUMP_PADDING_OF_V8 UINT32_C(0xdeadbeef)

enum { JITDUMP_LOAD, JITDUMP_MOVE, JITDUMP_LINES };

struct jitdump_header {
	uint32_t magic, version, bytes, machine, padding, pid;
	uint64_t time_ns, flags;
};

struct jitdump_record {
	uint32_t type, bytes;
	uint64_t time_ns;
};

void code_log_deinit(struct code_log *log)
{
	cleanup_close(&log->fd);
	code_map_deinit(&log->map);
	string_table_deinit(&log->files);
	free(log->lines.items);
	free(log->block);
}

static void start_again(struct code_log *log)
{
	log->offset = log->mark_bytes = log->lines.count = 0;
	log->is_in_long_line = log->is_damaged = false;
}

void code_log_set_file(struct code_log *log, int fd)
{
	cleanup_close(&log->fd);
	log->fd = fd;
	start_again(log);
}

/* Names become fields of records, so they have no control characters. */
static void copy_name(struct cursor text, char name[CODE_NAME_LIMIT_BYTES])
{
	size_t length = MIN(cursor_left(&text), CODE_NAME_LIMIT_BYTES - 1);
	for (size_t i = 0; i < length; i++)
		name[i] = (char)(text.pos[i] < ' ' ? '?' : text.pos[i]);
	name[length] = '\0';
}

static void add_range(struct code_log *log, const struct code_range *range)
{
	if (log->listener)
		log->listener->before_addition(log->context, range->time_ns);
	struct code_span changed;
	if (!code_map_add(&log->map, range, &changed))
		log->problem = "it lists more than 256 MiB of names at once";
	if (log->listener && changed.start < changed.end)
		log->listener->after_change(log->context, changed);
}

/* A number in hex, and the blanks after it. */
static bool take_number(struct cursor *line, uint64_t *value)
{
	(void)(cursor_skip(line, "0x") || cursor_skip(line, "0X"));
	const uint8_t *start = line->pos;
	for (*value = 0; cursor_left(line) && isxdigit(*line->pos) && !(*value >> 60); line->pos++)
		*value = *value << 4 | (isdigit(*line->pos) ? *line->pos - '0' : tolower(*line->pos) - 'a' + 10);
	const uint8_t *end = line->pos;
	while (cursor_left(line) && isblank(*line->pos))
		line->pos++;
	return end != start && line->pos != end;
}

static void take_line(struct code_log *log, struct cursor line)
{
	uint64_t start, bytes;
	char name[CODE_NAME_LIMIT_BYTES];
	while (cursor_left(&line) && isspace(line.end[-1]))
		line.end--;
	if (!take_number(&line, &start) || !take_number(&line, &bytes))
		return;
	copy_name(line, name);
	add_range(log, &(struct code_range){ .start = start, .end = start + bytes, .name = name });
}

/* This and take_jitdump() return how many bytes are done with. That is 0 if the next record is still being written. */
static uint64_t take_perf_map(struct code_log *log, struct cursor block)
{
	struct cursor rest = block;
	for (const uint8_t *end; (end = memchr(rest.pos, '\n', cursor_left(&rest))); rest.pos = end + 1) {
		if (!log->is_in_long_line)
			take_line(log, (struct cursor){ rest.pos, end });
		log->is_in_long_line = false;
	}
	if (cursor_left(&rest) < BLOCK_BYTES)
		return rest.pos - block.pos;
	log->is_in_long_line = true;
	return BLOCK_BYTES;
}

static bool take_string(struct cursor *fields, char text[CODE_NAME_LIMIT_BYTES])
{
	const uint8_t *end = memchr(fields->pos, '\0', cursor_left(fields));
	if (!end)
		return false;
	copy_name((struct cursor){ fields->pos, end }, text);
	fields->pos = end + 1;
	return true;
}

static const char *intern_file(struct code_log *log, const char *path)
{
	size_t length = strlen(path);
	uint32_t id = string_table_find(&log->files, path, length);
	if (!id && log->file_bytes < FILES_LIMIT_BYTES) {
		log->file_bytes += length + FILE_OVERHEAD_BYTES;
		id = string_table_intern(&log->files, path, length);
	}
	return string_table_text(&log->files, id);
}

static void take_lines(struct code_log *log, struct cursor fields)
{
	struct {
		uint64_t start, count;
	} head;
	struct {
		uint64_t address;
		uint32_t line, column;
	} entry;
	log->lines.count = 0;
	/* V8's addresses are shifted, in some tiers they count bytecode, and inlined functions are not marked. */
	if (log->is_from_v8 || !cursor_copy(&fields, sizeof head, &head))
		return;
	log->lines_start = head.start;
	const char *file = "";
	for (char path[CODE_NAME_LIMIT_BYTES]; head.count; head.count--) {
		/* The last of a part of the lines would be taken to cover the rest. */
		if (!cursor_copy(&fields, sizeof entry, &entry) || !take_string(&fields, path)) {
			log->lines.count = 0;
			return;
		}
		/* That stands for the file of the previous entry. */
		if (strcmp(path, "\xff") != 0)
			file = intern_file(log, path);
		if (entry.address - head.start <= UINT32_MAX)
			*ARRAY_APPEND(&log->lines) = (struct code_line){ entry.address - head.start, entry.line, file };
	}
}

static void take_load(struct code_log *log, struct cursor fields, uint64_t time_ns)
{
	struct {
		uint32_t pid, tid;
		uint64_t mapped_at, start, bytes, index;
	} load;
	char name[CODE_NAME_LIMIT_BYTES];
	if (!cursor_copy(&fields, sizeof load, &load) || !take_string(&fields, name))
		return;
	add_range(log, &(struct code_range){ load.start, load.start + load.bytes, time_ns, name, log->lines.items,
					     .line_count = log->lines_start == load.start ? log->lines.count : 0 });
	log->lines.count = 0;
}

/* The old range stays until it is reused, for the stacks that are still on their way. */
static void take_move(struct code_log *log, struct cursor fields, uint64_t time_ns)
{
	struct {
		uint32_t pid, tid;
		uint64_t mapped_at, old_start, start, bytes;
	} move;
	const struct code_range *old =
		cursor_copy(&fields, sizeof move, &move) ? code_map_find(&log->map, move.old_start) : NULL;
	if (old && old->start == move.old_start)
		add_range(log, &(struct code_range){ move.start, move.start + move.bytes, time_ns, old->name,
						     old->lines, .line_count = old->line_count });
}

static uint64_t note_damage(struct code_log *log)
{
	log->is_damaged = true;
	log->problem = "it is damaged";
	return 0;
}

static uint64_t take_jitdump_header(struct code_log *log, struct cursor block)
{
	struct jitdump_header header;
	if (!cursor_copy(&block, sizeof header, &header))
		return 0;
	if (header.magic != JITDUMP_MAGIC || header.bytes < sizeof header)
		return note_damage(log);
	log->is_from_v8 = header.padding == JITDUMP_PADDING_OF_V8;
	return header.bytes;
}

static uint64_t take_jitdump(struct code_log *log, struct cursor block)
{
	if (!log->offset)
		return take_jitdump_header(log, block);
	uint64_t done = 0, now_ns = monotonic_ns();
	for (struct jitdump_record record; done < cursor_left(&block); done += record.bytes) {
		struct cursor fields = { block.pos + done, block.end };
		if (!cursor_copy(&fields, sizeof record, &record))
			break;
		if (record.bytes < sizeof record)
			return done ?: note_damage(log);
		/* Of a record that is longer than a block, the start is enough: the rest is the code itself. */
		if (record.bytes - sizeof record <= cursor_left(&fields))
			fields.end = fields.pos + (record.bytes - sizeof record);
		else if (done || cursor_left(&block) < BLOCK_BYTES)
			break;
		uint64_t time_ns = record.time_ns >= log->earliest_ns && record.time_ns <= now_ns ? record.time_ns : 0;
		if (record.type == JITDUMP_LOAD)
			take_load(log, fields, time_ns);
		else if (record.type == JITDUMP_MOVE)
			take_move(log, fields, time_ns);
		else if (record.type == JITDUMP_LINES)
			take_lines(log, fields);
	}
	return done;
}

static size_t read_block(const struct code_log *log, uint64_t offset, size_t bytes)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(log->fd, log->block, bytes, (off_t)offset));
	return got < 0 ? 0 : got;
}

bool code_log_read(struct code_log *log, uint64_t budget_bytes)
{
	if (log->fd < 0)
		return true;
	if (!log->block)
		log->block = must_realloc(NULL, BLOCK_BYTES, 1);
	if (log->mark_bytes && (read_block(log, log->mark_offset, log->mark_bytes) != log->mark_bytes ||
				memcmp(log->block, log->mark, log->mark_bytes) != 0))
		start_again(log);
	for (uint64_t spent_bytes = 0; !log->is_damaged;) {
		if (spent_bytes >= budget_bytes)
			return false;
		size_t got = read_block(log, log->offset, BLOCK_BYTES);
		struct cursor block = cursor_over(log->block, got);
		uint64_t done = log->format == CODE_LOG_PERF_MAP ? take_perf_map(log, block) : take_jitdump(log, block);
		if (!done)
			break;
		size_t marked_end = MIN(done, got);
		log->mark_bytes = MIN(marked_end, sizeof log->mark);
		log->mark_offset = log->offset + marked_end - log->mark_bytes;
		memcpy(log->mark, log->block + marked_end - log->mark_bytes, log->mark_bytes);
		log->offset += done;
		spent_bytes += got;
	}
	return true;
}
