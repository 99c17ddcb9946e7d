/* The head of the page: what was recorded, what to keep in mind about it, and which figures it has. */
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

/* The names are those of page/columns.js. */
static void write_columns(struct html_data *data)
{
	const struct profile *profile = data->profile;
	bool has_mappings = false, grows = false, has_own_peaks = false, has_lifetimes = false;
	for (size_t i = 0; i < profile->sites.count; i++) {
		const struct site *site = &profile->sites.items[i];
		has_mappings |= site->costs.of[COST_MAPPED] || site->costs.of[COST_MAPPED_PEAK];
		grows |= site->growth.bytes_per_second != 0;
		has_own_peaks |= profile->has_own_peaks && site->own_peak_bytes;
		has_lifetimes |= site->lifetimes.frees != 0;
	}
	fprintf(data->out,
		"\"columns\":[\"peak\",\"leaked\",\"allocations\",\"temporary\",\"blocks\",\"allocated\"%s%s%s%s%s%s],\n",
		profile_is_scanned(profile) ? ",\"lost\",\"held\"" : "",
		profile_knows_resident_sites(profile) ? ",\"resident\"" : "", has_mappings ? ",\"mapped\"" : "",
		grows ? ",\"growth\"" : "", has_own_peaks ? ",\"ownPeak\"" : "",
		has_lifetimes ? ",\"meanLife\",\"longestLife\"" : "");
}

static void write_window(struct html_data *data)
{
	bool starts_late = false, ends_early = false;
	for (size_t i = 0; i < data->processes->count; i++) {
		const struct input *input = data->processes->items[i].input;
		starts_late |= input->starts_late;
		ends_early |= input->windowed && input->to_ms < input->start_ms + input->duration_ms;
	}
	fprintf(data->out, "\"startsLate\":%s,\"endsEarly\":%s,", starts_late ? "true" : "false",
		ends_early ? "true" : "false");
	const struct input *run = profile_only_run(data->profile);
	fprintf(data->out, "\"startedUnixMs\":%" PRIu64 ",", run ? run->started_unix_ms : 0);
}

void html_write_summary(struct html_data *data)
{
	const struct input *input = &data->profile->runs.items[0];
	fprintf(data->out, "\"isDiff\":%s,\"command\":", data->profile->is_diff ? "true" : "false");
	html_data_write_text(data, *input->command ? input->command : path_base_name(input->path));
	putc(',', data->out);
	write_facts(data);
	write_notices(data);
	write_columns(data);
	write_window(data);
	fprintf(data->out, "\"firstCost\":\"%s\",\"mappedPeakBytes\":%" PRId64 ",\n",
		cost_name(first_cost(data->profile)), data->profile->totals.of[COST_MAPPED_PEAK]);
}
