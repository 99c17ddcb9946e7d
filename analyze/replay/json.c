#include "analyze/replay/json.h"

#include <inttypes.h>

#include "common/base/escape.h"

static void write_strings(FILE *out, char *const *strings, size_t count)
{
	fputc('[', out);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? ", " : "", out);
		write_json_string(out, strings[i]);
	}
	fputc(']', out);
}

static void write_spread(FILE *out, const char *name, int decimals, struct spread spread)
{
	fprintf(out, ",\n   \"%s\": %.*f, \"min_%s\": %.*f, \"max_%s\": %.*f", name, decimals, spread.median, name,
		decimals, spread.least, name, decimals, spread.most);
}

static void write_categories(FILE *out, const struct result *result, const struct survey *survey)
{
	const char *separator = "";
	fputs(",\n   \"functions\": {", out);
	for (size_t i = 0; i < CATEGORIES; i++) {
		if (!survey->category_calls[i])
			continue;
		fprintf(out, "%s\n    \"%s\": {\"calls\": %" PRIu64 ", \"seconds\": %.9f}", separator,
			category_names[i], survey->category_calls[i], result->category_seconds[i]);
		separator = ",";
	}
	fputc('}', out);
}

static void write_result(FILE *out, const struct result *result, const struct survey *survey)
{
	const struct allocator *allocator = result->allocator;
	fputs("\n  {\"allocator\": ", out);
	write_json_string(out, result->label);
	fputs(", \"library\": ", out);
	write_json_string(out, allocator->file);
	fputs(", \"settings\": ", out);
	write_strings(out, allocator->settings.items, allocator->settings.count);
	fprintf(out, ", \"allocations\": %" PRIu64, result->allocations);
	write_spread(out, "seconds", 9, result->measures[MEASURE_SECONDS]);
	write_spread(out, "elapsed_seconds", 9, result->measures[MEASURE_ELAPSED_SECONDS]);
	write_spread(out, "peak_rss_bytes", 0, result->measures[MEASURE_PEAK_BYTES]);
	write_spread(out, "final_rss_bytes", 0, result->measures[MEASURE_FINAL_BYTES]);
	fprintf(out, ",\n   \"overhead_bytes\": %" PRId64,
		(int64_t)result->measures[MEASURE_PEAK_BYTES].median - (int64_t)survey->peak_live_bytes);
	write_categories(out, result, survey);
	fputc('}', out);
}

static void write_winner(FILE *out, const char *name, const struct result *winner)
{
	fprintf(out, ",\n \"%s\": ", name);
	if (winner)
		write_json_string(out, winner->label);
	else
		fputs("null", out);
}

void replay_json_write(FILE *out, const struct benchmark *benchmark, const struct caveats *caveats)
{
	const struct survey *survey = benchmark->survey;
	fprintf(out,
		"{\"complete\": %s, \"calls\": %" PRIu64 ", \"allocations\": %" PRIu64 ", \"threads\": %" PRIu64
		",\n \"peak_live_bytes\": %" PRIu64 ", \"final_live_bytes\": %" PRIu64
		",\n \"runs\": %u, \"own_seconds\": %.9f, \"dry_calls_per_second\": %.0f,\n \"notes\": ",
		survey->facts.has_end ? "true" : "false", survey->calls, survey->allocations, survey->threads,
		survey->peak_live_bytes, survey->final_live_bytes, benchmark->runs, benchmark->own_seconds.median,
		benchmark->dry_calls_per_second);
	write_strings(out, caveats->items, caveats->count);
	write_winner(out, "fastest", benchmark_winner(benchmark, MEASURE_SECONDS));
	write_winner(out, "smallest", benchmark_winner(benchmark, MEASURE_PEAK_BYTES));
	fputs(",\n \"results\": [", out);
	for (size_t i = 0; i < benchmark->results.count; i++) {
		fputs(i ? "," : "", out);
		write_result(out, &benchmark->results.items[i], survey);
	}
	fputs("]}\n", out);
}
