/* The head of the page: what was recorded, what to keep in mind about it, and the totals. */
#include <inttypes.h>
#include <time.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/units.h"

static __attribute__((format(printf, 3, 4))) void write_list_text(struct html_data *data, size_t *count,
								  const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	fputs((*count)++ ? "," : "", data->out);
	html_data_write_text(data, text);
}

static char *describe_inputs(const struct profile *profile, bool baseline)
{
	const struct input *first = NULL;
	size_t count = 0;
	for (size_t i = 0; i < profile->inputs.count; i++) {
		if (profile->inputs.items[i].baseline == baseline && !count++)
			first = &profile->inputs.items[i];
	}
	const char *name = first ? first->path : "";
	return count > 1 ? must_format("%s and %zu more", name, count - 1) : must_strdup(name);
}

/* The parts that are a twentieth of the whole or more. */
static void write_split(struct html_data *data, size_t *count, const struct resident_split *split)
{
	AUTO(buffer_deinit) struct buffer parts = { 0 };
	for (enum resident_part part = 0; part < RESIDENT_PART_COUNT; part++)
		if (split->parts[part] > split->resident / 20)
			buffer_printf(&parts, "%s%s %s", parts.length ? ", " : "", resident_part_name(part),
				      format_bytes(split->parts[part]).text);
	if (parts.length)
		write_list_text(data, count, "resident at %s: %s", format_duration(split->ms).text, parts.bytes);
}

static void write_run_facts(struct html_data *data, size_t *count, const struct input *input)
{
	time_t started = input->started_unix_ms / 1000;
	struct tm utc;
	char date[64];
	if (started && gmtime_r(&started, &utc) && strftime(date, sizeof date, "%F %R UTC", &utc))
		write_list_text(data, count, "%s", date);
	if (input->process_count > 1)
		write_list_text(data, count, "%zu processes", input->process_count);
	else if (input->pid)
		write_list_text(data, count, "process %" PRIu64, input->pid);
	write_list_text(data, count, "%s recorded", format_duration(input->duration_ms).text);
	if (input->windowed)
		write_list_text(data, count, "showing %s to %s", format_duration(input->from_ms).text,
				format_duration(input->to_ms).text);
	if (data->profile->peak_resident_bytes)
		write_list_text(data, count, "%s resident at most",
				format_bytes(data->profile->peak_resident_bytes).text);
	write_split(data, count, &input->highest_split);
}

static void write_facts(struct html_data *data)
{
	const struct profile *profile = data->profile;
	AUTO_FREE char *inputs = describe_inputs(profile, false);
	AUTO_FREE char *baseline = describe_inputs(profile, true);
	size_t count = 0;
	fputs("\"facts\":[", data->out);
	write_list_text(data, &count, "%s%s%s", inputs, profile->is_diff ? ", less the baseline " : "", baseline);
	if (profile_only_run(profile))
		write_run_facts(data, &count, &profile->runs.items[0]);
	fputs("],\n", data->out);
}

static void write_notices(struct html_data *data)
{
	const struct profile *profile = data->profile;
	size_t count = 0, listed = 0;
	fputs("\"notices\":[", data->out);
	if (!costs_are_zero(&profile->filtered_out))
		write_list_text(data, &count,
				"A filter leaves out %s allocations. The timeline's total still counts them.",
				format_count(profile->filtered_out.of[COST_ALLOCATIONS]).text);
	for (int warnings = 1; warnings >= 0; warnings--) {
		for (size_t i = 0; i < profile->notes.count; i++) {
			if (profile->notes.items[i].warning == warnings && listed++ < data->limits->notices)
				write_list_text(data, &count, "%s", profile->notes.items[i].text);
		}
	}
	if (listed > data->limits->notices)
		write_list_text(data, &count, "%zu more notices are in the terminal report.",
				listed - data->limits->notices);
	fputs("],\n", data->out);
}

static char *describe_change(const struct profile *diff, enum cost cost)
{
	struct figure (*format)(int64_t) = cost_is_bytes(cost) ? format_bytes : format_count;
	return must_format("%s → %s", format(diff->before->totals.of[cost]).text,
			   format(diff->after->totals.of[cost]).text);
}

static const char *blocks_word(int64_t count)
{
	return count == 1 || count == -1 ? "block" : "blocks";
}

static char *describe_leaked(const struct profile *profile)
{
	int64_t blocks = profile->totals.of[COST_LEAKED_BLOCKS];
	AUTO_FREE char *suppressed = must_format("; %s suppressed", format_bytes(profile->suppressed_bytes).text);
	return must_format("%s %s %s%s", profile->runs.items[0].windowed ? "net change, of" : "in",
			   format_count(blocks).text, blocks_word(blocks), profile->suppressed_bytes ? suppressed : "");
}

static char *describe_total(const struct profile *profile, enum cost cost)
{
	const int64_t *totals = profile->totals.of;
	switch (cost) {
	case COST_PEAK:
		if (profile->runs.count > 1)
			return must_strdup("the sum of each recording's peak");
		return must_format("at %s", format_duration(profile->runs.items[0].peak_ms).text);
	case COST_LEAKED:
		return describe_leaked(profile);
	case COST_LOST:
		return must_format("in %s %s; %s indirectly", format_count(totals[COST_LOST_BLOCKS]).text,
				   blocks_word(totals[COST_LOST_BLOCKS]),
				   format_bytes(totals[COST_LOST_INDIRECTLY]).text);
	case COST_ALLOCATIONS:
		return must_format("for %s in all", format_bytes(totals[COST_ALLOCATED_BYTES]).text);
	case COST_TEMPORARY:
		return must_format("%.1f%% of allocations",
				   100 * (double)totals[COST_TEMPORARY] / (double)MAX(totals[COST_ALLOCATIONS], 1));
	default:
		return must_format("at the end; %s at most", format_bytes(totals[COST_MAPPED_PEAK]).text);
	}
}

/* The cost that answers the question which the options asked. */
static enum cost first_cost(const struct profile *profile)
{
	const int64_t *totals = profile->totals.of;
	if (totals[COST_LOST] && profile_is_scanned(profile))
		return COST_LOST;
	if (totals[COST_LEAKED] && (profile->is_diff || profile->runs.items[0].windowed))
		return COST_LEAKED;
	return totals[COST_PEAK] || !totals[COST_ALLOCATIONS] ? COST_PEAK : COST_ALLOCATIONS;
}

static void write_costs(struct html_data *data)
{
	const struct profile *profile = data->profile;
	fprintf(data->out, "\"firstCost\":\"%s\",\"costs\":[", cost_name(first_cost(profile)));
	for (int i = 0; i < data->cost_count; i++) {
		enum cost cost = data->costs[i];
		fprintf(data->out, "%s{\"name\":\"%s\",\"total\":%" PRId64 ",\"detail\":", i ? "," : "",
			cost_name(cost), profile->totals.of[cost]);
		AUTO_FREE char *detail =
			profile->is_diff ? describe_change(profile, cost) : describe_total(profile, cost);
		write_json_string(data->out, detail);
		putc('}', data->out);
	}
	fputs("],\n", data->out);
}

void html_write_summary(struct html_data *data)
{
	const struct input *input = &data->profile->runs.items[0];
	fprintf(data->out, "\"isDiff\":%s,\"command\":", data->profile->is_diff ? "true" : "false");
	html_data_write_text(data, *input->command ? input->command : path_base_name(input->path));
	putc(',', data->out);
	write_facts(data);
	write_notices(data);
	write_costs(data);
}
