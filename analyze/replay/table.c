#include "analyze/replay/table.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/macros.h"
#include "common/base/units.h"

/* A longer label gets a line of its own. */
enum { WIDEST_LABEL = 28 };

static struct figure format_seconds(double seconds)
{
	struct figure figure;
	double value = seconds < 1 ? seconds * 1000 : seconds;
	snprintf(figure.text, sizeof figure.text, "%.*f %s", (value < 10) + (value < 100), value,
		 seconds < 1 ? "ms" : "s");
	return figure;
}

/* A dash where there is nothing to compare with. */
static struct figure format_share(const char *sign, double part, double whole)
{
	struct figure figure = { "-" };
	if (whole > 0 && part / whole >= 100)
		snprintf(figure.text, sizeof figure.text, "%.0fx", part / whole);
	else if (whole > 0)
		snprintf(figure.text, sizeof figure.text, "%s%.0f%%", part < 0 ? "" : sign, part / whole * 100);
	return figure;
}

static int label_width(const struct benchmark *benchmark)
{
	size_t width = strlen("Allocator");
	for (size_t i = 0; i < benchmark->results.count; i++) {
		size_t length = strlen(benchmark->results.items[i].label);
		width = length <= WIDEST_LABEL ? MAX(width, length) : width;
	}
	return (int)width;
}

static void write_label(FILE *out, const struct result *result, int width)
{
	AUTO_FREE char *label = escape_for_terminal(result->label);
	if (fprintf(out, "%-*s", width, label) > width)
		fprintf(out, "\n%*s", width, "");
}

static void write_totals(FILE *out, const struct benchmark *benchmark)
{
	static const char row[] = " %9s %7s %10s %9s %10s\n";
	int width = label_width(benchmark);
	double live_bytes = (double)benchmark->survey->peak_live_bytes;
	fprintf(out, "\n%-*s", width, "Allocator");
	fprintf(out, row, "CPU time", "Spread", "Peak RSS", "Overhead", "Final RSS");
	for (size_t i = 0; i < benchmark->results.count; i++) {
		const struct spread *measures = benchmark->results.items[i].measures,
				    *time = &measures[MEASURE_SECONDS];
		double peak_bytes = measures[MEASURE_PEAK_BYTES].median;
		write_label(out, &benchmark->results.items[i], width);
		fprintf(out, row, format_seconds(time->median).text,
			format_share("", time->most - time->least, benchmark->runs > 1 ? time->median : 0).text,

			format_bytes((int64_t)peak_bytes).text,
			format_share("+", peak_bytes - live_bytes, live_bytes).text,
			format_bytes((int64_t)measures[MEASURE_FINAL_BYTES].median).text);
	}
}

static void write_categories(FILE *out, const struct benchmark *benchmark)
{
	const uint64_t *calls = benchmark->survey->category_calls;
	int width = label_width(benchmark);
	fprintf(out, "\n%-*s", width, "Time in");
	for (size_t category = 0; category < CATEGORIES; category++)
		if (calls[category])
			fprintf(out, " %9s", category_names[category]);
	fputc('\n', out);
	for (size_t i = 0; i < benchmark->results.count; i++) {
		const struct result *result = &benchmark->results.items[i];
		write_label(out, result, width);
		for (size_t category = 0; category < CATEGORIES; category++)
			if (calls[category])
				fprintf(out, " %9s", format_seconds(result->category_seconds[category]).text);
		fputc('\n', out);
	}
}

/* The first allocator is the one that a user would leave; if it wins, the runner-up shows by how much. */
static const struct result *rival_of(const struct benchmark *benchmark, const struct result *winner,
				     enum measure measure)
{
	const struct result *results = benchmark->results.items, *rival = &results[1];
	if (winner != &results[0])
		return &results[0];
	for (size_t i = 2; i < benchmark->results.count; i++)
		if (results[i].measures[measure].median < rival->measures[measure].median)
			rival = &results[i];
	return rival;
}

static void write_lead(FILE *out, const struct result *leader, const struct result *rival, enum measure measure)
{
	double theirs = rival->measures[measure].median, saved = theirs - leader->measures[measure].median;
	AUTO_FREE char *label = escape_for_terminal(rival->label);
	fprintf(out, ", %s (%s) less than %s",
		measure == MEASURE_SECONDS ? format_seconds(saved).text : format_bytes((int64_t)saved).text,
		format_share("", saved, theirs).text, label);
}

static void write_verdict(FILE *out, const struct benchmark *benchmark, const char *title, enum measure measure)
{
	const struct result *results = benchmark->results.items;
	size_t tied = 0;
	for (size_t i = 0; i < benchmark->results.count; i++)
		tied += results[i].ties_for_best[measure];
	fprintf(out, "%-9s ", title);
	if (tied == benchmark->results.count) {
		fputs("none; the difference is noise.\n", out);
		return;
	}
	for (size_t i = 0, named = 0; i < benchmark->results.count; i++) {
		if (results[i].ties_for_best[measure]) {
			AUTO_FREE char *label = escape_for_terminal(results[i].label);
			fprintf(out, "%s%s", named++ ? " or " : "", label);
		}
	}
	const struct result *winner = benchmark_winner(benchmark, measure);
	if (winner)
		write_lead(out, winner, rival_of(benchmark, winner, measure), measure);
	fputs(winner ? ".\n" : "; the difference between them is noise.\n", out);
}

static void write_verdicts(FILE *out, const struct benchmark *benchmark)
{
	fputc('\n', out);
	if (benchmark->results.count < 2) {
		fputs("To compare, name more with --allocator, or install jemalloc, tcmalloc or mimalloc.\n", out);
	} else if (benchmark->runs < BENCHMARK_RUNS_FOR_VERDICT) {
		fprintf(out, "Telling a winner from noise takes --runs %d or more.\n", BENCHMARK_RUNS_FOR_VERDICT);
	} else {
		write_verdict(out, benchmark, "Fastest:", MEASURE_SECONDS);
		write_verdict(out, benchmark, "Smallest:", MEASURE_PEAK_BYTES);
	}
}

void replay_table_write(FILE *out, const struct benchmark *benchmark)
{
	const struct survey *survey = benchmark->survey;
	fprintf(out, "%s calls (%s allocations) on %s thread%s, recorded in %s\n", format_count(survey->calls).text,
		format_count(survey->allocations).text, format_count(survey->threads).text,
		survey->threads == 1 ? "" : "s", format_duration(survey->facts.last_ms).text);
	fprintf(out, "%s live at the peak, %s at the end\n", format_bytes(survey->peak_live_bytes).text,
		format_bytes(survey->final_live_bytes).text);
	write_verdicts(out, benchmark);
	write_totals(out, benchmark);
	write_categories(out, benchmark);
	fprintf(out,
		"\nMedians of %u run%s, less the replay's own memory and time (%s).\n"
		"Overhead is peak RSS beyond the live bytes. \"pages\" is writing to new blocks.\n",
		benchmark->runs, benchmark->runs == 1 ? "" : "s", format_seconds(benchmark->own_seconds.median).text);
}
