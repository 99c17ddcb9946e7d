/* Field numbers are those of profile.proto in github.com/google/pprof. */
#include "analyze/pprof/encoder.h"

#include <string.h>
#include <zlib.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/base/varint.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NS = 9,
	PROFILE_DURATION_NS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION_IDS = 1, SAMPLE_VALUE_LIST = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2 };
enum { MAPPING_ID = 1, MAPPING_START = 2, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID = 6 };
enum { MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE_FRAMES = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum { GZIP_WINDOW_BITS = 15 + 16, GZIP_MEMORY_LEVEL = 8, GZIP_LEVEL = 3, FLUSH_BYTES = 1 << 16 };
enum { NS_PER_MS = 1000000, COMMENT_FIELD_BYTES = 12 };

/* The file's strings are these words, then the table's, then the comments. */
enum { WORD_TYPES = 1, WORD_LABELS = WORD_TYPES + SAMPLE_VALUES, WORD_COUNT = WORD_LABELS + SAMPLE_LABELS };
enum { WORD_BYTES = WORD_COUNT + 1, WORD_SPACE };
static const char *const words[] = {
	"",        "alloc_objects", "alloc_space", "inuse_objects", "inuse_space", "mapped_space",
	"process", "pid",           "thread",      "count",         "bytes",       "space"
};

struct encoder {
	struct buffer *out;
	const struct samples *samples;
	z_stream gzip;
	struct buffer pending, message, part; /* A part is a message within a message. */
	size_t type_count, string_count, comment_room;
};

static uint64_t string_index(uint32_t id)
{
	return id ? id - 1 + ARRAY_LENGTH(words) : 0;
}

static void put_number(struct buffer *message, int field, uint64_t value)
{
	if (!value)
		return;
	append_varint(message, field << 3 | WIRE_VARINT);
	append_varint(message, value);
}

static void put_bytes(struct buffer *message, int field, const char *bytes, size_t length)
{
	append_varint(message, field << 3 | WIRE_BYTES);
	append_varint(message, length);
	buffer_append(message, length ? bytes : "", length);
}

static void end_part(struct encoder *encoder, int field)
{
	put_bytes(&encoder->message, field, encoder->part.bytes, encoder->part.length);
	encoder->part.length = 0;
}

static void compress_pending(struct encoder *encoder, int flush)
{
	encoder->gzip.next_in = (Bytef *)encoder->pending.bytes;
	encoder->gzip.avail_in = encoder->pending.length;
	do {
		encoder->gzip.next_out = (Bytef *)buffer_reserve(encoder->out, FLUSH_BYTES);
		encoder->gzip.avail_out = FLUSH_BYTES;
		deflate(&encoder->gzip, flush);
		encoder->out->length += FLUSH_BYTES - encoder->gzip.avail_out;
	} while (encoder->gzip.avail_out == 0);
	encoder->pending.length = 0;
}

static void end_message(struct encoder *encoder, int field)
{
	put_bytes(&encoder->pending, field, encoder->message.bytes, encoder->message.length);
	encoder->message.length = 0;
	if (encoder->pending.length >= FLUSH_BYTES)
		compress_pending(encoder, Z_NO_FLUSH);
}

static uint64_t put_string(struct encoder *encoder, const char *text)
{
	buffer_append(&encoder->message, text, strlen(text));
	end_message(encoder, PROFILE_STRING);
	return encoder->string_count++;
}

static void put_value_type(struct encoder *encoder, int field, int name, int unit)
{
	put_number(&encoder->message, VALUE_TYPE_NAME, name);
	put_number(&encoder->message, VALUE_TYPE_UNIT, unit);
	end_message(encoder, field);
}

static void put_head(struct encoder *encoder, const struct pprof_head *head)
{
	for (enum sample_value value = 0; value < encoder->type_count; value++)
		put_value_type(encoder, PROFILE_SAMPLE_TYPE, WORD_TYPES + (int)value,
			       value == ALLOC_OBJECTS || value == INUSE_OBJECTS ? WORD_COUNT : WORD_BYTES);
	put_number(&encoder->pending, PROFILE_DEFAULT_SAMPLE_TYPE, WORD_TYPES + INUSE_SPACE);
	put_value_type(encoder, PROFILE_PERIOD_TYPE, WORD_SPACE, WORD_BYTES);
	put_number(&encoder->pending, PROFILE_PERIOD, MAX(head->sample_bytes, 1));
	put_number(&encoder->pending, PROFILE_TIME_NS, head->unix_ms * NS_PER_MS);
	put_number(&encoder->pending, PROFILE_DURATION_NS, head->duration_ms * NS_PER_MS);
}

static void put_sample(struct encoder *encoder, const struct sample *sample)
{
	const struct sample_stack *stacks = encoder->samples->stacks.items;
	for (uint32_t stack = sample->stack; stack; stack = stacks[stack - 1].parent)
		append_varint(&encoder->part, stacks[stack - 1].location);
	end_part(encoder, SAMPLE_LOCATION_IDS);
	for (size_t type = 0; type < encoder->type_count; type++)
		append_varint(&encoder->part, sample->values[type]);
	end_part(encoder, SAMPLE_VALUE_LIST);
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++) {
		if (!sample->labels[label])
			continue;
		put_number(&encoder->part, LABEL_KEY, WORD_LABELS + label);
		put_number(&encoder->part, LABEL_TEXT, string_index(sample->labels[label]));
		end_part(encoder, SAMPLE_LABEL);
	}
	end_message(encoder, PROFILE_SAMPLE);
}

static void put_mapping(struct encoder *encoder, uint32_t id)
{
	const struct sample_mapping *mapping = &encoder->samples->mappings.items[id - 1];
	put_number(&encoder->message, MAPPING_ID, id);
	put_number(&encoder->message, MAPPING_START, mapping->start);
	put_number(&encoder->message, MAPPING_LIMIT, mapping->start + SAMPLE_MAPPING_BYTES);
	put_number(&encoder->message, MAPPING_FILE, string_index(mapping->file));
	put_number(&encoder->message, MAPPING_BUILD_ID, string_index(mapping->build_id));
	/* Functions, files, lines and inlined frames are all there: no reader need look for the binary. */
	for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
		put_number(&encoder->message, field, true);
	end_message(encoder, PROFILE_MAPPING);
}

static void put_location(struct encoder *encoder, uint32_t id)
{
	const struct sample_location *location = &encoder->samples->locations.items[id - 1];
	put_number(&encoder->message, LOCATION_ID, id);
	put_number(&encoder->message, LOCATION_MAPPING, location->mapping);
	put_number(&encoder->message, LOCATION_ADDRESS, location->address);
	put_number(&encoder->part, LINE_FUNCTION, location->function);
	put_number(&encoder->part, LINE_NUMBER, location->line);
	end_part(encoder, LOCATION_LINE);
	end_message(encoder, PROFILE_LOCATION);
}

/* No system name: given the same one twice, pprof strips all between < and >, and so all of "<main>". */
static void put_function(struct encoder *encoder, uint32_t id)
{
	const struct sample_function *function = &encoder->samples->functions.items[id - 1];
	put_number(&encoder->message, FUNCTION_ID, id);
	put_number(&encoder->message, FUNCTION_NAME, string_index(function->name));
	put_number(&encoder->message, FUNCTION_FILE, string_index(function->file));
	end_message(encoder, PROFILE_FUNCTION);
}

/* Parca needs mappings, locations and functions in the order of their ids. */
static void put_table(struct encoder *encoder)
{
	const struct samples *samples = encoder->samples;
	for (size_t i = 0; i < samples->rows.count; i++)
		put_sample(encoder, &samples->rows.items[i]);
	for (size_t id = 1; id <= samples->mappings.count; id++)
		put_mapping(encoder, id);
	for (size_t id = 1; id <= samples->locations.count; id++)
		put_location(encoder, id);
	for (size_t id = 1; id <= samples->functions.count; id++)
		put_function(encoder, id);
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		put_string(encoder, words[i]);
	for (size_t id = 1; id <= samples->strings.strings.count; id++)
		put_string(encoder, samples_text(samples, id));
}

static void put_comment(struct encoder *encoder, const char *text)
{
	AUTO_FREE char *safe = escape_for_terminal(text);
	size_t bytes = strlen(safe) + COMMENT_FIELD_BYTES;
	if (!*safe || bytes > encoder->comment_room)
		return;
	encoder->comment_room -= bytes;
	put_number(&encoder->pending, PROFILE_COMMENT, put_string(encoder, safe));
}

static void encoder_deinit(struct encoder *encoder)
{
	deflateEnd(&encoder->gzip);
	buffer_deinit(&encoder->pending);
	buffer_deinit(&encoder->message);
	buffer_deinit(&encoder->part);
}

void pprof_encode(struct buffer *out, const struct samples *samples, const struct pprof_head *head,
		  struct pprof_limits limits)
{
	AUTO(encoder_deinit)
	struct encoder encoder = { .out = out,
				   .samples = samples,
				   .type_count = head->has_mapped_space ? SAMPLE_VALUES : MAPPED_SPACE,
				   .comment_room = pprof_limits_comment_bytes(limits) };
	if (deflateInit2(&encoder.gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	put_head(&encoder, head);
	put_table(&encoder);
	if (head->has_merged_stacks)
		put_comment(&encoder, "To fit the size limit, the smallest stacks are merged under [small stacks].");
	for (size_t i = 0; i < head->comments.count; i++)
		put_comment(&encoder, head->comments.items[i]);
	compress_pending(&encoder, Z_FINISH);
}
