#include <stdlib.h>

#include "analyze/report/sections.h"
#include "analyze/report/tables.h"

static int compare_inputs(const void *left_item, const void *right_item)
{
	const struct input *left = *(const struct input *const *)left_item;
	const struct input *right = *(const struct input *const *)right_item;
	return COMPARE(right->peak_bytes, left->peak_bytes) ?: COMPARE(left, right);
}

void recordings_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	size_t count = profile->inputs.count, shown = MIN(count, table_row_limit(screen));
	if (count < 2 || profile->is_diff || !shown)
		return;
	const struct input **order = must_calloc(count, sizeof *order);
	for (size_t i = 0; i < count; i++)
		order[i] = &profile->inputs.items[i];
	qsort(order, count, sizeof *order, compare_inputs);
	screen_print(screen, STYLE_HEADING, "\nRecordings\n");
	screen_print(screen, STYLE_FAINT, "%12s%12s%12s  file\n", "peak", "leaked", "calls");
	for (size_t i = 0; i < shown; i++) {
		fprintf(screen->out, "%12s%12s %11s  ", format_bytes(order[i]->peak_bytes).text,
			format_bytes(order[i]->leaked_bytes).text, format_count(order[i]->allocations).text);
		screen_quote(screen, STYLE_PLAIN, order[i]->path);
		putc('\n', screen->out);
	}
	if (shown < count)
		screen_print(screen, STYLE_FAINT, "%38s%s more\n", "", format_count(count - shown).text);
	free(order);
}

void threads_write(const struct screen *screen)
{
	static const enum cost columns[] = { COST_ALLOCATIONS, COST_TEMPORARY, COST_PEAK, COST_LEAKED };
	enum choice wanted = screen->options->threads;
	struct ranking threads = profile_rank_threads(screen->profile, COST_ALLOCATIONS);
	size_t shown = threads.count;
	bool several_processes = screen->profile->inputs.count > (screen->profile->is_diff ? 2 : 1);
	if (wanted != CHOICE_YES)
		shown = wanted == CHOICE_AUTO && threads.count > 1 && !several_processes
				? MIN(shown, table_row_limit(screen))
				: 0;
	if (shown) {
		screen_print(screen, STYLE_HEADING, "\nThreads, by name\n");
		screen_print(screen, STYLE_FAINT, "%12s%12s%12s%12s  thread\n", "calls", "temporary", "peak", "leaked");
	} else if (wanted == CHOICE_YES) {
		fputs("\nThe recording has no thread names.\n", screen->out);
	}
	for (size_t i = 0; i < shown; i++) {
		const struct thread *thread = &screen->profile->threads.items[threads.items[i]];
		for (size_t column = 0; column < ARRAY_LENGTH(columns); column++)
			fprintf(screen->out, " %11s",
				screen_cost(screen, columns[column], thread->costs.of[columns[column]]).text);
		fputs("  ", screen->out);
		screen_quote(screen, STYLE_PLAIN, thread->name);
		putc('\n', screen->out);
	}
	if (shown && shown < threads.count)
		screen_print(screen, STYLE_FAINT, "%50s%zu more with --threads\n", "", threads.count - shown);
	free(threads.items);
}

void suppressions_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	if (screen->options->suppressions != CHOICE_YES)
		return;
	screen_print(screen, STYLE_HEADING, "\nSuppressions used:%s\n", profile->suppressions.count ? "" : " none");
	if (profile->suppressions.count)
		screen_print(screen, STYLE_FAINT, "%12s%12s  pattern\n", "bytes", "blocks");
	for (size_t i = 0; i < profile->suppressions.count; i++) {
		const struct suppression_use *use = &profile->suppressions.items[i];
		fprintf(screen->out, "%12s %11s  ", screen_cost(screen, COST_LEAKED, use->bytes).text,
			screen_cost(screen, COST_LEAKED_BLOCKS, use->blocks).text);
		screen_quote(screen, STYLE_PLAIN, use->pattern);
		putc('\n', screen->out);
	}
}
