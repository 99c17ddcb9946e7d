#include "analyze/profile/replacements.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/cleanup.h"

/* Blocks of one size that a site gained, or older ones that were freed. */
struct lot {
	uint64_t size;
	uint32_t owner; /* The site, or the track of older frees. */
	uint32_t track;
	double blocks, all_blocks; /* Those that are not matched yet, and all of them. */
};

typedef ARRAY(struct lot) lot_list;

/* What one site could have put in the place of the older blocks of one size. */
struct claim {
	uint32_t site;
	double blocks, distance, granted_share, granted_bytes;
};

struct matching {
	struct replacements *found;
	lot_list gained, freed;
	ARRAY(struct claim) claims;
	uint32_t *claim_of_site; /* Its index plus 1. */
};

static int compare_lots(const void *left_item, const void *right_item)
{
	const struct lot *left = left_item, *right = right_item;
	return COMPARE(left->size, right->size) ?: COMPARE(left->owner, right->owner);
}

static int compare_claims(const void *left_item, const void *right_item)
{
	const struct claim *left = left_item, *right = right_item;
	return COMPARE(right->distance, left->distance) ?: COMPARE(left->site, right->site);
}

/* The size of an older block is what the allocator gave, which is up to a quarter more than was asked for. */
static bool is_too_small(uint64_t size, uint64_t older_size)
{
	enum { SMALL_BLOCK_SLACK = 32 };
	return size + MAX(size / 3, (uint64_t)SMALL_BLOCK_SLACK) < older_size;
}

static void gather_lots(struct matching *matching, const struct profile *profile, const struct trend *trend,
			size_t point_count, bool mapped)
{
	if (!trend->sizes.count)
		return;
	AUTO_FREE int64_t *gains = must_calloc(trend->tracks.count, sizeof *gains);
	for (size_t i = trend_first_change(trend, 1); i < trend_first_change(trend, point_count); i++)
		gains[trend->changes.items[i].track] += trend->changes.items[i].amount;
	for (size_t i = 0; i < trend->tracks.count; i++) {
		const struct track *track = &trend->tracks.items[i];
		uint64_t size = packed_array_get(&trend->sizes, i);
		if (track->mapped != mapped || gains[i] <= 0 || !size)
			continue;
		if (track->row == ROW_OF_OLDER)
			*ARRAY_APPEND(&matching->freed) = (struct lot){ size, i, i, gains[i], gains[i] };
		else
			*ARRAY_APPEND(&matching->gained) =
				(struct lot){ size, profile->rows.items[track->row].site, i, (double)gains[i] / size,
					      (double)gains[i] / size };
	}
	ARRAY_SORT(&matching->gained, compare_lots);
	ARRAY_SORT(&matching->freed, compare_lots);
}

/* Returns the blocks that are claimed in all. */
static double gather_claims(struct matching *matching, const struct lot *first, const struct lot *end)
{
	double total = 0;
	matching->claims.count = 0;
	for (const struct lot *lot = first; lot < end; lot++) {
		uint32_t *index = &matching->claim_of_site[lot->owner];
		if (!*index) {
			*ARRAY_APPEND(&matching->claims) = (struct claim){ .site = lot->owner };
			*index = matching->claims.count;
		}
		matching->claims.items[*index - 1].blocks += lot->blocks;
		total += lot->blocks;
	}
	return total;
}

/* Where more is claimed than was freed, something grows: most likely the site whose gain is nearest to the excess, so
 * that one is served last. Returns the blocks that are left. */
static double grant_claims(struct matching *matching, double claimed, double freed)
{
	struct claim *claims = matching->claims.items;
	size_t count = matching->claims.count;
	double excess = claimed - freed, nearest_granted = INFINITY;
	for (size_t i = 0; i < count; i++)
		claims[i].distance = fabs(claims[i].blocks - excess);
	ARRAY_SORT(&matching->claims, compare_claims);
	for (size_t i = 0; i < count; i++) {
		double granted = fmin(claims[i].blocks, freed);
		freed -= granted;
		claims[i].granted_share = claims[i].blocks > 0 ? granted / claims[i].blocks : 0;
		matching->claim_of_site[claims[i].site] = i + 1;
		/* The choice is safe only if this site's gain alone explains the excess, and no other's would. */
		double chance = excess / 10;
		if (granted < claims[i].blocks && nearest_granted < INFINITY &&
		    (claims[i].distance > chance || nearest_granted <= chance))
			matching->found->sites[claims[i].site].contested = true;
		if (granted > chance)
			nearest_granted = claims[i].distance;
	}
	return freed;
}

/* Sets what is left of the older blocks against new blocks that are larger than `too_small` and that fit them. */
static void match_size(struct matching *matching, struct lot *older, uint64_t too_small)
{
	struct replacements *found = matching->found;
	struct lot *lots = matching->gained.items;
	struct lot *first =
		lots + ARRAY_PARTITION_POINT(&matching->gained,
					     item->size <= too_small || is_too_small(item->size, older->size));
	struct lot *end = lots + ARRAY_PARTITION_POINT(&matching->gained, item->size <= older->size);
	if (older->blocks <= 0)
		return;
	older->blocks = grant_claims(matching, gather_claims(matching, first, end), older->blocks);
	for (struct lot *lot = first; lot < end; lot++) {
		struct claim *claim = &matching->claims.items[matching->claim_of_site[lot->owner] - 1];
		claim->granted_bytes += lot->blocks * claim->granted_share * lot->size;
		lot->blocks *= 1 - claim->granted_share;
	}
	for (size_t i = 0; i < matching->claims.count; i++) {
		const struct claim *claim = &matching->claims.items[i];
		matching->claim_of_site[claim->site] = 0;
		found->sites[claim->site].replaced_bytes += claim->granted_bytes;
		if (claim->granted_bytes > 0)
			*ARRAY_APPEND(&found->shares) =
				(struct replacement){ claim->site, older->owner,
						      claim->granted_bytes / older->all_blocks };
	}
}

/* Entries of many sizes never match size for size. A site that mostly replaces gets what is left of other sizes. */
static void settle_remainder(struct replacements *found, struct site_replacements *site)
{
	if (site->replaced_bytes <= site->new_bytes / 2)
		return;
	double remainder = site->new_bytes - site->replaced_bytes,
	       chance = 2 * site->new_bytes / sqrt(site->new_blocks);
	site->complete = remainder <= found->unmatched_bytes + chance;
	if (site->complete)
		found->unmatched_bytes = fmax(found->unmatched_bytes - remainder, 0);
}

static bool has_older_frees(const struct trend *trend)
{
	for (size_t i = 0; trend_has_sized_tracks(trend) && i < trend->tracks.count; i++)
		if (trend->tracks.items[i].row == ROW_OF_OLDER)
			return true;
	return false;
}

void replacements_find(struct replacements *found, const struct profile *profile, const struct trend *trend,
		       size_t point_count, bool mapped)
{
	*found = (struct replacements){ 0 };
	if (!has_older_frees(trend))
		return;
	found->sites = must_calloc(profile->sites.count, sizeof *found->sites);
	AUTO_FREE uint32_t *claim_of_site = must_calloc(profile->sites.count, sizeof *claim_of_site);
	struct matching matching = { .found = found, .claim_of_site = claim_of_site };
	ARRAY_RESERVE(&matching.gained, 1);
	gather_lots(&matching, profile, trend, point_count, mapped);
	for (size_t i = 0; i < matching.gained.count; i++) {
		const struct lot *lot = &matching.gained.items[i];
		found->sites[lot->owner].new_blocks += lot->blocks;
		found->sites[lot->owner].new_bytes += lot->blocks * lot->size;
	}
	/* A block most likely takes the place of the smallest older ones that it fits. */
	struct lot *freed = matching.freed.items;
	for (size_t i = 0; i < matching.freed.count; i++)
		match_size(&matching, &freed[i], i ? freed[i - 1].size : 0);
	for (size_t i = 0; i < matching.freed.count; i++) {
		match_size(&matching, &freed[i], 0);
		found->unmatched_bytes += freed[i].blocks * freed[i].size;
	}
	found->share_of_track = must_calloc(trend->tracks.count, sizeof *found->share_of_track);
	for (size_t i = 0; i < matching.gained.count; i++) {
		const struct lot *lot = &matching.gained.items[i];
		found->share_of_track[lot->track] = 1 - lot->blocks / lot->all_blocks;
	}
	for (size_t site = 0; site < profile->sites.count; site++)
		settle_remainder(found, &found->sites[site]);
	free(matching.gained.items);
	free(matching.freed.items);
	free(matching.claims.items);
}

void replacements_deinit(struct replacements *found)
{
	free(found->shares.items);
	free(found->sites);
	free(found->share_of_track);
}
