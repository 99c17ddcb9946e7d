#include <stdlib.h>

#include "analyze/report/sections.h"
#include "analyze/report/tables.h"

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
