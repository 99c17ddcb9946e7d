#include "analyze/export/massif.h"

#include <inttypes.h>

#include "analyze/export/call_tree.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"

/* The most that valgrind's own --depth allows. */
enum { MASSIF_DEPTH_LIMIT = 200 };

/* A high between two snapshots gets one of its own if it stands this far above both. */
static const double spike_ratio = 1.05;

struct massif {
	FILE *out;
	const struct profile *profile;
	const struct massif_options *options;
	size_t snapshot_count;
	bool peak_written;
};

struct child_links {
	uint32_t first_child, next_sibling, child_count;
};

static void write_text(FILE *out, const char *text)
{
	AUTO_FREE char *safe = escape_for_terminal(text);
	fputs(safe, out);
}

static void write_frame(FILE *out, const struct frame *frame)
{
	/* Readers expect an address, but frames are matched by name and have none. */
	fputs("0x0: ", out);
	write_text(out, frame->function);
	if (*frame->file) {
		fputs(" (", out);
		write_text(out, frame->file);
		fprintf(out, ":%" PRIu32 ")", frame->line);
	} else if (*frame->module) {
		fputs(" (in ", out);
		write_text(out, frame->module);
		putc(')', out);
	}
}

static void write_node(const struct massif *massif, const struct call_tree *tree, const struct child_links *links,
		       uint32_t index, int depth)
{
	const struct call_node *node = &tree->nodes.items[index];
	FILE *out = massif->out;
	fprintf(out, "%*sn%" PRIu32 ": %" PRId64 " ", depth, "", links[index].child_count, node->sums.gains[0]);
	if (index == 0)
		fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.", out);
	else if (node->merged_count)
		fprintf(out, "in %" PRIu32 " %s below massif's threshold (%.2f%%)", node->merged_count,
			node->merged_count == 1 ? "place," : "places, all", massif->options->threshold_percent);
	else
		write_frame(out, &massif->profile->frames.items[node->frame]);
	putc('\n', out);
	for (uint32_t child = links[index].first_child; child; child = links[child].next_sibling)
		write_node(massif, tree, links, child, depth + 1);
}

static struct call_tree build_tree(const struct massif *massif, const int64_t *live_by_row)
{
	const struct profile *profile = massif->profile;
	AUTO_FREE struct call_stack *stacks = must_calloc(profile->rows.count, sizeof *stacks);
	size_t count = 0;
	for (size_t index = 0; index < profile->rows.count; index++) {
		const struct row *row = &profile->rows.items[index];
		if (live_by_row[index] > 0 && !row->hidden)
			stacks[count++] = (struct call_stack){ row_site_node(profile, row), { live_by_row[index] } };
	}
	struct call_tree_shape shape = { .bottom_up = true,
					 .node_limit = SIZE_MAX,
					 .depth_limit = MASSIF_DEPTH_LIMIT,
					 .least_share = massif->options->threshold_percent / 100 };
	return call_tree_build(profile, stacks, count, &shape);
}

static void write_tree(const struct massif *massif, const int64_t *live_by_row)
{
	AUTO(call_tree_deinit) struct call_tree tree = build_tree(massif, live_by_row);
	AUTO_FREE struct child_links *links = must_calloc(tree.nodes.count, sizeof *links);
	/* Which of a node's callers are too deep to list is not a matter of the threshold. */
	AUTO_FREE uint32_t *depths = must_calloc(tree.nodes.count, sizeof *depths);
	for (uint32_t index = 1; index < tree.nodes.count; index++)
		depths[index] = depths[tree.nodes.items[index].parent] + 1;
	for (uint32_t index = tree.nodes.count - 1; index > 0; index--) {
		if (depths[index] > MASSIF_DEPTH_LIMIT)
			continue;
		struct child_links *parent = &links[tree.nodes.items[index].parent];
		links[index].next_sibling = parent->first_child;
		parent->first_child = index;
		parent->child_count++;
	}
	write_node(massif, &tree, links, 0, 0);
}

static void begin_snapshot(struct massif *massif, uint64_t ms, int64_t bytes, const char *tree_type)
{
	fprintf(massif->out,
		"#-----------\nsnapshot=%zu\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRId64
		"\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
		massif->snapshot_count++, ms, bytes, tree_type);
}

static int64_t sum_visible(const struct profile *profile, const int64_t *live_by_row)
{
	int64_t bytes = 0;
	for (size_t row = 0; row < profile->rows.count; row++)
		bytes += profile->rows.items[row].hidden ? 0 : live_by_row[row];
	return bytes;
}

static void write_peak(struct massif *massif)
{
	const struct profile *profile = massif->profile;
	bool detailed = massif->options->detailed_every > 0;
	massif->peak_written = true;
	begin_snapshot(massif, profile->runs.items[0].peak_ms, profile->totals.of[COST_PEAK],
		       detailed ? "peak" : "empty");
	if (!detailed)
		return;
	AUTO_FREE int64_t *peak_by_row = must_calloc(profile->rows.count, sizeof *peak_by_row);
	for (size_t row = 0; row < profile->rows.count; row++)
		peak_by_row[row] = packed_array_get(&profile->row_costs[COST_PEAK], row);
	write_tree(massif, peak_by_row);
}

/* The timeline's highest point up to `ms`, from `*next` on. */
static struct timeline_point take_highest(const struct timeline *timeline, size_t *next, uint64_t ms)
{
	struct timeline_point highest = { 0 };
	for (; *next < timeline->points.count && timeline->points.items[*next].ms <= ms; ++*next) {
		if (timeline->points.items[*next].highest > highest.highest)
			highest = timeline->points.items[*next];
	}
	return highest;
}

static void write_head(FILE *out, const struct profile *profile)
{
	fputs("desc: heaptrack", out);
	for (size_t i = 0; i < profile->notes.count; i++) {
		if (profile->notes.items[i].warning) {
			fputs(" - ", out);
			write_text(out, profile->notes.items[i].text);
		}
	}
	const char *command = profile->runs.items[0].command;
	fputs("\ncmd: ", out);
	write_text(out, *command ? command : "(unknown)");
	fputs("\ntime_unit: ms\n", out);
}

void massif_write(FILE *out, const struct profile *profile, const struct massif_options *options)
{
	struct massif massif = { .out = out, .profile = profile, .options = options };
	const struct history *history = &profile->history;
	/* The timeline knows nothing of stacks, so a filter cannot be applied to its spikes. */
	bool keeps_spikes = costs_are_zero(&profile->filtered_out);
	AUTO_FREE int64_t *live_by_row = must_calloc(profile->rows.count, sizeof *live_by_row);
	int64_t previous_bytes = 0;
	size_t next_time = 0;

	write_head(out, profile);
	for (size_t point = 0; point < history->points.count; point++) {
		uint64_t ms = history->points.items[point].ms;
		history_apply(history, point, live_by_row);
		int64_t bytes = sum_visible(profile, live_by_row);
		struct timeline_point spike = take_highest(&profile->timeline, &next_time, ms);
		if (!massif.peak_written && profile->runs.items[0].peak_ms <= ms)
			write_peak(&massif);
		else if (keeps_spikes && (double)spike.highest > spike_ratio * (double)MAX(bytes, previous_bytes))
			begin_snapshot(&massif, spike.ms, spike.highest, "empty");

		bool detailed = options->detailed_every &&
				((point + 1) % options->detailed_every == 0 || point + 1 == history->points.count);
		begin_snapshot(&massif, ms, bytes, detailed ? "detailed" : "empty");
		if (detailed)
			write_tree(&massif, live_by_row);
		previous_bytes = bytes;
	}
	if (!massif.peak_written)
		write_peak(&massif);
}
