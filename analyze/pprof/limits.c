#include "analyze/pprof/limits.h"

#include <math.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"

#define SMALL_STACKS "[small stacks]"

/* The sample types and other fixed fields; and the root of merged stacks with its sample. */
enum { HEAD_BYTES = 300, ROOT_BYTES = 300, COMMENT_LIMIT_BYTES = 16000 };

/* How much of the room whole stacks may fill. The rest is for the innermost frames of merged ones. */
static const double whole_part = 0.8;
/* Past this part, an accumulating table takes a new stack only if it has this share of what is being added. */
static const double open_part = 0.5, notable_share = 0.005;

static bool store_samples(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *count = value->field;
	return parse_number(value->text, count) && *count >= 10 && *count <= UINT32_MAX;
}

static bool store_size(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *bytes = value->field;
	return parse_bytes(value->text, bytes) && *bytes >= PPROF_SMALLEST_LIMIT_BYTES && *bytes <= UINT32_MAX;
}

const struct option_type pprof_sample_limit = { VALUE_NEEDED, store_samples,
						.expects = "a number from 10 to 4 billion" };
const struct option_type pprof_size_limit = { VALUE_NEEDED, store_size, .expects = "a size from 4kB to 4GB" };

size_t pprof_limits_comment_bytes(struct pprof_limits limits)
{
	return limits.bytes ? MIN(limits.bytes / 8, COMMENT_LIMIT_BYTES) : SIZE_MAX;
}

size_t pprof_limits_table_bytes(struct pprof_limits limits)
{
	return limits.bytes ? limits.bytes - MIN(limits.bytes, HEAD_BYTES + pprof_limits_comment_bytes(limits))
			    : SIZE_MAX;
}

struct ranked {
	double share; /* Its largest share of any one value's total. */
	const struct sample *sample;
};

static int compare_ranked(const void *left_item, const void *right_item)
{
	const struct ranked *left = left_item, *right = right_item;
	return COMPARE(right->share, left->share) ?: COMPARE(left->sample, right->sample);
}

/* Largest first. The caller frees it. */
static struct ranked *rank(const struct samples *samples)
{
	struct ranked *order = must_calloc(samples->rows.count, sizeof *order);
	for (enum sample_value value = 0; value < SAMPLE_VALUES; value++) {
		double total = 1;
		for (size_t i = 0; i < samples->rows.count; i++)
			total += fabs((double)samples->rows.items[i].values[value]);
		for (size_t i = 0; i < samples->rows.count; i++) {
			const struct sample *sample = &samples->rows.items[i];
			order[i] = (struct ranked){ MAX(order[i].share, fabs((double)sample->values[value]) / total),
						    sample };
		}
	}
	qsort(order, samples->rows.count, sizeof *order, compare_ranked);
	return order;
}

/* What a table may hold, beside the root of merged stacks. */
struct room {
	double samples, bytes;
};

static struct room room_within(struct pprof_limits limits)
{
	return (struct room){ limits.samples ? (double)limits.samples - 1 : INFINITY,
			      (double)pprof_limits_table_bytes(limits) - ROOT_BYTES };
}

/* Copies the sample if it is there already, or if that fills no more than a part of the room. */
static bool copy_if_room(struct samples *into, const struct samples *from, const struct sample *sample,
			 struct room room, double part)
{
	bool fits = samples_have(into, from, sample) ||
		    ((double)into->rows.count + 1 <= room.samples * part &&
		     (double)(into->bytes + samples_bytes_to_copy(into, from, sample)) <= room.bytes * part);
	if (fits)
		samples_copy(into, from, sample);
	return fits;
}

static void add_innermost_frame(struct samples *into, const struct samples *from, const struct sample *sample)
{
	uint32_t root = samples_add_marker(into, SMALL_STACKS);
	uint32_t location = samples_copy_location(into, from, from->stacks.items[sample->stack - 1].location);
	bool is_root = location == into->stacks.items[root - 1].location;
	struct sample_labels labels = { { [LABEL_PROCESS] = samples_text(from, sample->labels[LABEL_PROCESS]) } };
	samples_add(into, is_root ? root : samples_add_stack(into, root, location), &labels, sample->values);
}

static bool add_largest(struct samples *into, const struct samples *from, struct room room, bool saves_room)
{
	AUTO(samples_deinit) struct samples merged = { 0 };
	if (from->mappings.count && (double)strlen(samples_text(from, from->mappings.items[0].file)) < room.bytes / 4)
		samples_copy_program(into, from);
	AUTO_FREE struct ranked *stacks = rank(from);
	for (size_t i = 0; i < from->rows.count; i++) {
		double part = saves_room && stacks[i].share < notable_share ? open_part : whole_part;
		if (!copy_if_room(into, from, stacks[i].sample, room, part))
			add_innermost_frame(&merged, from, stacks[i].sample);
	}
	AUTO_FREE struct ranked *sites = rank(&merged);
	for (size_t i = 0; i < merged.rows.count; i++) {
		double part = saves_room && sites[i].share < notable_share ? open_part + 1 - whole_part : 1;
		if (!copy_if_room(into, &merged, sites[i].sample, room, part))
			samples_add(into, samples_add_marker(into, SMALL_STACKS), &(struct sample_labels){ 0 },
				    sites[i].sample->values);
	}
	return merged.rows.count > 0;
}

static bool is_within(const struct samples *samples, struct pprof_limits limits)
{
	return (!limits.samples || samples->rows.count <= limits.samples) &&
	       samples->bytes <= pprof_limits_table_bytes(limits);
}

bool samples_add_within(struct samples *into, const struct samples *from, struct pprof_limits limits)
{
	struct samples whole = { 0 };
	samples_copy_all(&whole, into);
	samples_copy_all(&whole, from);
	if (!is_within(&whole, limits)) {
		samples_deinit(&whole);
		return add_largest(into, from, room_within(limits), false);
	}
	samples_deinit(into);
	*into = whole;
	return false;
}

bool samples_accumulate(struct samples *into, const struct samples *from, struct pprof_limits limits)
{
	return add_largest(into, from, room_within(limits), true);
}

bool samples_fit(struct samples *samples, struct pprof_limits limits)
{
	if (is_within(samples, limits))
		return false;
	AUTO(samples_deinit) struct samples all = *samples;
	*samples = (struct samples){ 0 };
	return add_largest(samples, &all, room_within(limits), false);
}
