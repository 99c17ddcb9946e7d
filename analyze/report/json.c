#include "analyze/report/json.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/profile/programs.h"
#include "analyze/report/histogram.h"
#include "common/base/cleanup.h"
#include "common/base/json_writer.h"

enum { JSON_VERSION = 1, SPREAD_DEPTH = 2 };

struct writer {
	struct json_writer json;
	const struct profile *profile;
	bool scanned, knows_resident;
};

static void put_mean(struct writer *writer, const char *key, uint64_t total, double count)
{
	json_decimal(&writer->json, key, (double)total / count, 3);
}

static bool cost_is_known(const struct writer *writer, enum cost cost)
{
	if (cost == COST_RESIDENT)
		return writer->knows_resident;
	return writer->scanned || (cost != COST_LOST && cost != COST_LOST_BLOCKS && cost != COST_LOST_INDIRECTLY);
}

static void put_costs(struct writer *writer, const struct costs *costs)
{
	for (enum cost cost = 0; cost < COST_COUNT; cost++)
		if (cost_is_known(writer, cost))
			json_signed(&writer->json, cost_json_name(cost), costs->of[cost]);
	if (writer->scanned)
		json_signed(&writer->json, "held_bytes", costs->of[COST_LEAKED] - costs->of[COST_LOST]);
}

static void put_totals(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	json_open(&writer->json, "totals", '{');
	put_costs(writer, &profile->totals);
	json_signed(&writer->json, "suppressed_bytes", profile->suppressed_bytes);
	json_signed(&writer->json, "peak_resident_bytes", profile->peak_resident_bytes);
	json_signed(&writer->json, "duration_ms", profile->duration_ms);
	json_close(&writer->json, '}');
}

static void put_input(struct writer *writer, const struct input *input)
{
	/* Of a run's recordings that miss the window, most are not even opened. */
	if (input->outside_window && !writer->profile->runs.items[input->run].outside_window)
		return;
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "path", input->path);
	json_text(&writer->json, "command", input->command);
	json_signed(&writer->json, "pid", input->pid);
	json_text(&writer->json, "program", input->program);
	json_signed(&writer->json, "run", input->run);
	json_signed(&writer->json, "files", input->file_count);
	json_bool(&writer->json, "complete", input->complete);
	json_text(&writer->json, "end", input->end_how);
	json_signed(&writer->json, "end_code", input->end_code);
	json_bool(&writer->json, "attached", input->attached);
	json_bool(&writer->json, "baseline", input->baseline);
	json_signed(&writer->json, "sample_bytes", input->sample_bytes);
	json_signed(&writer->json, "start_ms", input->start_ms);
	json_signed(&writer->json, "duration_ms", input->duration_ms);
	json_signed(&writer->json, "from_ms", input->from_ms);
	json_signed(&writer->json, "to_ms", input->to_ms);
	json_signed(&writer->json, "peak_ms", input->peak_ms);
	json_signed(&writer->json, "peak_bytes", input->peak_bytes);
	json_signed(&writer->json, "peak_share_bytes", input->totals.of[COST_PEAK]);
	json_signed(&writer->json, "leaked_bytes", input->leaked_bytes);
	json_signed(&writer->json, "allocations", input->allocations);
	json_signed(&writer->json, "maybe_kept_bytes", input->maybe_kept_bytes);
	json_signed(&writer->json, "growth_bytes_per_second", input->growth_bytes_per_second);
	json_close(&writer->json, '}');
}

static void put_run(struct writer *writer, const struct input *run)
{
	json_open(&writer->json, NULL, '{');
	json_signed(&writer->json, "unix_ms", run->started_unix_ms);
	json_signed(&writer->json, "recordings", run->process_count);
	json_bool(&writer->json, "baseline", run->baseline);
	json_signed(&writer->json, "from_ms", run->from_ms);
	json_signed(&writer->json, "to_ms", run->to_ms);
	json_signed(&writer->json, "peak_ms", run->peak_ms);
	json_signed(&writer->json, "peak_bytes", run->peak_bytes);
	json_signed(&writer->json, "maybe_peak_bytes", run->maybe_peak_bytes);
	json_close(&writer->json, '}');
}

static void put_program(struct writer *writer, const struct program *program)
{
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "name", program->name);
	json_signed(&writer->json, "recordings", program->process_count);
	put_costs(writer, &program->costs);
	json_close(&writer->json, '}');
}

static void put_notes(struct writer *writer, const char *key, bool warnings)
{
	json_open(&writer->json, key, '[');
	for (size_t i = 0; i < writer->profile->notes.count; i++)
		if (writer->profile->notes.items[i].warning == warnings)
			json_text(&writer->json, NULL, writer->profile->notes.items[i].text);
	json_close(&writer->json, ']');
}

static void put_lifetimes(struct writer *writer, const struct lifetimes *lifetimes)
{
	if (!lifetimes->frees)
		return;
	put_mean(writer, "mean_lifetime_ms", lifetimes->total_ms, lifetimes->frees);
	json_signed(&writer->json, "longest_lifetime_ms", lifetimes->longest_ms);
	if (!lifetimes->longest_generations)
		return;
	put_mean(writer, "mean_lifetime_generations", lifetimes->total_generations, lifetimes->frees);
	json_signed(&writer->json, "longest_lifetime_generations", lifetimes->longest_generations);
}

static void put_growth(struct writer *writer, const struct growth *growth)
{
	json_signed(&writer->json, "growth_bytes_per_second",
		    growth->bytes_per_second - growth->mapped_bytes_per_second);
	if (!growth->bytes_per_second)
		return;
	json_signed(&writer->json, "growth_mapped_bytes_per_second", growth->mapped_bytes_per_second);
	json_signed(&writer->json, "grown_bytes", growth->bytes);
	json_signed(&writer->json, "growth_from_ms", growth->from_ms);
	json_signed(&writer->json, "growth_to_ms", growth->to_ms);
}

static void put_sizes(struct writer *writer, const struct size_buckets *sizes)
{
	json_open(&writer->json, "sizes", '[');
	for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		if (!sizes->allocations[bucket])
			continue;
		json_open(&writer->json, NULL, '{');
		json_signed(&writer->json, "up_to", INT64_C(1) << bucket);
		json_signed(&writer->json, "allocations", sizes->allocations[bucket]);
		json_close(&writer->json, '}');
	}
	json_close(&writer->json, ']');
}

static void put_own_line(struct writer *writer, const struct frame *own)
{
	if (!own)
		return;
	AUTO_FREE char *name = frame_describe(own, own->function);
	json_open(&writer->json, "own_line", '{');
	json_text(&writer->json, "name", name);
	json_text(&writer->json, "function", own->function);
	json_text(&writer->json, "file", own->file);
	json_signed(&writer->json, "line", own->line);
	json_text(&writer->json, "module", own->module);
	json_close(&writer->json, '}');
}

static void put_site(struct writer *writer, uint32_t index, const struct size_buckets *sizes, const char *lost_sample)
{
	const struct site *site = &writer->profile->sites.items[index];
	const struct frame *frame = &writer->profile->frames.items[site->frame];
	bool has_function = writer->profile->grouping <= GROUP_BY_FUNCTION;
	AUTO_FREE char *name = has_function ? frame_describe(frame, frame->function) : must_strdup(frame->function);
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "name", name);
	json_text(&writer->json, "function", has_function ? frame->function : "");
	json_text(&writer->json, "file", frame->file);
	json_signed(&writer->json, "line", frame->line);
	json_text(&writer->json, "module", frame->module);
	put_own_line(writer, profile_own_frame(writer->profile, index));
	if (site->process)
		json_text(&writer->json, writer->profile->split == SPLIT_BY_PROCESS ? "process" : "program",
			  profile_site_process(writer->profile, index));
	put_costs(writer, &site->costs);
	if (!writer->profile->is_diff)
		put_growth(writer, &site->growth);
	if (writer->profile->has_own_peaks)
		json_signed(&writer->json, "own_peak_bytes", site->own_peak_bytes);
	put_lifetimes(writer, &site->lifetimes);
	put_sizes(writer, sizes);
	if (lost_sample)
		json_text(&writer->json, "lost_sample", lost_sample);
	json_close(&writer->json, '}');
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

static void put_sites(struct writer *writer, size_t limit)
{
	const struct profile *profile = writer->profile;
	AUTO_FREE uint32_t *order = must_calloc(profile->sites.count, sizeof *order);
	size_t count = 0;
	for (size_t i = 0; i < profile->sites.count; i++)
		if (!costs_are_zero(&profile->sites.items[i].costs))
			order[count++] = i;
	qsort_r(order, count, sizeof *order, compare_sites, profile->sites.items);

	AUTO_FREE struct size_buckets *sizes = histogram_by_site(profile);
	AUTO_FREE const char **lost_samples = profile_lost_samples_by_site(profile);
	json_open(&writer->json, "sites", '[');
	for (size_t i = 0; i < MIN(count, limit); i++)
		put_site(writer, order[i], &sizes[order[i]], lost_samples[order[i]]);
	json_close(&writer->json, ']');
}

static void put_thread(struct writer *writer, const struct thread *thread)
{
	if (costs_are_zero(&thread->costs))
		return;
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "name", thread->name);
	put_costs(writer, &thread->costs);
	json_close(&writer->json, '}');
}

static void put_mark(struct writer *writer, const struct mark *mark)
{
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "name", mark->name);
	json_signed(&writer->json, "ms", mark->ms);
	json_close(&writer->json, '}');
}

static void put_point(struct writer *writer, const struct timeline_point *point)
{
	json_open(&writer->json, NULL, '{');
	json_signed(&writer->json, "ms", point->ms);
	json_signed(&writer->json, "live_bytes", point->live);
	json_signed(&writer->json, "highest_bytes", point->highest);
	json_signed(&writer->json, "mapped_bytes", point->mapped);
	json_signed(&writer->json, "resident_bytes", point->resident);
	json_signed(&writer->json, "resident_file_bytes", point->resident_files);
	json_signed(&writer->json, "resident_profiler_bytes", point->resident_profiler);
	json_close(&writer->json, '}');
}

/* Each point has the latest split, so that most of them repeat one. */
static void put_splits(struct writer *writer, const struct timeline *timeline)
{
	json_open(&writer->json, "resident", '[');
	for (size_t i = 0; i < timeline->points.count; i++) {
		const struct resident_split *split = &timeline->points.items[i].split;
		if (!split->resident || (i && memcmp(split, &timeline->points.items[i - 1].split, sizeof *split) == 0))
			continue;
		json_open(&writer->json, NULL, '{');
		json_signed(&writer->json, "ms", split->ms);
		json_signed(&writer->json, "live_bytes", split->live);
		json_signed(&writer->json, "resident_bytes", split->resident);
		for (enum resident_part part = 0; part < RESIDENT_PART_COUNT; part++) {
			AUTO_FREE char *key = must_format("%s_bytes", resident_part_name(part));
			json_signed(&writer->json, key, split->parts[part]);
		}
		json_close(&writer->json, '}');
	}
	json_close(&writer->json, ']');
}

static void put_suppression(struct writer *writer, const struct suppression_use *use)
{
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "pattern", use->pattern);
	json_signed(&writer->json, "bytes", use->bytes);
	json_signed(&writer->json, "blocks", use->blocks);
	json_close(&writer->json, '}');
}

static void put_budget(struct writer *writer, const struct budget *budget)
{
	json_open(&writer->json, NULL, '{');
	json_text(&writer->json, "rule", budget->rule);
	json_signed(&writer->json, "value", budget_value(budget, writer->profile));
	json_signed(&writer->json, "limit", budget_limit(budget, writer->profile));
	json_bool(&writer->json, "exceeded", budget_is_exceeded(budget, writer->profile));
	json_close(&writer->json, '}');
}

#define PUT_ARRAY(writer, key, items, count, put_item) \
	do { \
		json_open(&(writer)->json, key, '['); \
		for (size_t i = 0; i < (count); i++) \
			put_item(writer, &(items)[i]); \
		json_close(&(writer)->json, ']'); \
	} while (0)

void json_write(FILE *out, const struct profile *profile, const struct json_options *options)
{
	struct writer writer = { .json = { .file = out, .spread_depth = SPREAD_DEPTH },
				 .profile = profile,
				 .scanned = profile_is_scanned(profile),
				 .knows_resident = profile_knows_resident_sites(profile) };
	json_open(&writer.json, NULL, '{');
	json_signed(&writer.json, "version", JSON_VERSION);
	json_bool(&writer.json, "complete", profile_is_complete(profile));
	json_bool(&writer.json, "estimated", profile_is_sampled(profile));
	json_bool(&writer.json, "diff", profile->is_diff);
	put_notes(&writer, "warnings", true);
	put_notes(&writer, "notes", false);
	put_totals(&writer);
	PUT_ARRAY(&writer, "budgets", options->budgets, options->budget_count, put_budget);
	PUT_ARRAY(&writer, "runs", profile->runs.items, profile->runs.count, put_run);
	PUT_ARRAY(&writer, "recordings", profile->inputs.items, profile->inputs.count, put_input);
	struct programs programs = profile_programs(profile);
	PUT_ARRAY(&writer, "programs", programs.items, programs.count, put_program);
	free(programs.items);
	put_sites(&writer, options->site_limit);
	PUT_ARRAY(&writer, "threads", profile->threads.items, profile->threads.count, put_thread);
	PUT_ARRAY(&writer, "suppressions", profile->suppressions.items, profile->suppressions.count, put_suppression);
	PUT_ARRAY(&writer, "marks", profile->timeline.marks.items, profile->timeline.marks.count, put_mark);
	PUT_ARRAY(&writer, "timeline", profile->timeline.points.items, profile->timeline.points.count, put_point);
	put_splits(&writer, &profile->timeline);
	json_close(&writer.json, '}');
	putc('\n', out);
}
