#include "analyze/profile/slices.h"

#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/varint.h"

void slices_deinit(struct slices *slices)
{
	for (size_t i = 0; i < slices->list.count; i++)
		buffer_deinit(&slices->list.items[i].changes);
	free(slices->list.items);
	free(slices->accounts.items);
	free(slices->searched.items);
	*slices = (struct slices){ 0 };
}

/* The account with a bit for each figure that is not 0, then those figures with their signs in the lowest bit. */
void slice_append(struct slice *slice, const struct slice_change *change)
{
	uint64_t present = 0;
	for (int figure = 0; figure < SLICE_FIGURES; figure++)
		present |= (uint64_t)(change->of[figure] != 0) << figure;
	if (!present)
		return;
	append_varint(&slice->changes, (uint64_t)change->account << SLICE_FIGURES | present);
	for (int figure = 0; figure < SLICE_FIGURES; figure++) {
		uint64_t doubled = (uint64_t)change->of[figure] << 1;
		if (change->of[figure])
			append_varint(&slice->changes, change->of[figure] < 0 ? ~doubled : doubled);
	}
	slice->change_count++;
}

bool slice_take_change(struct cursor *changes, struct slice_change *change)
{
	uint64_t head;
	if (!cursor_varint(changes, &head))
		return false;
	change->account = head >> SLICE_FIGURES;
	for (int figure = 0; figure < SLICE_FIGURES; figure++) {
		uint64_t packed = 0;
		if (head >> figure & 1)
			cursor_varint(changes, &packed);
		change->of[figure] = (int64_t)(packed & 1 ? ~(packed >> 1) : packed >> 1);
	}
	return true;
}

void slice_sum_deinit(struct slice_sum *sum)
{
	free(sum->changes.items);
	free(sum->places.items);
}

static struct slice_change *change_of(struct slice_sum *sum, uint32_t account)
{
	ARRAY_EXTEND(&sum->places, (size_t)account + 1);
	if (!sum->places.items[account]) {
		*ARRAY_APPEND(&sum->changes) = (struct slice_change){ .account = account };
		sum->places.items[account] = sum->changes.count;
	}
	return &sum->changes.items[sum->places.items[account] - 1];
}

void slice_sum_add(struct slice_sum *sum, const struct slice *slice, const uint32_t *accounts)
{
	bool has_peak = !sum->has_peak || slice->peak.bytes > sum->peak.bytes;
	sum->has_peak = true;
	sum->end_bytes = slice->end_bytes;
	if (has_peak) {
		sum->peak = slice->peak;
		for (size_t i = 0; i < sum->changes.count; i++)
			sum->changes.items[i].of[SLICE_TO_PEAK] = sum->changes.items[i].of[SLICE_BYTES];
	}
	struct cursor changes = cursor_over(slice->changes.bytes, slice->changes.length);
	for (struct slice_change change; slice_take_change(&changes, &change);) {
		uint32_t account = accounts ? accounts[change.account] : change.account;
		if (account == UINT32_MAX)
			continue;
		change.of[SLICE_TO_PEAK] *= has_peak;
		struct slice_change *total = change_of(sum, account);
		for (int figure = 0; figure < SLICE_FIGURES; figure++)
			total->of[figure] += change.of[figure];
	}
}

void slice_sum_clear(struct slice_sum *sum)
{
	for (size_t i = 0; i < sum->changes.count; i++)
		sum->places.items[sum->changes.items[i].account] = 0;
	sum->changes.count = 0;
	sum->has_peak = false;
}

void slices_double_step(struct slices *slices)
{
	AUTO(slice_sum_deinit) struct slice_sum sum = { 0 };
	size_t count = slices->list.count;
	slices->list.count = 0;
	for (size_t i = 0; i < count; i++) {
		slice_sum_add(&sum, &slices->list.items[i], NULL);
		buffer_deinit(&slices->list.items[i].changes);
		if ((slices->first + i) % 2 == 0 && i + 1 < count)
			continue;
		struct slice *joined = &slices->list.items[slices->list.count++];
		*joined = (struct slice){ .peak = sum.peak, .end_bytes = sum.end_bytes };
		for (size_t change = 0; change < sum.changes.count; change++)
			slice_append(joined, &sum.changes.items[change]);
		slice_sum_clear(&sum);
	}
	slices->first /= 2;
	slices->step_ms *= 2;
}
