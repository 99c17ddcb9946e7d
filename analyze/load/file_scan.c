#include "analyze/load/file_scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/format/chunk_reader.h"
#include "common/format/lines.h"

struct scan {
	record_visitor *visit;
	void *context;
	bool no_index, wants_all_records;
	struct chunk_reader *reader;
	struct lines lines;
	struct zstd_lines chunk_lines;
	struct error err;
};

/* Each of these returns whether to go on. */
static bool scan_lines(struct scan *scan, struct cursor run)
{
	while (cursor_left(&run)) {
		bool is_wanted = scan->wants_all_records || *run.pos == '#' ||
				 *run.pos == (uint8_t)*record_tag_spelling(TAG_TIME);
		struct cursor line = take_line(&run);
		if (!is_wanted)
			continue;
		struct record record;
		record_parse(line, &record);
		if (!scan->visit(&record, scan->context))
			return false;
	}
	return true;
}

static bool scan_text(struct scan *scan, const struct piece *text)
{
	lines_feed(&scan->lines, text->bytes, text->length);
	for (struct cursor run; lines_next(&scan->lines, &run, &scan->err) && scan_lines(scan, run);)
		if (!cursor_left(&run))
			return true;
	return false;
}

static bool scan_chunk(struct scan *scan, const struct piece *chunk)
{
	const char *bytes = chunk->bytes;
	if (scan->no_index &&
	    !chunk_reader_fetch(scan->reader, chunk->payload_offset, chunk->payload_length, &bytes, &scan->err))
		return false;
	zstd_lines_start(&scan->chunk_lines, bytes, scan->no_index ? chunk->payload_length : chunk->length);
	for (struct cursor run; zstd_lines_next(&scan->chunk_lines, &run, &scan->err) && scan_lines(scan, run);)
		if (!cursor_left(&run))
			return true;
	return false;
}

/* A pipe can be read only once, so it is not even opened. */
static void scan_file(const char *path, struct scan *scan)
{
	struct stat status;
	if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	scan->reader = chunk_reader_create(fd);
	for (struct piece piece; chunk_reader_next(scan->reader, &piece, &scan->err) && piece.type != PIECE_NONE;) {
		if (!scan->wants_all_records && !scan->no_index)
			packed_definitions_skip_text(scan->reader, &piece);
		if ((piece.type == PIECE_TEXT && !scan_text(scan, &piece)) ||
		    (piece.type == PIECE_CHUNK && !scan_chunk(scan, &piece)))
			break;
	}
	lines_deinit(&scan->lines);
	zstd_lines_deinit(&scan->chunk_lines);
	chunk_reader_destroy(scan->reader);
}

void file_scan(const char *path, bool no_index, record_visitor *visit, void *context)
{
	scan_file(path, &(struct scan){ .visit = visit, .context = context, .no_index = no_index });
}

static bool take_head(const struct record *record, void *records)
{
	struct error err;
	return record->tag != TAG_STRING && record->tag != TAG_TIME && record_reader_take(records, record, &err);
}

bool file_read_head(const char *path, struct file_head *head)
{
	AUTO(record_reader_deinit) struct record_reader records;
	record_reader_init(&records);
	scan_file(path, &(struct scan){ .visit = take_head, .context = &records, .wants_all_records = true });
	*head = (struct file_head){ .place = records.place, .pid = records.pid };
	head->unix_ms = records.started_unix_ms <= TIME_LIMIT_MS ? records.started_unix_ms : 0;
	program_of_command(&records.command, head->program);
	return records.kde_version != 0;
}

static bool take_time(const struct record *record, void *latest_ms)
{
	uint64_t *ms = latest_ms;
	if (record->tag == TAG_TIME && record->numbers[0] <= TIME_LIMIT_MS)
		*ms = MAX(*ms, record->numbers[0]);
	return true;
}

uint64_t file_duration_ms(const char *path, bool no_index)
{
	uint64_t ms = 0;
	file_scan(path, no_index, take_time, &ms);
	return ms;
}

static bool look_for_carried(const struct record *record, void *found)
{
	return !(*(bool *)found = record->tag == TAG_CARRIED);
}

bool file_has_all_carried(const char *path, bool no_index)
{
	bool found = false;
	file_scan(path, no_index, look_for_carried, &found);
	return found;
}
