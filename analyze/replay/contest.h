/* Runs every allocator several times, and draws the figures and the verdicts from the runs. */
#pragma once

#include "analyze/replay/run.h"

enum { CONTEST_MAX_RUNS = 1000, CONTEST_RUNS_FOR_VERDICT = 3 };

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
	double account_seconds[ACCOUNTS]; /* They add up to the median time. */
	bool ties_for_best[MEASURES];     /* It has the best median, or is within noise of that. */
};

struct contest {
	const struct survey *survey;
	unsigned runs;
	ARRAY(struct result) results;
	struct spread own_seconds;   /* The player's, as taken off. */
	double dry_calls_per_second; /* Of CPU time, with reading the file: the replay's own limit. */
};

bool contest_hold(struct contest *contest, const struct survey *survey, const struct allocators *allocators,
		  unsigned runs, struct meter *meter, struct error *err);
void contest_deinit(struct contest *contest);

/* Sorts the values. */
struct spread spread_of(double *values, size_t count);

/* Sets `ties_for_best`. */
void contest_judge(struct contest *contest);

/* The result that is better than all others beyond noise, or NULL. */
const struct result *contest_winner(const struct contest *contest, enum measure measure);

extern const char *const account_names[ACCOUNTS];
