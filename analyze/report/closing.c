#include "analyze/report/closing.h"

#include <inttypes.h>
#include <math.h>

static void print_bytes(FILE *out, const char *label, int64_t bytes)
{
	double value = bytes;
	const char *unit = "BKMGT";
	for (; fabs(value) > 1000 && unit[1]; unit++)
		value /= 1000;
	fprintf(out, "%s: %.*f%c\n", label, *unit == 'B' ? 0 : 2, value, *unit);
}

static void print_calls(FILE *out, const char *label, int64_t calls, int64_t rate)
{
	fprintf(out, "%s: %" PRId64 " (%" PRId64 "/s)\n", label, calls, rate);
}

void closing_write(FILE *out, const struct profile *profile)
{
	struct costs totals = profile->totals;
	costs_add(&totals, &profile->filtered_out, 1);
	struct call_rates rates = profile_call_rates(profile);
	fprintf(out, "total runtime: %.2fs.\n", profile->duration_ms / 1000.0);
	print_calls(out, "calls to allocation functions", totals.of[COST_ALLOCATIONS], rates.allocations);
	print_calls(out, "temporary memory allocations", totals.of[COST_TEMPORARY], rates.temporary);
	print_bytes(out, "peak heap memory consumption", totals.of[COST_PEAK]);
	print_bytes(out, "peak RSS (including heaptrack overhead)", profile->peak_resident_bytes);
	print_bytes(out, "total memory leaked", totals.of[COST_LEAKED]);
	if (profile->suppressed_bytes)
		print_bytes(out, "suppressed leaks", profile->suppressed_bytes);
}
