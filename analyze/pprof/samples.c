#include "analyze/pprof/samples.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/hash.h"
#include "common/format/file_format.h"

/* The most that each takes in the file, apart from its text, its stack and its values. */
enum { STRING_BYTES = 5, MAPPING_BYTES = 48, FUNCTION_BYTES = 17, LOCATION_BYTES = 35, SAMPLE_BYTES = 10 };
enum { LABEL_BYTES = 9, ID_BYTES = 4, VALUE_BYTES = 10 };

/* Addresses stay below 2^62, since some readers keep them in signed columns. */
enum { MAPPING_PLACES = (1 << 22) - 1 };

void samples_deinit(struct samples *samples)
{
	string_table_deinit(&samples->strings);
	free(samples->mappings.items);
	free(samples->functions.items);
	free(samples->locations.items);
	free(samples->stacks.items);
	free(samples->rows.items);
	pair_map_deinit(&samples->mapping_ids);
	pair_map_deinit(&samples->function_ids);
	pair_map_deinit(&samples->location_ids);
	pair_map_deinit(&samples->addresses);
	pair_map_deinit(&samples->stack_ids);
	pair_map_deinit(&samples->row_ids);
	*samples = (struct samples){ 0 };
}

static size_t varint_bytes(uint64_t value)
{
	return (64 - __builtin_clzll(value | 1) + 6) / 7;
}

/* Strict readers refuse invalid UTF-8, and pprof prints names to a terminal as they are. */
static uint32_t add_text(struct samples *samples, const char *text)
{
	uint32_t id = string_table_find(&samples->strings, text, strlen(text));
	if (id || !*text)
		return id;
	AUTO_FREE char *safe = escape_for_terminal(text);
	size_t known = samples->strings.strings.count;
	id = string_table_intern(&samples->strings, safe, strlen(safe));
	samples->bytes += id > known ? STRING_BYTES + strlen(safe) : 0;
	return id;
}

uint32_t samples_add_mapping(struct samples *samples, const char *module, const char *build_id)
{
	struct sample_mapping mapping = { .file = add_text(samples, module), .build_id = add_text(samples, build_id) };
	uint32_t id = pair_map_get(&samples->mapping_ids, mapping.file, mapping.build_id);
	if (id)
		return id;
	uint64_t hash = hash_text(hash_text(0, samples_text(samples, mapping.file)), build_id);
	mapping.start = (hash % MAPPING_PLACES + 1) * SAMPLE_MAPPING_BYTES;
	*ARRAY_APPEND(&samples->mappings) = mapping;
	pair_map_set(&samples->mapping_ids, mapping.file, mapping.build_id, samples->mappings.count);
	samples->bytes += MAPPING_BYTES;
	return samples->mappings.count;
}

static uint32_t add_function(struct samples *samples, const struct sample_frame *frame)
{
	struct sample_function function = { add_text(samples, frame->function), add_text(samples, frame->file) };
	uint32_t id = pair_map_get(&samples->function_ids, function.name, function.file);
	if (id)
		return id;
	*ARRAY_APPEND(&samples->functions) = function;
	pair_map_set(&samples->function_ids, function.name, function.file, samples->functions.count);
	samples->bytes += FUNCTION_BYTES;
	return samples->functions.count;
}

static struct sample_frame frame_of(const struct samples *samples, const struct sample_location *location)
{
	const struct sample_mapping *mapping = &samples->mappings.items[location->mapping - 1];
	const struct sample_function *function = &samples->functions.items[location->function - 1];
	return (struct sample_frame){ samples_text(samples, function->name), samples_text(samples, function->file),
				      samples_text(samples, mapping->file), samples_text(samples, mapping->build_id),
				      location->line };
}

/* Alloy tells stacks apart by their addresses alone, from one scrape to the next. Real addresses would not do: they
 * differ between processes, and inlined frames share one. */
static uint64_t choose_address(const struct samples *samples, const struct sample_location *location)
{
	uint64_t start = samples->mappings.items[location->mapping - 1].start, offset = location->hash;
	while (pair_map_get(&samples->addresses, start + offset % SAMPLE_MAPPING_BYTES, 0))
		offset++;
	return start + offset % SAMPLE_MAPPING_BYTES;
}

uint32_t samples_add_location(struct samples *samples, const struct sample_frame *frame)
{
	struct sample_location location = { .mapping = samples_add_mapping(samples, frame->module, frame->build_id),
					    .function = add_function(samples, frame),
					    .line = frame->line };
	struct sample_frame safe = frame_of(samples, &location);
	location.hash = hash_text(hash_text(hash_text(hash_text(safe.line, safe.function), safe.file), safe.module),
				  safe.build_id);
	uint32_t id = pair_map_get(&samples->location_ids, location.hash, 0);
	if (id)
		return id;
	location.address = choose_address(samples, &location);
	*ARRAY_APPEND(&samples->locations) = location;
	pair_map_set(&samples->location_ids, location.hash, 0, samples->locations.count);
	pair_map_set(&samples->addresses, location.address, 0, samples->locations.count);
	samples->bytes += LOCATION_BYTES;
	return samples->locations.count;
}

uint32_t samples_add_stack(struct samples *samples, uint32_t parent, uint32_t location)
{
	struct sample_stack above = parent ? samples->stacks.items[parent - 1] : (struct sample_stack){ 0 };
	uint64_t hash = hash_number(above.hash, samples->locations.items[location - 1].hash);
	uint32_t id = pair_map_get(&samples->stack_ids, hash, 0);
	if (id)
		return id;
	*ARRAY_APPEND(&samples->stacks) = (struct sample_stack){ hash, location, parent, above.depth + 1,
								 above.id_bytes + varint_bytes(location) };
	pair_map_set(&samples->stack_ids, hash, 0, samples->stacks.count);
	return samples->stacks.count;
}

uint32_t samples_add_marker(struct samples *samples, const char *name)
{
	struct sample_frame frame = { .function = name, .file = "", .module = FILE_MODULE_PROFILER, .build_id = "" };
	return samples_add_stack(samples, 0, samples_add_location(samples, &frame));
}

struct sample_labels samples_labels(const struct samples *samples, const struct sample *sample)
{
	struct sample_labels labels;
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++)
		labels.of[label] = samples_text(samples, sample->labels[label]);
	return labels;
}

static uint64_t hash_sample(const struct samples *samples, const struct sample *sample)
{
	uint64_t hash = samples->stacks.items[sample->stack - 1].hash;
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++)
		hash = hash_text(hash, samples_text(samples, sample->labels[label]));
	return hash;
}

static size_t sample_bytes(const struct samples *samples, const struct sample *sample)
{
	size_t bytes = SAMPLE_BYTES + samples->stacks.items[sample->stack - 1].id_bytes;
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++)
		bytes += sample->labels[label] ? LABEL_BYTES : 0;
	for (enum sample_value value = 0; value < SAMPLE_VALUES; value++)
		bytes += varint_bytes(sample->values[value]);
	return bytes;
}

void samples_add(struct samples *samples, uint32_t stack, const struct sample_labels *labels, const int64_t *values)
{
	struct sample empty = { .stack = stack };
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++)
		empty.labels[label] = add_text(samples, labels->of[label] ?: "");
	uint64_t hash = hash_sample(samples, &empty);
	uint32_t id = pair_map_get(&samples->row_ids, hash, 0);
	if (id) {
		samples->bytes -= sample_bytes(samples, &samples->rows.items[id - 1]);
	} else {
		*ARRAY_APPEND(&samples->rows) = empty;
		pair_map_set(&samples->row_ids, hash, 0, id = samples->rows.count);
	}
	struct sample *sample = &samples->rows.items[id - 1];
	for (enum sample_value value = 0; value < SAMPLE_VALUES; value++)
		sample->values[value] = (int64_t)((uint64_t)sample->values[value] + values[value]);
	samples->bytes += sample_bytes(samples, sample);
}

void samples_sum(const struct samples *samples, int64_t totals[SAMPLE_VALUES])
{
	for (enum sample_value value = 0; value < SAMPLE_VALUES; value++) {
		uint64_t sum = 0;
		for (size_t i = 0; i < samples->rows.count; i++)
			sum += samples->rows.items[i].values[value];
		totals[value] = (int64_t)sum;
	}
}

uint32_t samples_copy_location(struct samples *into, const struct samples *from, uint32_t location)
{
	const struct sample_location *original = &from->locations.items[location - 1];
	struct sample_frame frame = frame_of(from, original);
	return pair_map_get(&into->location_ids, original->hash, 0) ?: samples_add_location(into, &frame);
}

static uint32_t find_stack(const struct samples *into, const struct samples *from, uint32_t stack)
{
	return stack ? pair_map_get(&into->stack_ids, from->stacks.items[stack - 1].hash, 0) : 0;
}

static uint32_t copy_stack(struct samples *into, const struct samples *from, uint32_t stack)
{
	ARRAY(uint32_t) missing = { 0 };
	for (; stack && !find_stack(into, from, stack); stack = from->stacks.items[stack - 1].parent)
		*ARRAY_APPEND(&missing) = from->stacks.items[stack - 1].location;
	uint32_t copy = find_stack(into, from, stack);
	while (missing.count)
		copy = samples_add_stack(into, copy, samples_copy_location(into, from, missing.items[--missing.count]));
	free(missing.items);
	return copy;
}

void samples_copy(struct samples *into, const struct samples *from, const struct sample *sample)
{
	struct sample_labels labels = samples_labels(from, sample);
	samples_add(into, copy_stack(into, from, sample->stack), &labels, sample->values);
}

void samples_copy_program(struct samples *into, const struct samples *from)
{
	if (!into->mappings.count && from->mappings.count)
		samples_add_mapping(into, samples_text(from, from->mappings.items[0].file),
				    samples_text(from, from->mappings.items[0].build_id));
}

void samples_copy_all(struct samples *into, const struct samples *from)
{
	samples_copy_program(into, from);
	for (size_t i = 0; i < from->rows.count; i++)
		samples_copy(into, from, &from->rows.items[i]);
}

bool samples_have(const struct samples *into, const struct samples *from, const struct sample *sample)
{
	return pair_map_get(&into->row_ids, hash_sample(from, sample), 0);
}

static size_t bytes_to_add_text(const struct samples *into, const char *text)
{
	size_t length = strlen(text);
	return !length || string_table_find(&into->strings, text, length) ? 0 : STRING_BYTES + length;
}

static size_t bytes_to_copy_location(const struct samples *into, const struct samples *from, uint32_t location)
{
	const struct sample_location *original = &from->locations.items[location - 1];
	if (pair_map_get(&into->location_ids, original->hash, 0))
		return 0;
	struct sample_frame frame = frame_of(from, original);
	return LOCATION_BYTES + FUNCTION_BYTES + MAPPING_BYTES + bytes_to_add_text(into, frame.function) +
	       bytes_to_add_text(into, frame.file) + bytes_to_add_text(into, frame.module) +
	       bytes_to_add_text(into, frame.build_id);
}

size_t samples_bytes_to_copy(const struct samples *into, const struct samples *from, const struct sample *sample)
{
	size_t bytes = SAMPLE_BYTES + SAMPLE_VALUES * VALUE_BYTES;
	for (enum sample_label label = 0; label < SAMPLE_LABELS; label++)
		bytes += LABEL_BYTES + bytes_to_add_text(into, samples_text(from, sample->labels[label]));
	uint32_t stack = sample->stack;
	for (; stack && !find_stack(into, from, stack); stack = from->stacks.items[stack - 1].parent)
		bytes += ID_BYTES + bytes_to_copy_location(into, from, from->stacks.items[stack - 1].location);
	return bytes + (stack ? into->stacks.items[find_stack(into, from, stack) - 1].id_bytes : 0);
}
