#include "analyze/profile/growth.h"

#include <math.h>
#include <string.h>

#include "analyze/profile/curve.h"
#include "analyze/profile/replacements.h"
#include "common/base/cleanup.h"

enum { LEAST_BYTES = 256, LEAST_SAMPLES = 3, FEWEST_RISES = 3 };

/* Curves are made for this many sites at a time, to bound the memory. */
enum { BATCH = 1 << 13 };

#define NO_SITE UINT32_MAX

/* A search of either the heap or the mappings. */
struct search {
	struct profile *profile;
	const struct trend *trend;
	bool mapped;
	struct curve curve;
	uint32_t *site_of_track; /* NO_SITE for a track that is not searched. */
	struct replacements replacements;
	struct stretch *stretches; /* For each site; empty unless it grows. */
};

#define FOR_EACH_CHANGE(change, trend, point) \
	for (const struct trend_change *(change) = (trend)->changes.items + trend_first_change(trend, point), \
				       *end_ = (trend)->changes.items + (trend)->points.items[point].changes_end; \
	     (change) < end_; (change)++)

static void sum_tracks(const struct trend *trend, bool mapped, const bool *chosen_rows, int64_t *live)
{
	for (size_t point = 0; point < trend->points.count; point++) {
		live[point] = point ? live[point - 1] : 0;
		FOR_EACH_CHANGE (change, trend, point) {
			const struct track *track = &trend->tracks.items[change->track];
			if (track->mapped == mapped && track->row != ROW_OF_OLDER &&
			    (!chosen_rows || chosen_rows[track->row]))
				live[point] += change->amount;
		}
	}
}

/* Leaves out the last moments, and a fall in the last quarter of the run that leads straight to the exit. */
static size_t points_before_teardown(const struct trend *trend, bool mapped)
{
	enum { EXIT_MS = 50, LEVEL_MS = 300 };
	const struct trend_point *points = trend->points.items;
	int64_t live[TREND_POINT_LIMIT] = { 0 };
	sum_tracks(trend, mapped, NULL, live);
	size_t end = trend->points.count - 1, top = end, count = end + 1;
	uint64_t run_ms = points[end].ms - points[0].ms, level_ms = MAX((uint64_t)LEVEL_MS, run_ms / 50);
	while (count > 1 && points[end].ms - points[count - 1].ms <= MIN((uint64_t)EXIT_MS, run_ms / 20))
		count--;
	/* A long level time may end at one of those last moments. */
	if (count <= end && points[count].ms - points[count - 1].ms > level_ms && live[count] >= live[count - 1])
		count++;
	int64_t highest = 0;
	for (size_t point = 0; point <= end; point++)
		highest = MAX(highest, live[point]);
	for (size_t point = end; point > 0 && points[end].ms - points[point].ms <= run_ms / 4; point--) {
		/* Between points that lie far apart, only a large fall shows that the heap was not level. */
		bool far = points[top].ms - points[point - 1].ms > level_ms;
		if (live[point - 1] - live[top] > highest / (far ? 10 : 200))
			top = point - 1;
		if (points[top].ms - points[point - 1].ms > level_ms)
			break;
	}
	return live[top] - live[end] > live[top] / 4 ? MIN(top + 1, count) : count;
}

static struct curve make_curve(const struct growth_context *context, bool mapped)
{
	const struct trend *trend = context->trend;
	int64_t sample_bytes = mapped ? 0 : (int64_t)MIN(context->sample_bytes, (uint64_t)INT32_MAX);
	return (struct curve){ .points = trend->points.items,
			       .count = context->ends_with_exit ? points_before_teardown(trend, mapped)
								: trend->points.count,
			       .least_bytes = MAX(sample_bytes * LEAST_SAMPLES, (int64_t)LEAST_BYTES),
			       .sample_bytes = sample_bytes,
			       .includes_start_up = context->includes_start_up };
}

static int64_t whole_rate(double bytes_per_second)
{
	return llround(fmin(fmax(bytes_per_second, 1), 0x1p60));
}

/* Returns whether there is any track to search. */
static bool choose_tracks(struct search *search)
{
	bool any = false;
	for (size_t i = 0; i < search->trend->tracks.count; i++) {
		const struct track *track = &search->trend->tracks.items[i];
		search->site_of_track[i] = NO_SITE;
		if (track->mapped != search->mapped || track->row == ROW_OF_OLDER)
			continue;
		const struct row *row = &search->profile->rows.items[track->row];
		if (!row->hidden && !row->suppressed)
			search->site_of_track[i] = row->site;
		any = true;
	}
	return any;
}

/* Only the sites that gained, and at several moments, are worth a curve. */
static struct ranking find_candidates(const struct search *search)
{
	size_t site_count = search->profile->sites.count;
	AUTO_FREE struct {
		int64_t bytes;
		uint32_t rises, last_rise;
	} *gains = must_calloc(site_count, sizeof *gains);
	for (size_t point = 1; point < search->curve.count; point++) {
		FOR_EACH_CHANGE (change, search->trend, point) {
			uint32_t site = search->site_of_track[change->track];
			if (site == NO_SITE)
				continue;
			gains[site].bytes += change->amount;
			if (change->amount > 0 && gains[site].last_rise != point) {
				gains[site].rises++;
				gains[site].last_rise = point;
			}
		}
	}
	struct ranking candidates = { must_calloc(site_count, sizeof *candidates.items), 0 };
	const struct site_replacements *replaced = search->replacements.sites;
	for (size_t site = 0; site < site_count; site++)
		if (gains[site].bytes >= search->curve.least_bytes && gains[site].rises >= FEWEST_RISES &&
		    !(replaced && replaced[site].complete))
			candidates.items[candidates.count++] = site;
	return candidates;
}

/* `slot_of_site` has a curve's number plus 1. The curves hold changes as yet. */
static void subtract_replacements(const struct search *search, const uint32_t *slot_of_site, int64_t *curves)
{
	const struct replacements *replacements = &search->replacements;
	AUTO_FREE int64_t *freed = must_calloc(search->trend->tracks.count, sizeof *freed);
	AUTO_FREE int64_t *subtracted = must_calloc(replacements->shares.count, sizeof *subtracted);
	for (size_t point = 1; point < search->curve.count; point++) {
		FOR_EACH_CHANGE (change, search->trend, point)
			freed[change->track] += change->amount;
		for (size_t i = 0; i < replacements->shares.count; i++) {
			const struct replacement *share = &replacements->shares.items[i];
			if (!slot_of_site[share->site])
				continue;
			int64_t bytes = llround(share->bytes_per_block * freed[share->older_track]);
			curves[(slot_of_site[share->site] - 1) * search->curve.count + point] -= bytes - subtracted[i];
			subtracted[i] = bytes;
		}
	}
}

/* One curve after another. The caller frees them. */
static int64_t *make_curves(const struct search *search, const uint32_t *sites, size_t count)
{
	size_t points = search->curve.count;
	int64_t *curves = must_calloc(count * points, sizeof *curves);
	AUTO_FREE uint32_t *slot_of_site = must_calloc(search->profile->sites.count, sizeof *slot_of_site);
	for (size_t i = 0; i < count; i++)
		slot_of_site[sites[i]] = i + 1;
	for (size_t point = 0; point < points; point++) {
		FOR_EACH_CHANGE (change, search->trend, point) {
			uint32_t site = search->site_of_track[change->track];
			if (site != NO_SITE && slot_of_site[site])
				curves[(slot_of_site[site] - 1) * points + point] += change->amount;
		}
	}
	if (search->replacements.shares.count)
		subtract_replacements(search, slot_of_site, curves);
	for (size_t i = 0; i < count; i++)
		for (size_t point = 1; point < points; point++)
			curves[i * points + point] += curves[i * points + point - 1];
	return curves;
}

void growth_add(struct growth *sum, const struct growth *growth)
{
	if (!growth->bytes_per_second)
		return;
	sum->from_ms = sum->bytes_per_second ? MIN(sum->from_ms, growth->from_ms) : growth->from_ms;
	sum->to_ms = MAX(sum->to_ms, growth->to_ms);
	sum->bytes_per_second += growth->bytes_per_second;
	sum->mapped_bytes_per_second += growth->mapped_bytes_per_second;
	sum->bytes += growth->bytes;
	double seconds = (double)(growth->to_ms - growth->from_ms) / 1000;
	sum->trend_bytes += (double)growth->bytes_per_second * seconds;
	sum->mapped_trend_bytes += (double)growth->mapped_bytes_per_second * seconds;
}

void growth_spread(struct growth *growth)
{
	double seconds = (double)(growth->to_ms - growth->from_ms) / 1000;
	if (!growth->bytes_per_second || growth->to_ms == growth->from_ms)
		return;
	growth->bytes_per_second = whole_rate(growth->trend_bytes / seconds);
	if (growth->mapped_bytes_per_second)
		growth->mapped_bytes_per_second = whole_rate(growth->mapped_trend_bytes / seconds);
}

static void judge_site(struct search *search, uint32_t site, const int64_t *live, struct growth_summary *summary)
{
	struct stretch stretch;
	search->curve.live = live;
	if (!curve_find_growth(&search->curve, &stretch))
		return;
	search->stretches[site] = stretch;
	int64_t rate = whole_rate(stretch.bytes_per_second);
	growth_add(&search->profile->sites.items[site].growth,
		   &(struct growth){ .bytes_per_second = rate,
				     .mapped_bytes_per_second = search->mapped ? rate : 0,
				     .bytes = stretch.bytes,
				     .from_ms = search->curve.points[stretch.first].ms,
				     .to_ms = search->curve.points[stretch.last].ms });
	summary->bytes_per_second += rate;
	summary->bytes += stretch.bytes;
	summary->contested |= search->replacements.sites && search->replacements.sites[site].contested;
}

/* What each track gained while its site grew. The caller frees them. */
static int64_t *find_track_gains(const struct search *search)
{
	int64_t *gains = must_calloc(search->trend->tracks.count, sizeof *gains);
	for (size_t point = 1; point < search->curve.count; point++) {
		FOR_EACH_CHANGE (change, search->trend, point) {
			uint32_t site = search->site_of_track[change->track];
			if (site != NO_SITE && point > search->stretches[site].lowest &&
			    point <= search->stretches[site].last)
				gains[change->track] += change->amount;
		}
	}
	return gains;
}

/* Takes off what only replaced older blocks. The tracks' shares of that are those of the whole recording, and a site
 * may have replaced them before or after it grew. So it loses no more than it gained beyond its growth. */
static void leave_out_replaced(const struct search *search, int64_t *gains)
{
	const double *shares = search->replacements.share_of_track;
	AUTO_FREE struct {
		double gained, replaced;
	} *sums = must_calloc(search->profile->sites.count, sizeof *sums);
	for (size_t track = 0; track < search->trend->tracks.count; track++) {
		if (!gains[track])
			continue;
		sums[search->site_of_track[track]].gained += (double)gains[track];
		sums[search->site_of_track[track]].replaced += shares[track] * fmax((double)gains[track], 0);
	}
	for (size_t track = 0; track < search->trend->tracks.count; track++) {
		if (gains[track] <= 0 || shares[track] <= 0)
			continue;
		uint32_t site = search->site_of_track[track];
		double surplus = fmax(sums[site].gained - (double)search->stretches[site].bytes, 0);
		gains[track] -= llround(fmin(surplus / sums[site].replaced, 1) * shares[track] * (double)gains[track]);
	}
}

/* Gives each stack what it gained. Where one of a site's stacks, or all together, gained more than the site has grown,
 * all get less in proportion, which keeps their order. */
static void credit_rows(const struct search *search)
{
	struct profile *profile = search->profile;
	AUTO_FREE int64_t *track_gains = find_track_gains(search);
	if (search->replacements.share_of_track)
		leave_out_replaced(search, track_gains);
	AUTO(packed_array_deinit) struct packed_array row_gains = { 0 };
	AUTO_FREE int64_t *site_gains = must_calloc(profile->sites.count, sizeof *site_gains);
	for (size_t track = 0; track < search->trend->tracks.count; track++) {
		if (!track_gains[track])
			continue;
		packed_array_add(&row_gains, search->trend->tracks.items[track].row, track_gains[track]);
		site_gains[search->site_of_track[track]] += track_gains[track];
	}
	for (size_t track = 0; track < search->trend->tracks.count; track++) {
		uint32_t site = search->site_of_track[track], row = search->trend->tracks.items[track].row;
		if (track_gains[track])
			site_gains[site] = MAX(site_gains[site], packed_array_get(&row_gains, row));
	}
	/* The tracks are this recording's alone, while the rows are those of all files. */
	for (size_t track = 0; track < search->trend->tracks.count; track++) {
		uint32_t site = search->site_of_track[track], row = search->trend->tracks.items[track].row;
		int64_t gain = site == NO_SITE ? 0 : packed_array_take(&row_gains, row);
		if (gain <= 0)
			continue;
		int64_t grown = search->stretches[site].bytes;
		if (site_gains[site] > grown)
			gain = llround((double)gain * (double)grown / (double)site_gains[site]);
		packed_array_add(&profile->row_grown_bytes, row, gain);
	}
}

static void search_sites(struct profile *profile, const struct growth_context *context, bool mapped,
			 struct growth_summary *summary)
{
	AUTO_FREE uint32_t *site_of_track = must_calloc(context->trend->tracks.count, sizeof *site_of_track);
	struct search search = { profile, context->trend, mapped, .site_of_track = site_of_track };
	if (!choose_tracks(&search))
		return;
	search.curve = make_curve(context, mapped);
	if (!curve_is_long_enough(search.curve.points, search.curve.count))
		return;
	if (!mapped)
		summary->unsized_frees = (int64_t)search.curve.points[search.curve.count - 1].unsized_frees;
	replacements_find(&search.replacements, profile, search.trend, search.curve.count, mapped);
	summary->unmatched_bytes += llround(search.replacements.unmatched_bytes);
	for (size_t site = 0; search.replacements.sites && site < profile->sites.count; site++)
		summary->replaced_bytes += llround(search.replacements.sites[site].replaced_bytes);
	search.stretches = must_calloc(profile->sites.count, sizeof *search.stretches);
	struct ranking candidates = find_candidates(&search);
	int64_t rate_before = summary->bytes_per_second;
	for (size_t first = 0; first < candidates.count; first += BATCH) {
		size_t count = MIN(candidates.count - first, (size_t)BATCH);
		AUTO_FREE int64_t *curves = make_curves(&search, candidates.items + first, count);
		for (size_t i = 0; i < count; i++)
			judge_site(&search, candidates.items[first + i], curves + i * search.curve.count, summary);
	}
	if (summary->bytes_per_second != rate_before)
		credit_rows(&search);
	free(candidates.items);
	free(search.stretches);
	replacements_deinit(&search.replacements);
}

struct growth_summary growth_find(struct profile *profile, const struct growth_context *context)
{
	const struct trend *trend = context->trend;
	struct growth_summary summary = { .judged = curve_is_long_enough(trend->points.items, trend->points.count) };
	if (summary.judged && trend->changes.count) {
		search_sites(profile, context, false, &summary);
		if (trend_has_sized_tracks(trend))
			search_sites(profile, context, true, &summary);
	}
	return summary;
}

int64_t growth_of_mappings(const struct growth_context *context, const bool *chosen_rows)
{
	if (!context->trend->changes.count)
		return 0;
	int64_t live[TREND_POINT_LIMIT] = { 0 };
	sum_tracks(context->trend, true, chosen_rows, live);
	struct curve curve = make_curve(context, true);
	curve.live = live;
	struct stretch stretch;
	return curve_is_long_enough(curve.points, curve.count) && curve_find_growth(&curve, &stretch)
		       ? whole_rate(stretch.bytes_per_second)
		       : 0;
}
