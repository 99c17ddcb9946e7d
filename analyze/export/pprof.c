/* Field numbers are those of profile.proto in github.com/google/pprof. */
#include "analyze/export/pprof.h"

#include <string.h>
#include <zlib.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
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
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2 };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE_FRAMES = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum { GZIP_WINDOW_BITS = 15 + 16, GZIP_MEMORY_LEVEL = 8, GZIP_LEVEL = 3, FLUSH_BYTES = 1 << 16 };
enum { NS_PER_MS = 1000000 };

static const struct {
	const char *name, *unit;
	enum cost cost;
} sample_types[] = {
	{ "alloc_objects", "count", COST_ALLOCATIONS },   { "alloc_space", "bytes", COST_ALLOCATED_BYTES },
	{ "inuse_objects", "count", COST_LEAKED_BLOCKS }, { "inuse_space", "bytes", COST_LEAKED },
	{ "mapped_space", "bytes", COST_MAPPED },
};

/* A message's fields may come in any order, so each string, function and location is written when first needed. */
struct pprof {
	FILE *out;
	const struct profile *profile;
	z_stream gzip;
	struct buffer pending;
	struct string_table strings;
	struct pair_map functions, mappings;
	bool *frames_written;
	size_t type_count;
};

static void put_number(struct buffer *message, int field, uint64_t value)
{
	append_varint(message, field << 3 | WIRE_VARINT);
	append_varint(message, value);
}

static void put_bytes(struct buffer *message, int field, const char *bytes, size_t length)
{
	append_varint(message, field << 3 | WIRE_BYTES);
	append_varint(message, length);
	buffer_append(message, bytes, length);
}

/* Releases `inner`. */
static void put_message(struct buffer *message, int field, struct buffer *inner)
{
	put_bytes(message, field, inner->bytes ? inner->bytes : "", inner->length);
	buffer_deinit(inner);
}

static void compress_pending(struct pprof *pprof, int flush)
{
	pprof->gzip.next_in = (Bytef *)pprof->pending.bytes;
	pprof->gzip.avail_in = pprof->pending.length;
	do {
		Bytef compressed[FLUSH_BYTES];
		pprof->gzip.next_out = compressed;
		pprof->gzip.avail_out = sizeof compressed;
		deflate(&pprof->gzip, flush);
		fwrite(compressed, 1, sizeof compressed - pprof->gzip.avail_out, pprof->out);
	} while (pprof->gzip.avail_out == 0);
	pprof->pending.length = 0;
}

static uint32_t add_string(struct pprof *pprof, const char *text)
{
	if (!*text)
		return 0;
	size_t known = pprof->strings.strings.count;
	uint32_t id = string_table_intern(&pprof->strings, text, strlen(text));
	if (id > known) {
		/* Strict readers refuse invalid UTF-8, and pprof prints names to a terminal as they are. */
		AUTO_FREE char *safe = escape_for_terminal(text);
		put_bytes(&pprof->pending, PROFILE_STRING, safe, strlen(safe));
	}
	return id;
}

static void add_value_type(struct pprof *pprof, int field, const char *name, const char *unit)
{
	struct buffer type = { 0 };
	put_number(&type, VALUE_TYPE_NAME, add_string(pprof, name));
	put_number(&type, VALUE_TYPE_UNIT, add_string(pprof, unit));
	put_message(&pprof->pending, field, &type);
}

static uint32_t add_mapping(struct pprof *pprof, const char *module)
{
	uint32_t file = add_string(pprof, module);
	uint32_t id = pair_map_get(&pprof->mappings, file, 0);
	if (id)
		return id;
	id = pprof->mappings.count + 1;
	pair_map_set(&pprof->mappings, file, 0, id);
	struct buffer mapping = { 0 };
	put_number(&mapping, MAPPING_ID, id);
	put_number(&mapping, MAPPING_FILE, file);
	/* Functions, files, lines and inlined frames are all there: no reader need look for the binary. */
	for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
		put_number(&mapping, field, true);
	put_message(&pprof->pending, PROFILE_MAPPING, &mapping);
	return id;
}

static uint32_t add_function(struct pprof *pprof, const struct frame *frame)
{
	uint32_t name = add_string(pprof, frame->function), file = add_string(pprof, frame->file);
	uint32_t id = pair_map_get(&pprof->functions, name, file);
	if (id)
		return id;
	id = pprof->functions.count + 1;
	pair_map_set(&pprof->functions, name, file, id);
	/* No system name: given the same one twice, pprof strips all between < and >, and so all of "<main>". */
	struct buffer function = { 0 };
	put_number(&function, FUNCTION_ID, id);
	put_number(&function, FUNCTION_NAME, name);
	put_number(&function, FUNCTION_FILE, file);
	put_message(&pprof->pending, PROFILE_FUNCTION, &function);
	return id;
}

static uint32_t add_location(struct pprof *pprof, uint32_t frame_index)
{
	uint32_t id = frame_index + 1;
	if (pprof->frames_written[frame_index])
		return id;
	pprof->frames_written[frame_index] = true;
	const struct frame *frame = &pprof->profile->frames.items[frame_index];
	struct buffer location = { 0 }, line = { 0 };
	put_number(&line, LINE_FUNCTION, add_function(pprof, frame));
	put_number(&line, LINE_NUMBER, frame->line);
	put_number(&location, LOCATION_ID, id);
	put_number(&location, LOCATION_MAPPING, add_mapping(pprof, frame->module));
	put_message(&location, LOCATION_LINE, &line);
	put_message(&pprof->pending, PROFILE_LOCATION, &location);
	return id;
}

/* Allocator wrappers are left out, so that pprof's flat figures are the sites'. The native frames under a script's
 * line are worth keeping. */
static uint32_t innermost_stack(const struct profile *profile, const struct row *row)
{
	return profile_stack_frame(profile, row->site_node)->script ? row->stack : row->site_node;
}

static void add_sample(struct pprof *pprof, const struct row *row)
{
	bool has_cost = false;
	for (size_t type = 0; type < pprof->type_count; type++)
		has_cost |= row_cost(pprof->profile, row, sample_types[type].cost) != 0;
	if (!has_cost)
		return;

	const struct stack *stacks = pprof->profile->stacks.items;
	struct buffer sample = { 0 }, locations = { 0 }, values = { 0 };
	for (uint32_t stack = innermost_stack(pprof->profile, row); stack; stack = stacks[stack].parent)
		append_varint(&locations, add_location(pprof, stacks[stack].frame));
	for (size_t type = 0; type < pprof->type_count; type++)
		append_varint(&values, row_cost(pprof->profile, row, sample_types[type].cost));
	put_message(&sample, SAMPLE_LOCATIONS, &locations);
	put_message(&sample, SAMPLE_VALUES, &values);
	put_message(&pprof->pending, PROFILE_SAMPLE, &sample);
}

/* Readers take the first mapping for the program. That is the module which has main(). */
static void add_program_mapping(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	for (size_t stack = 1; stack < profile->stacks.count; stack++) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (strcmp(frame->function, "main") == 0 || strcmp(frame->function, "_start") == 0) {
			add_mapping(pprof, frame->module);
			return;
		}
	}
}

static void add_head(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	const struct input *input = &profile->inputs.items[0];
	struct buffer *head = &pprof->pending;
	put_bytes(head, PROFILE_STRING, "", 0);
	for (size_t type = 0; type < pprof->type_count; type++)
		add_value_type(pprof, PROFILE_SAMPLE_TYPE, sample_types[type].name, sample_types[type].unit);
	put_number(head, PROFILE_DEFAULT_SAMPLE_TYPE, add_string(pprof, "inuse_space"));
	add_value_type(pprof, PROFILE_PERIOD_TYPE, "space", "bytes");
	put_number(head, PROFILE_PERIOD, MAX(input->sample_bytes, 1));
	if (input->started_unix_ms)
		put_number(head, PROFILE_TIME_NS, (input->started_unix_ms + input->from_ms) * NS_PER_MS);
	put_number(head, PROFILE_DURATION_NS, (input->to_ms - input->from_ms) * NS_PER_MS);
	put_number(head, PROFILE_COMMENT, add_string(pprof, input->command));
	for (size_t i = 0; i < profile->notes.count; i++)
		put_number(head, PROFILE_COMMENT, add_string(pprof, profile->notes.items[i].text));
	add_program_mapping(pprof);
}

static void pprof_deinit(struct pprof *pprof)
{
	deflateEnd(&pprof->gzip);
	buffer_deinit(&pprof->pending);
	string_table_deinit(&pprof->strings);
	pair_map_deinit(&pprof->functions);
	pair_map_deinit(&pprof->mappings);
	free(pprof->frames_written);
}

void pprof_write(FILE *out, const struct profile *profile)
{
	AUTO(pprof_deinit) struct pprof pprof = { .out = out, .profile = profile };
	/* Without mappings, a profile has the four types of Go's heap profiles, and can be merged with those. */
	bool has_mappings = false;
	for (size_t row = 0; row < profile->rows.count; row++)
		has_mappings |= packed_array_get(&profile->row_costs[COST_MAPPED], row) != 0;
	pprof.type_count = ARRAY_LENGTH(sample_types) - !has_mappings;
	pprof.frames_written = must_calloc(profile->frames.count, sizeof *pprof.frames_written);
	if (deflateInit2(&pprof.gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	add_head(&pprof);
	for (size_t row = 0; row < profile->rows.count; row++) {
		add_sample(&pprof, &profile->rows.items[row]);
		if (pprof.pending.length >= FLUSH_BYTES)
			compress_pending(&pprof, Z_NO_FLUSH);
	}
	compress_pending(&pprof, Z_FINISH);
}
