/* Runs every allocator several times, and draws the figures and the verdicts from the runs. */
#pragma once

#include "analyze/replay/run.h"

enum { BENCHMARK_MAX_RUNS = 1000, BENCHMARK_RUNS_FOR_VERDICT = 3 };

struct spread {
	double median, least, most;
};

enum measure { MEASURE_SECONDS, MEASURE_ELAPSED_SECONDS, MEASURE_PEAK_BYTES, MEASURE_FINAL_BYTES, MEASURES };

/* The player's own time and memory have been taken off. */
struct result {
	const struct allocator *allocator;
	char *label;
	uint64_t allocations;
	struct spread measures[MEASURES];
	double category_seconds[CATEGORIES]; /* They add up to the median time. */
	bool ties_for_best[MEASURES];        /* It has the best median, or is within noise of that. */
};

struct benchmark {
	const struct survey *survey;
	unsigned runs;
	ARRAY(struct result) results;
	struct spread own_seconds;   /* The player's, as taken off. */
	double dry_calls_per_second; /* Of CPU time, with reading the file: the replay's own limit. */
};

bool benchmark_run(struct benchmark *benchmark, const struct survey *survey, const struct allocators *allocators,
		   unsigned runs, struct progress *progress, struct error *err);
void benchmark_deinit(struct benchmark *benchmark);

/* Sorts the values. */
struct spread spread_of(double *values, size_t count);

/* Sets `ties_for_best`. */
void benchmark_mark_ties(struct benchmark *benchmark);

/* The result that is better than all others beyond noise, or NULL. */
const struct result *benchmark_winner(const struct benchmark *benchmark, enum measure measure);

extern const char *const category_names[CATEGORIES];
