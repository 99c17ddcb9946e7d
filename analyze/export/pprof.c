#include "analyze/export/pprof.h"

#include <inttypes.h>

#include "analyze/pprof/encoder.h"
#include "analyze/pprof/importer.h"
#include "common/base/cleanup.h"

static void add_thread_row(struct sample_importer *importer, const struct thread_row *row)
{
	char pid[16] = "";
	if (row->pid)
		snprintf(pid, sizeof pid, "%" PRIu32, row->pid);
	struct sample_labels labels = {
		{ [LABEL_PROCESS] = row->program, [LABEL_PID] = pid, [LABEL_THREAD] = row->thread }
	};
	sample_importer_add(importer, row->row, row->program_path, &labels,
			    (int64_t[]){ row->allocations, row->allocated_bytes, row->leaked_blocks, row->leaked_bytes,
					 row->mapped_bytes });
}

static void add_row(struct sample_importer *importer, uint32_t row)
{
	struct costs costs = row_costs(importer->profile, &importer->profile->rows.items[row]);
	sample_importer_add(importer, row, "", &(struct sample_labels){ 0 },
			    (int64_t[]){ costs.of[COST_ALLOCATIONS], costs.of[COST_ALLOCATED_BYTES],
					 costs.of[COST_LEAKED_BLOCKS], costs.of[COST_LEAKED], costs.of[COST_MAPPED] });
}

static void add_samples(struct samples *samples, const struct profile *profile, bool limits_depth)
{
	AUTO(sample_importer_deinit)
	struct sample_importer importer = { .samples = samples, .profile = profile, .limits_depth = limits_depth };
	for (size_t i = 0; i < profile->thread_rows.count; i++)
		add_thread_row(&importer, &profile->thread_rows.items[i]);
	for (size_t row = 0; !profile->thread_rows.count && row < profile->rows.count; row++)
		add_row(&importer, row);
}

/* A window with a start holds changes, and has that start and its length. All else is a snapshot of the end. */
static void set_time(struct pprof_head *head, const struct profile *profile)
{
	uint64_t from_ms = UINT64_MAX, to_ms = 0;
	bool holds_changes = false, has_clock = true;
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (input->baseline || input->outside_window)
			continue;
		from_ms = MIN(from_ms, input->started_unix_ms + input->from_ms);
		to_ms = MAX(to_ms, input->started_unix_ms + input->to_ms);
		holds_changes |= input->starts_late;
		has_clock &= input->started_unix_ms != 0;
	}
	if (holds_changes)
		head->duration_ms = has_clock ? to_ms - from_ms : (uint64_t)profile->duration_ms;
	if (has_clock)
		head->unix_ms = holds_changes ? from_ms : to_ms;
}

void pprof_write(FILE *out, const struct profile *profile, struct pprof_limits limits)
{
	AUTO(samples_deinit) struct samples samples = { 0 };
	add_samples(&samples, profile, limits.samples || limits.bytes);
	struct pprof_head head = { .sample_bytes = profile->inputs.items[0].sample_bytes };
	for (size_t i = 0; i < samples.rows.count; i++)
		head.has_mapped_space |= samples.rows.items[i].values[MAPPED_SPACE] != 0;
	head.has_merged_stacks = samples_fit(&samples, limits);
	set_time(&head, profile);
	*ARRAY_APPEND(&head.comments) = profile->inputs.items[0].command;
	for (size_t i = 0; i < profile->notes.count; i++)
		*ARRAY_APPEND(&head.comments) = profile->notes.items[i].text;
	AUTO(buffer_deinit) struct buffer encoded = { 0 };
	pprof_encode(&encoded, &samples, &head, limits);
	fwrite(encoded.bytes, 1, encoded.length, out);
	free(head.comments.items);
}
