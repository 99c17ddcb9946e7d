/* The table of a report's processes, or of its programs. */
#include <inttypes.h>
#include <string.h>

#include "analyze/profile/programs.h"
#include "analyze/report/sections.h"
#include "analyze/report/tables.h"
#include "common/base/cleanup.h"

struct line {
	int64_t key;
	size_t order;
	const struct input *input; /* One of these two is NULL. */
	const struct program *program;
};

static int compare_lines(const void *left_item, const void *right_item)
{
	const struct line *left = left_item, *right = right_item;
	return COMPARE(right->key, left->key) ?: COMPARE(left->order, right->order);
}

/* Of several runs, a recording is best known by its file, and its share of their peak is its own peak. */
static bool lists_files(const struct profile *profile)
{
	return profile->runs.count == profile->inputs.count && profile->split != SPLIT_BY_PROGRAM;
}

static void write_heading(const struct screen *screen)
{
	bool by_program = screen->profile->split == SPLIT_BY_PROGRAM, by_file = lists_files(screen->profile);
	const char *leaked = screen->profile->runs.items[0].is_moment ? "live" : "leaked";
	screen_print(screen, STYLE_HEADING, "\n%s\n", by_program ? "Programs" : by_file ? "Recordings" : "Processes");
	if (by_file)
		screen_print(screen, STYLE_FAINT, "%12s%12s%12s  file\n", "peak", leaked, "calls");
	else if (by_program)
		screen_print(screen, STYLE_FAINT, "%12s%12s%12s%12s  program\n", "at peak", leaked, "calls",
			     "processes");
	else
		screen_print(screen, STYLE_FAINT, "%12s%12s%12s%12s%9s  command\n", "own peak", "at peak", leaked,
			     "calls", "pid");
}

/* The arguments tell more than the program's folder. */
static char *shorten_command(const char *command)
{
	enum { COMMAND_BYTES = 40 };
	const char *slash = strlen(command) > COMMAND_BYTES ? memrchr(command, '/', strcspn(command, " ")) : NULL;
	return must_strndup(slash ? slash + 1 : command, COMMAND_BYTES);
}

static void write_line(const struct screen *screen, const struct line *line)
{
	const struct input *input = line->input;
	const int64_t *costs = input ? input->totals.of : line->program->costs.of;
	bool by_file = input && lists_files(screen->profile);
	if (input)
		fprintf(screen->out, "%12s", format_bytes(input->peak_bytes).text);
	if (!by_file)
		fprintf(screen->out, "%12s", format_bytes(costs[COST_PEAK]).text);
	fprintf(screen->out, "%12s %11s", format_bytes(costs[COST_LEAKED]).text,
		format_count(costs[COST_ALLOCATIONS]).text);
	if (!input)
		fprintf(screen->out, " %11s", format_count((int64_t)line->program->process_count).text);
	else if (!by_file)
		fprintf(screen->out, " %8" PRIu64, input->pid);
	fputs("  ", screen->out);
	AUTO_FREE char *command = input ? shorten_command(input->command) : NULL;
	screen_quote(screen, STYLE_PLAIN, by_file ? input->path : input ? command : line->program->name);
	putc('\n', screen->out);
}

void processes_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	if (profile->inputs.count < 2 || profile->is_diff || !table_row_limit(screen))
		return;
	bool is_moment = profile->runs.items[0].is_moment, by_program = profile->split == SPLIT_BY_PROGRAM;
	struct programs programs = profile_programs(profile);
	AUTO_FREE struct line *lines = must_calloc(profile->inputs.count, sizeof *lines);
	size_t count = 0;
	for (size_t i = 0; by_program && i < programs.count; i++)
		lines[count++] = (struct line){ programs.items[i].costs.of[is_moment ? COST_LEAKED : COST_PEAK], i,
						.program = &programs.items[i] };
	for (size_t i = 0; !by_program && i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (!input->outside_window)
			lines[count++] =
				(struct line){ is_moment ? input->leaked_bytes : input->peak_bytes, i, .input = input };
	}
	qsort(lines, count, sizeof *lines, compare_lines);
	size_t shown = MIN(count, table_row_limit(screen));
	write_heading(screen);
	for (size_t i = 0; i < shown; i++)
		write_line(screen, &lines[i]);
	if (shown < count)
		screen_print(screen, STYLE_FAINT, "%38s%s more\n", "", format_count((int64_t)(count - shown)).text);
	free(programs.items);
}
