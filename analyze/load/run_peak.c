#include "analyze/load/run_peak.h"

#include "analyze/load/file_counter.h"
#include "common/base/cleanup.h"

struct search {
	struct step_listener listener;
	struct pin pins[GAUGE_COUNT]; /* One that has been found has no bytes left. */
};

/* The accounts of mappings are always exact, since the index has all their records. */
static void update(struct search *search)
{
	const struct pin *heap = &search->pins[GAUGE_HEAP];
	search->listener.accounts_from_ms = heap->bytes ? heap->ms : UINT64_MAX;
	search->listener.is_done = !heap->bytes && !search->pins[GAUGE_MAPPED].bytes;
}

static void look_at_step(struct step_listener *listener, struct tally *tally, const struct step *step)
{
	struct search *search = CONTAINER_OF(listener, struct search, listener);
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		struct pin *pin = &search->pins[gauge];
		if (pin->bytes && step->ms >= pin->ms &&
		    (pin->is_high ? step->high : step->live)[gauge] == pin->bytes) {
			tally_publish_share(tally, gauge, pin->is_high);
			pin->bytes = 0;
			update(search);
		}
	}
}

/* A time at which one part ends and the next begins is looked for in both. */
static bool may_hold_a_pin(const struct search *search, const struct run_clock *clock, const struct run_member *member,
			   size_t part)
{
	size_t next = part + 1;
	while (next < member->file_count && !member->files[next].head)
		next++;
	uint64_t end_ms = next < member->file_count ? run_clock_offset_ms(clock, member->files[next].head) : UINT64_MAX;
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		if (search->pins[gauge].bytes && search->pins[gauge].ms <= end_ms)
			return member->files[part].head;
	return false;
}

static bool search_part(struct tally *tally, const struct run_file *part, uint64_t offset_ms, struct error *err)
{
	AUTO(file_counter_deinit) struct file_counter file = { 0 };
	if (!file_counter_open(&file, tally, part->path, offset_ms, err))
		return false;
	tally->importer.name = tally->profile->inputs.items[tally->input_index].program;
	if (!file_counter_read(&file, NULL, err))
		return fail_within(err, "%s", part->path);
	tally_step_now(tally);
	return true;
}

bool run_peak_publish(struct profile *profile, const struct run_clock *clock, const struct run_member *member,
		      size_t opening_part, size_t input_index, const struct pin pins[GAUGE_COUNT], struct error *err)
{
	struct search search = { { look_at_step, .is_searching = true }, { pins[GAUGE_HEAP], pins[GAUGE_MAPPED] } };
	update(&search);
	const struct load_options *whole = &member->options;
	for (size_t part = opening_part; part < member->file_count; part++) {
		if (!may_hold_a_pin(&search, clock, member, part))
			continue;
		struct load_options options = { .from = part == opening_part ? whole->from : (struct moment){ 0 },
						.to = whole->to,
						.is_moment = whole->is_moment,
						.filter_function = whole->filter_function,
						.split = whole->split,
						.rules = whole->rules,
						.slice_threads = whole->slice_threads,
						.no_index = whole->no_index };
		AUTO(tally_deinit) struct tally tally;
		tally_init(&tally, profile, &options);
		tally.listener = &search.listener;
		tally.input_index = input_index;
		const struct run_file *file = &member->files[part];
		if (!search_part(&tally, file, run_clock_offset_ms(clock, file->head), err))
			return false;
	}
	return search.listener.is_done ||
	       fail(err, "%s: it changed while it was being read", member->files[member->file_count - 1].path);
}
