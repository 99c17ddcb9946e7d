#include <inttypes.h>

#include "analyze/report/histogram.h"
#include "analyze/report/sections.h"
#include "analyze/report/tables.h"
#include "common/base/cleanup.h"

static void write_lifetimes(FILE *out, const struct lifetimes *lifetimes)
{
	if (!lifetimes->frees)
		return;
	double mean_ms = (double)lifetimes->total_ms / lifetimes->frees;
	fprintf(out, "    lifetime: mean %s, longest %s", mean_ms < 1 ? "under 1 ms" : format_duration(mean_ms).text,
		lifetimes->longest_ms ? format_duration(lifetimes->longest_ms).text : "under 1 ms");
	if (lifetimes->longest_generations)
		fprintf(out, "; in GC generations, mean %.1f, longest %" PRIu64,
			(double)lifetimes->total_generations / lifetimes->frees, lifetimes->longest_generations);
	putc('\n', out);
}

static void write_sizes(FILE *out, const struct size_buckets *sizes)
{
	static const char bar[] = "##############################";
	int64_t most = 0;
	for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++)
		most = MAX(most, sizes->allocations[bucket]);
	for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
		int64_t count = sizes->allocations[bucket];
		if (count > 0)
			fprintf(out, "    up to %3d %-3s %13s  %.*s\n", 1 << bucket % 10, units[bucket / 10],
				format_count(count).text, 1 + (int)((double)count / (double)most * (sizeof bar - 2)),
				bar);
	}
}

static void write_site(const struct screen *screen, uint32_t index, const struct size_buckets *sizes)
{
	const struct site *site = &screen->profile->sites.items[index];
	const int64_t *costs = site->costs.of;
	screen_print(screen, STYLE_HEADING, "\nSite ");
	screen_site(screen, index, sizeof "Site");
	fprintf(screen->out, "\n    calls: %s (%s); frees: %s (%s temporary); live blocks: %s (%s)\n",
		format_count(costs[COST_ALLOCATIONS]).text, format_bytes(costs[COST_ALLOCATED_BYTES]).text,
		format_count(costs[COST_FREES]).text, format_count(costs[COST_TEMPORARY]).text,
		format_count(costs[COST_LEAKED_BLOCKS]).text, format_bytes(costs[COST_LEAKED]).text);
	fprintf(screen->out, "    own peak: %s; share of the heap's peak: %s\n",
		format_bytes(site->own_peak_bytes).text, format_bytes(costs[COST_PEAK]).text);
	write_lifetimes(screen->out, &site->lifetimes);
	write_sizes(screen->out, sizes);
}

void details_write(const struct screen *screen)
{
	if (!screen->options->details)
		return;
	AUTO_FREE struct size_buckets *sizes = histogram_by_site(screen->profile);
	AUTO_FREE bool *written = must_calloc(screen->profile->sites.count, sizeof *written);
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		if (table == TABLE_MAPPED || !table_is_shown(screen, table))
			continue;
		struct ranking sites = table_sites(screen, table);
		for (size_t i = 0; i < sites.count; i++) {
			if (!written[sites.items[i]])
				write_site(screen, sites.items[i], &sizes[sites.items[i]]);
			written[sites.items[i]] = true;
		}
		free(sites.items);
	}
}
