#include "analyze/report/json.h"

#include <inttypes.h>

#include "analyze/report/histogram.h"
#include "common/cleanup.h"
#include "common/escape.h"

enum { JSON_VERSION = 1 };

/* Containers down to this depth have a line for each member. */
enum { SPREAD_DEPTH = 2 };

struct writer {
	FILE *out;
	const struct profile *profile;
	bool scanned;
	int depth;
	bool empty; /* The innermost container has no member yet. */
};

/* The key is NULL inside an array. */
static void begin_member(struct writer *json, const char *key)
{
	if (!json->empty)
		fputs(json->depth > SPREAD_DEPTH ? ", " : ",", json->out);
	if (json->depth <= SPREAD_DEPTH)
		fprintf(json->out, "\n%*s", 2 * json->depth, "");
	if (key)
		fprintf(json->out, "\"%s\": ", key);
	json->empty = false;
}

static void open_container(struct writer *json, const char *key, char bracket)
{
	if (json->depth)
		begin_member(json, key);
	putc(bracket, json->out);
	json->depth++;
	json->empty = true;
}

static void close_container(struct writer *json, char bracket)
{
	if (json->depth-- <= SPREAD_DEPTH && !json->empty)
		fprintf(json->out, "\n%*s", 2 * json->depth, "");
	putc(bracket, json->out);
	json->empty = false;
}

static void put_number(struct writer *json, const char *key, int64_t value)
{
	begin_member(json, key);
	fprintf(json->out, "%" PRId64, value);
}

static void put_mean(struct writer *json, const char *key, uint64_t total, uint64_t count)
{
	begin_member(json, key);
	fprintf(json->out, "%.3f", (double)total / (double)count);
}

static void put_flag(struct writer *json, const char *key, bool value)
{
	begin_member(json, key);
	fputs(value ? "true" : "false", json->out);
}

static void put_text(struct writer *json, const char *key, const char *text)
{
	begin_member(json, key);
	write_json_string(json->out, text);
}

static void put_costs(struct writer *json, const struct costs *costs)
{
	for (enum cost cost = 0; cost < COST_COUNT; cost++)
		if (json->scanned || (cost != COST_LOST && cost != COST_LOST_BLOCKS && cost != COST_LOST_INDIRECTLY))
			put_number(json, cost_json_name(cost), costs->of[cost]);
	if (json->scanned)
		put_number(json, "held_bytes", costs->of[COST_LEAKED] - costs->of[COST_LOST]);
}

static void put_totals(struct writer *json)
{
	const struct profile *profile = json->profile;
	open_container(json, "totals", '{');
	put_costs(json, &profile->totals);
	put_number(json, "suppressed_bytes", profile->suppressed_bytes);
	put_number(json, "peak_resident_bytes", profile->peak_resident_bytes);
	put_number(json, "duration_ms", profile->duration_ms);
	close_container(json, '}');
}

static void put_input(struct writer *json, const struct input *input)
{
	open_container(json, NULL, '{');
	put_text(json, "path", input->path);
	put_text(json, "command", input->command);
	put_number(json, "pid", input->pid);
	put_flag(json, "complete", input->complete);
	put_text(json, "end", input->end_how);
	put_number(json, "end_code", input->end_code);
	put_flag(json, "attached", input->attached);
	put_flag(json, "baseline", input->baseline);
	put_number(json, "sample_bytes", input->sample_bytes);
	put_number(json, "duration_ms", input->duration_ms);
	put_number(json, "from_ms", input->from_ms);
	put_number(json, "to_ms", input->to_ms);
	put_number(json, "peak_ms", input->peak_ms);
	put_number(json, "peak_bytes", input->peak_bytes);
	put_number(json, "leaked_bytes", input->leaked_bytes);
	put_number(json, "allocations", input->allocations);
	close_container(json, '}');
}

static void put_notes(struct writer *json, const char *key, bool warnings)
{
	open_container(json, key, '[');
	for (size_t i = 0; i < json->profile->notes.count; i++)
		if (json->profile->notes.items[i].warning == warnings)
			put_text(json, NULL, json->profile->notes.items[i].text);
	close_container(json, ']');
}

static void put_lifetimes(struct writer *json, const struct lifetimes *lifetimes)
{
	if (!lifetimes->frees)
		return;
	put_mean(json, "mean_lifetime_ms", lifetimes->total_ms, lifetimes->frees);
	put_number(json, "longest_lifetime_ms", lifetimes->longest_ms);
	if (!lifetimes->longest_generations)
		return;
	put_mean(json, "mean_lifetime_generations", lifetimes->total_generations, lifetimes->frees);
	put_number(json, "longest_lifetime_generations", lifetimes->longest_generations);
}

static void put_sizes(struct writer *json, const struct size_buckets *sizes)
{
	open_container(json, "sizes", '[');
	for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		if (!sizes->allocations[bucket])
			continue;
		open_container(json, NULL, '{');
		put_number(json, "up_to", INT64_C(1) << bucket);
		put_number(json, "allocations", sizes->allocations[bucket]);
		close_container(json, '}');
	}
	close_container(json, ']');
}

static void put_site(struct writer *json, uint32_t index, const struct size_buckets *sizes, const char *lost_sample)
{
	const struct site *site = &json->profile->sites.items[index];
	const struct frame *frame = &json->profile->frames.items[site->frame];
	AUTO_FREE char *name = profile_site_name(json->profile, index);
	bool has_function = json->profile->grouping <= GROUP_BY_FUNCTION;
	open_container(json, NULL, '{');
	put_text(json, "name", name);
	put_text(json, "function", has_function ? frame->function : "");
	put_text(json, "file", frame->file);
	put_number(json, "line", frame->line);
	put_text(json, "module", frame->module);
	put_costs(json, &site->costs);
	if (!json->profile->is_diff)
		put_number(json, "growth_bytes_per_second", site->growth_bytes_per_second);
	if (json->profile->has_own_peaks)
		put_number(json, "own_peak_bytes", site->own_peak_bytes);
	put_lifetimes(json, &site->lifetimes);
	put_sizes(json, sizes);
	if (lost_sample)
		put_text(json, "lost_sample", lost_sample);
	close_container(json, '}');
}

static int compare_sites(const void *left_item, const void *right_item, void *sites)
{
	static const enum cost order[] = { COST_PEAK, COST_LEAKED, COST_ALLOCATIONS, COST_MAPPED };
	uint32_t left = *(const uint32_t *)left_item, right = *(const uint32_t *)right_item;
	for (size_t i = 0; i < ARRAY_LENGTH(order); i++) {
		int64_t left_cost = imaxabs(((struct site *)sites)[left].costs.of[order[i]]);
		int64_t right_cost = imaxabs(((struct site *)sites)[right].costs.of[order[i]]);
		if (left_cost != right_cost)
			return left_cost > right_cost ? -1 : 1;
	}
	return left < right ? -1 : 1;
}

static void put_sites(struct writer *json, size_t limit)
{
	const struct profile *profile = json->profile;
	AUTO_FREE uint32_t *order = must_calloc(profile->sites.count, sizeof *order);
	size_t count = 0;
	for (size_t i = 0; i < profile->sites.count; i++)
		if (!costs_are_zero(&profile->sites.items[i].costs))
			order[count++] = i;
	qsort_r(order, count, sizeof *order, compare_sites, profile->sites.items);

	AUTO_FREE struct size_buckets *sizes = histogram_by_site(profile);
	AUTO_FREE const char **lost_samples = profile_lost_samples_by_site(profile);
	open_container(json, "sites", '[');
	for (size_t i = 0; i < MIN(count, limit); i++)
		put_site(json, order[i], &sizes[order[i]], lost_samples[order[i]]);
	close_container(json, ']');
}

static void put_thread(struct writer *json, const struct thread *thread)
{
	if (costs_are_zero(&thread->costs))
		return;
	open_container(json, NULL, '{');
	put_text(json, "name", thread->name);
	put_costs(json, &thread->costs);
	close_container(json, '}');
}

static void put_mark(struct writer *json, const struct mark *mark)
{
	open_container(json, NULL, '{');
	put_text(json, "name", mark->name);
	put_number(json, "ms", mark->ms);
	close_container(json, '}');
}

static void put_point(struct writer *json, const struct timeline_point *point)
{
	open_container(json, NULL, '{');
	put_number(json, "ms", point->ms);
	put_number(json, "live_bytes", point->live);
	put_number(json, "highest_bytes", point->highest);
	put_number(json, "mapped_bytes", point->mapped);
	put_number(json, "resident_bytes", point->resident);
	put_number(json, "resident_file_bytes", point->resident_files);
	put_number(json, "resident_profiler_bytes", point->resident_profiler);
	close_container(json, '}');
}

static void put_suppression(struct writer *json, const struct suppression_use *use)
{
	open_container(json, NULL, '{');
	put_text(json, "pattern", use->pattern);
	put_number(json, "bytes", use->bytes);
	put_number(json, "blocks", use->blocks);
	close_container(json, '}');
}

static void put_budget(struct writer *json, const struct budget *budget)
{
	open_container(json, NULL, '{');
	put_text(json, "rule", budget->rule);
	put_number(json, "value", json->profile->totals.of[budget->cost]);
	put_number(json, "limit", budget->limit);
	put_flag(json, "exceeded", budget_is_exceeded(budget, json->profile));
	close_container(json, '}');
}

#define PUT_ARRAY(json, key, items, count, put_item) \
	do { \
		open_container(json, key, '['); \
		for (size_t i = 0; i < (count); i++) \
			put_item(json, &(items)[i]); \
		close_container(json, ']'); \
	} while (0)

void json_write(FILE *out, const struct profile *profile, const struct json_options *options)
{
	struct writer json = { .out = out, .profile = profile, .scanned = profile_is_scanned(profile) };
	open_container(&json, NULL, '{');
	put_number(&json, "version", JSON_VERSION);
	put_flag(&json, "complete", profile_is_complete(profile));
	put_flag(&json, "estimated", profile_is_sampled(profile));
	put_flag(&json, "diff", profile->is_diff);
	put_notes(&json, "warnings", true);
	put_notes(&json, "notes", false);
	put_totals(&json);
	PUT_ARRAY(&json, "budgets", options->budgets, options->budget_count, put_budget);
	PUT_ARRAY(&json, "recordings", profile->inputs.items, profile->inputs.count, put_input);
	put_sites(&json, options->site_limit);
	PUT_ARRAY(&json, "threads", profile->threads.items, profile->threads.count, put_thread);
	PUT_ARRAY(&json, "suppressions", profile->suppressions.items, profile->suppressions.count, put_suppression);
	PUT_ARRAY(&json, "marks", profile->timeline.marks.items, profile->timeline.marks.count, put_mark);
	PUT_ARRAY(&json, "timeline", profile->timeline.points.items, profile->timeline.points.count, put_point);
	close_container(&json, '}');
	putc('\n', out);
}
