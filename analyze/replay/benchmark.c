#include "analyze/replay/benchmark.h"

#include <math.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/macros.h"

const char *const category_names[CATEGORIES] = {
	[CATEGORY_MALLOC] = "malloc",   [CATEGORY_CALLOC] = "calloc", [CATEGORY_REALLOC] = "realloc",
	[CATEGORY_ALIGNED] = "aligned", [CATEGORY_FREE] = "free",     [CATEGORY_NEW] = "new",
	[CATEGORY_DELETE] = "delete",   [CATEGORY_PAGES] = "pages",
};

/* Differences below these are noise even when the runs agree: they come and go with the layout of memory. */
static const double least_share = 0.03, least_seconds = 0.0005, least_bytes = 256e3;

void benchmark_deinit(struct benchmark *benchmark)
{
	for (size_t i = 0; i < benchmark->results.count; i++)
		free(benchmark->results.items[i].label);
	free(benchmark->results.items);
}

static int compare_values(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return COMPARE(a, b);
}

struct spread spread_of(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_values);
	return (struct spread){ (values[(count - 1) / 2] + values[count / 2]) / 2, values[0], values[count - 1] };
}

/* The timed runs of one allocator, then its sampled run; or the dry runs. */
struct series {
	const struct allocator *allocator;
	struct run *runs;
};

static double measure_run(const struct run *run, enum measure measure)
{
	switch (measure) {
	case MEASURE_SECONDS:
		return (double)run->totals.cpu_ns / 1e9;
	case MEASURE_ELAPSED_SECONDS:
		return (double)run->totals.elapsed_ns / 1e9;
	case MEASURE_PEAK_BYTES:
		return (double)run->resident.highest_bytes;
	default:
		return (double)run->resident.now_bytes;
	}
}

static struct spread measure_series(const struct series *series, unsigned runs, enum measure measure, double own)
{
	double values[BENCHMARK_MAX_RUNS];
	for (unsigned i = 0; i < runs; i++)
		values[i] = fmax(measure_run(&series->runs[i], measure) - own, 0);
	return spread_of(values, runs);
}

/* Sampling slows the sampled run, so it gives only the shares. */
static void share_out(struct result *result, const struct run *sampled)
{
	double *seconds = result->category_seconds, sum = 0;
	for (size_t i = 0; i < CATEGORIES; i++)
		sum += seconds[i] = (double)sampled->totals.category_ns[i];
	for (size_t i = 0; i < CATEGORIES && sum > 0; i++)
		seconds[i] *= result->measures[MEASURE_SECONDS].median / sum;
}

static void add_result(struct benchmark *benchmark, const struct series *series, const struct series *dry)
{
	struct result *result = ARRAY_APPEND(&benchmark->results);
	*result = (struct result){ .allocator = series->allocator,
				   .label = allocator_label(series->allocator),
				   .allocations = series->runs[0].totals.allocations };
	for (enum measure measure = 0; measure < MEASURES; measure++) {
		double own = measure_series(dry, benchmark->runs, measure, 0).median;
		result->measures[measure] = measure_series(series, benchmark->runs, measure, own);
	}
	share_out(result, &series->runs[benchmark->runs]);
}

static bool is_beyond_noise(struct spread best, struct spread other, enum measure measure)
{
	double least = measure == MEASURE_SECONDS || measure == MEASURE_ELAPSED_SECONDS ? least_seconds : least_bytes;
	return best.most < other.least && other.median - best.median >= fmax(least, other.median * least_share);
}

void benchmark_mark_ties(struct benchmark *benchmark)
{
	struct result *results = benchmark->results.items;
	for (enum measure measure = 0; measure < MEASURES; measure++) {
		struct spread best = { .median = INFINITY };
		for (size_t i = 0; i < benchmark->results.count; i++)
			if (results[i].measures[measure].median < best.median)
				best = results[i].measures[measure];
		for (size_t i = 0; i < benchmark->results.count; i++)
			results[i].ties_for_best[measure] =
				benchmark->runs < BENCHMARK_RUNS_FOR_VERDICT ||
				!is_beyond_noise(best, results[i].measures[measure], measure);
	}
}

const struct result *benchmark_winner(const struct benchmark *benchmark, enum measure measure)
{
	const struct result *winner = NULL;
	for (size_t i = 0; i < benchmark->results.count; i++) {
		if (!benchmark->results.items[i].ties_for_best[measure])
			continue;
		if (winner)
			return NULL;
		winner = &benchmark->results.items[i];
	}
	return benchmark->results.count > 1 ? winner : NULL;
}

static double cpu_seconds(int who)
{
	struct rusage usage;
	struct timeval sum;
	getrusage(who, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &sum);
	return (double)sum.tv_sec + (double)sum.tv_usec / 1e6;
}

/* Of this process and its finished players. */
static double all_cpu_seconds(void)
{
	return cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);
}

static bool run_once(struct benchmark *benchmark, const struct series *series, unsigned round,
		     struct progress *progress, struct error *err)
{
	AUTO_FREE char *name = escape_for_terminal(series->allocator ? series->allocator->name : "the dry run");
	progress_begin(progress, "Round %u of %u, %s", round + 1, benchmark->runs + 1, name);
	enum player_job job = round < benchmark->runs ? JOB_PLAY : JOB_BREAK_DOWN;
	double start_seconds = all_cpu_seconds();
	if (!run_replay(&series->runs[round], benchmark->survey, series->allocator, job, progress, err))
		return fail_within(err, "%s", name);
	double calls_per_second = (double)benchmark->survey->calls / fmax(all_cpu_seconds() - start_seconds, 1e-6);
	if (!series->allocator)
		benchmark->dry_calls_per_second = fmax(benchmark->dry_calls_per_second, calls_per_second);
	return true;
}

bool benchmark_run(struct benchmark *benchmark, const struct survey *survey, const struct allocators *allocators,
		   unsigned runs, struct progress *progress, struct error *err)
{
	*benchmark = (struct benchmark){ .survey = survey, .runs = runs };
	size_t count = allocators->count + 1;
	AUTO_FREE struct run *all_runs = must_calloc(count * (runs + 1), sizeof *all_runs);
	AUTO_FREE struct series *series = must_calloc(count, sizeof *series);
	for (size_t i = 0; i < count; i++)
		series[i] = (struct series){ i ? &allocators->items[i - 1] : NULL, all_runs + i * (runs + 1) };
	/* In rounds, so that a slow spell of the machine falls on all alike. */
	for (unsigned round = 0; round <= runs; round++)
		for (size_t i = round == runs; i < count; i++)
			if (!run_once(benchmark, &series[i], round, progress, err))
				return false;
	benchmark->own_seconds = measure_series(&series[0], runs, MEASURE_SECONDS, 0);
	for (size_t i = 1; i < count; i++)
		add_result(benchmark, &series[i], &series[0]);
	benchmark_mark_ties(benchmark);
	return true;
}
