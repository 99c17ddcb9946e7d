#include "common/symbols/worker.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/files.h"
#include "common/format/file_format.h"
#include "common/symbols/module_reader.h"

enum {
	BATCH_ADDRESSES = 64,
	/* Processor time for one address: far above what sound data needs, and unaffected by a busy machine. */
	BASE_CPU_SECONDS = 3,
	DEBUG_BYTES_PER_CPU_SECOND = 4 << 20,
	/* For a file system that has stopped answering. */
	WALL_SECONDS_PER_CPU_SECOND = 40,
};

/* Either timer's signal ends the process. 0 stops them. */
static void limit_time(unsigned cpu_seconds)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = cpu_seconds }, NULL);
	alarm(cpu_seconds * WALL_SECONDS_PER_CPU_SECOND);
}

static void append_string(struct buffer *out, const char *text)
{
	if (text)
		buffer_append(out, text, strnlen(text, FILE_STRING_LIMIT_BYTES));
	buffer_append(out, "", 1);
}

static void append_reply(struct buffer *out, struct source_frames frames, const char *problem)
{
	size_t start = out->length;
	struct reply_header header = { .frame_count = frames.count };
	buffer_append(out, &header, sizeof header);
	append_string(out, problem);
	append_string(out, frames.aliases);
	for (size_t i = 0; i < frames.count; i++) {
		buffer_append(out, &frames.items[i].line, sizeof frames.items[i].line);
		buffer_append(out, &frames.items[i].author, 1);
		append_string(out, frames.items[i].function);
		append_string(out, frames.items[i].file);
	}
	header.body_bytes = out->length - start - sizeof header;
	memcpy(out->bytes + start, &header, sizeof header);
}

/* Returns how many it read, and 0 at the end. */
static size_t read_addresses(int stream, uint64_t addresses[BATCH_ADDRESSES])
{
	ssize_t got = read(stream, addresses, BATCH_ADDRESSES * sizeof *addresses);
	if (got <= 0)
		return 0;
	size_t rest = -(size_t)got % sizeof *addresses;
	return read_all(stream, (char *)addresses + got, rest) ? (got + rest) / sizeof *addresses : 0;
}

void worker_serve(int stream, const struct symbolizer_options *options, const struct module_source *source,
		  bool with_dwarf)
{
	enum { OPENING_CPU_SECONDS = 30 };
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	limit_time(OPENING_CPU_SECONDS);
	struct module_reader *reader = module_reader_create(options, source, with_dwarf);
	unsigned cpu_seconds = BASE_CPU_SECONDS + module_reader_debug_bytes(reader) / DEBUG_BYTES_PER_CPU_SECOND;

	struct buffer replies = { 0 };
	bool problem_sent = false;
	uint64_t addresses[BATCH_ADDRESSES];
	for (size_t count; (count = read_addresses(stream, addresses));) {
		replies.length = 0;
		for (size_t i = 0; i < count; i++) {
			limit_time(cpu_seconds);
			struct source_frames frames = module_reader_find(reader, addresses[i]);
			const char *problem = problem_sent ? NULL : module_reader_problem(reader);
			problem_sent |= problem != NULL;
			append_reply(&replies, frames, problem);
		}
		limit_time(0);
		if (!write_all(stream, replies.bytes, replies.length))
			break;
	}
	buffer_deinit(&replies);
}
