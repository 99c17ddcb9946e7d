#include "analyze/report/tables.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/report/source_lines.h"
#include "analyze/report/stacks.h"
#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/files.h"

enum {
	QUOTED_ROWS = 3,
	DEFAULT_ROWS = 5,
	COLUMN_LIMIT = 4,
	COLUMN_WIDTH = 12,
	SHARE_WIDTH = 7,
	TIME_WIDTH = 8,
	SAMPLE_BYTES = 16,
	STACK_INDENT = 16
};

/* A column is a cost, or one of these. */
enum { VALUE_SHARE = COST_COUNT, VALUE_RATE, VALUE_GROWN, VALUE_FROM, VALUE_TO, VALUE_HELD, VALUE_LOST_DIRECTLY };

struct column {
	const char *heading;
	int value;
};

/* The first column is the one that it is sorted by. */
static const struct layout {
	const char *title, *top_stack;
	struct column columns[COLUMN_LIMIT];
} layouts[TABLE_COUNT] = {
	[TABLE_GROWTH] = { "Growth: live bytes that keep rising",
			   "growth",
			   { { "per second", VALUE_RATE },
			     { "grown", VALUE_GROWN },
			     { "from", VALUE_FROM },
			     { "to", VALUE_TO } } },
	[TABLE_LOST] = { "Lost: nothing points to these blocks any more",
			 "lost",
			 { { "lost", COST_LOST },
			   { "directly", VALUE_LOST_DIRECTLY },
			   { "indirectly", COST_LOST_INDIRECTLY },
			   { "blocks", COST_LOST_BLOCKS } } },
	[TABLE_PEAK] = { "Peak: what was live when the heap was largest",
			 "peak",
			 { { "bytes", COST_PEAK }, { "share", VALUE_SHARE }, { "blocks", COST_PEAK_BLOCKS } } },
	[TABLE_LEAKED] = { "Leaked: not freed by the end",
			   "leaked",
			   { { "bytes", COST_LEAKED },
			     { "share", VALUE_SHARE },
			     { "blocks", COST_LEAKED_BLOCKS },
			     { "held", VALUE_HELD } } },
	[TABLE_CALLS] = { "Calls to allocate",
			  "calls",
			  { { "calls", COST_ALLOCATIONS },
			    { "share", VALUE_SHARE },
			    { "temporary", COST_TEMPORARY } } },
	[TABLE_TEMPORARY] = { "Temporary: freed before their thread allocated again",
			      "temporary",
			      { { "temporary", COST_TEMPORARY },
				{ "share", VALUE_SHARE },
				{ "calls", COST_ALLOCATIONS } } },
	[TABLE_MAPPED] = { "Mapped by the program itself, outside the heap",
			   "mapped",
			   { { "at peak", COST_MAPPED_PEAK },
			     { "share", VALUE_SHARE },
			     { "at the end", COST_MAPPED } } },
};

static enum cost cost_of(enum table table)
{
	return layouts[table].columns[0].value;
}

static bool lists_stacks(const struct screen *screen, enum table table)
{
	return screen->options->merge == CHOICE_NO && table != TABLE_GROWTH;
}

static bool is_wanted(const struct screen *screen, enum table table)
{
	const struct text_options *options = screen->options;
	switch (table) {
	case TABLE_PEAK:
		return options->peaks != CHOICE_NO;
	case TABLE_CALLS:
		return options->calls != CHOICE_NO;
	case TABLE_TEMPORARY:
		return options->temporary == CHOICE_YES ||
		       (options->temporary == CHOICE_AUTO && options->calls == CHOICE_NO);
	case TABLE_MAPPED:
		return options->peaks != CHOICE_NO || options->leaks == CHOICE_YES;
	default:
		return options->leaks != CHOICE_NO;
	}
}

static int64_t site_value(const struct site *site, enum table table)
{
	return table == TABLE_GROWTH ? site->growth.bytes_per_second : site->costs.of[cost_of(table)];
}

bool table_is_shown(const struct screen *screen, enum table table)
{
	for (size_t i = 0; is_wanted(screen, table) && i < screen->profile->sites.count; i++)
		if (site_value(&screen->profile->sites.items[i], table))
			return table_row_limit(screen) > 0;
	return false;
}

size_t table_row_limit(const struct screen *screen)
{
	return screen->options->site_limit == LIMIT_AUTO ? DEFAULT_ROWS : screen->options->site_limit;
}

/* Those beyond the table's rows are in no order. */
static struct ranking rank_sites(const struct screen *screen, enum table table)
{
	return table == TABLE_GROWTH ? profile_rank_growth(screen->profile)
				     : profile_rank_sites(screen->profile, cost_of(table), table_row_limit(screen));
}

struct ranking table_sites(const struct screen *screen, enum table table)
{
	struct ranking sites = rank_sites(screen, table);
	sites.count = MIN(sites.count, table_row_limit(screen));
	return sites;
}

static bool has_column(const struct screen *screen, const struct column *column)
{
	if (column->value == VALUE_HELD)
		return profile_is_scanned(screen->profile);
	return column->heading && (column->value != VALUE_SHARE || !screen->profile->is_diff);
}

static int width_of(const struct screen *screen, const struct column *column)
{
	if (column->value == VALUE_FROM || column->value == VALUE_TO)
		return screen_shows_clock(screen) ? (int)strlen(screen_moment(screen, 0).text) + 2 : TIME_WIDTH;
	return column->value == VALUE_SHARE ? SHARE_WIDTH : COLUMN_WIDTH;
}

static struct figure format_cell(const struct screen *screen, enum table table, int value, const struct site *site)
{
	const int64_t *costs = site->costs.of;
	switch (value) {
	case VALUE_SHARE:
		return format_share(costs[cost_of(table)], screen->profile->totals.of[cost_of(table)]);
	case VALUE_RATE:
		return format_bytes(site->growth.bytes_per_second);
	case VALUE_GROWN:
		return format_bytes(site->growth.bytes);
	case VALUE_FROM:
		return screen_moment(screen, site->growth.from_ms);
	case VALUE_TO:
		return screen_moment(screen, site->growth.to_ms);
	case VALUE_HELD:
		return screen_cost(screen, COST_LEAKED, costs[COST_LEAKED] - costs[COST_LOST]);
	case VALUE_LOST_DIRECTLY:
		return screen_cost(screen, COST_LOST, costs[COST_LOST] - costs[COST_LOST_INDIRECTLY]);
	default:
		return screen_cost(screen, value, costs[value]);
	}
}

/* Writes the headings if there is no site. Returns the column that the name starts in. */
static size_t write_cells(const struct screen *screen, enum table table, const struct site *site, enum style style)
{
	size_t used = 0;
	for (const struct column *column = layouts[table].columns; column < layouts[table].columns + COLUMN_LIMIT;
	     column++) {
		if (!has_column(screen, column))
			continue;
		struct figure cell = site ? format_cell(screen, table, column->value, site) : (struct figure){ "" };
		screen_print(screen, style, " %*s", width_of(screen, column) - 1, site ? cell.text : column->heading);
		used += width_of(screen, column);
	}
	fputs("  ", screen->out);
	return used + 2;
}

static void write_lost_sample(const struct screen *screen, const char *hex, size_t column)
{
	char text[SAMPLE_BYTES + 1] = "";
	screen_print(screen, STYLE_FAINT, "%*sone starts with", (int)column + 2, "");
	for (size_t i = 0; i < MIN(strlen(hex) / 2, SAMPLE_BYTES); i++) {
		uint64_t byte = 0;
		struct cursor digits = cursor_over(hex + 2 * i, 2);
		cursor_hex(&digits, &byte);
		screen_print(screen, STYLE_FAINT, "%s%02" PRIx64, i % 4 ? "" : " ", byte);
		text[i] = byte >= ' ' && byte <= '~' ? byte : '.';
	}
	screen_print(screen, STYLE_FAINT, " |%s|\n", text);
}

ALWAYS_INLINE const struct packed_array *row_values(const struct profile *profile, enum table table)
{
	return table == TABLE_GROWTH ? &profile->row_grown_bytes : &profile->row_costs[cost_of(table)];
}

ALWAYS_INLINE int64_t row_value(const struct profile *profile, const struct row *row, enum table table)
{
	return packed_array_get(row_values(profile, table), row - profile->rows.items);
}

static struct figure format_row(const struct screen *screen, enum table table, const struct row *row)
{
	return screen_cost(screen, table == TABLE_GROWTH ? COST_LEAKED : cost_of(table),
			   row_value(screen->profile, row, table));
}

static struct ranking rank_rows(const struct profile *profile, enum table table)
{
	return table == TABLE_GROWTH ? profile_rank_growing_rows(profile) : profile_rank_rows(profile, cost_of(table));
}

static void write_stacks_of_site(const struct screen *screen, enum table table, uint32_t site, struct ranking rows)
{
	for (size_t i = 0, shown = 0; i < rows.count && shown < screen->options->stack_limit; i++) {
		const struct row *row = &screen->profile->rows.items[rows.items[i]];
		if (row->site != site)
			continue;
		screen_print(screen, STYLE_FAINT, "%*s%s from:\n", STACK_INDENT - 2, "",
			     format_row(screen, table, row).text);
		stack_write(screen, row, STACK_WHOLE, STACK_INDENT);
		shown++;
	}
}

/* The first of them, if several are as large. */
static const struct row *find_largest_row(const struct profile *profile, enum table table, uint32_t site)
{
	const struct packed_array *values = row_values(profile, table);
	const struct row *rows = profile->rows.items;
	size_t i = 0;
	while (i < profile->rows.count && rows[i].site != site)
		i++;
	if (i == profile->rows.count)
		return NULL;
	const struct row *largest = &rows[i];
	uint64_t magnitude = imaxabs(packed_array_get(values, i));
	while ((i = packed_array_find_beyond(values, i + 1, magnitude)) < profile->rows.count) {
		if (rows[i].site == site) {
			largest = &rows[i];
			magnitude = imaxabs(packed_array_get(values, i));
		}
	}
	return largest;
}

/* An offset in a stripped library says little, so it is followed by the named function that leads to most of it. */
static char *describe_named_caller(const struct profile *profile, enum table table, uint32_t site)
{
	const struct row *largest = find_largest_row(profile, table, site);
	if (largest && row_is_exception_pool(profile, largest))
		return must_strdup(", its start-up pool for exceptions");
	const struct frame *caller = largest ? stack_named_caller(profile, largest) : NULL;
	int64_t under = 0, total = 0;
	for (size_t i = 0; caller && i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		int64_t value = row->site == site ? imaxabs(row_value(profile, row, table)) : 0;
		const struct frame *other = value ? stack_named_caller(profile, row) : NULL;
		total += value;
		under += other && other->function == caller->function ? value : 0;
	}
	if (!caller || under <= total / 2)
		return NULL;
	AUTO_FREE char *name = shorten_function(caller->function);
	return must_format(", %sunder %s", under == total ? "" : "mostly ", name);
}

static const char *entry_name(const struct frame *frame)
{
	return frame->unnamed && *frame->module ? path_base_name(frame->module) : frame->function;
}

/* The library function through which an own line allocates, if its largest stack has one. */
static char *describe_entry(const struct profile *profile, enum table table, uint32_t site)
{
	/* A line that reaches more stacks than this calls into a whole framework, and walking them all would be slow.
	 */
	enum { STACKS_WALKED = 4096 };
	const struct frame *entry = NULL;
	int64_t largest = 0;
	bool several = false;
	for (size_t i = 0, walked = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		int64_t value = row->site == site ? imaxabs(row_value(profile, row, table)) : 0;
		if (!value || (++walked > STACKS_WALKED && value <= largest))
			continue;
		const struct frame *other = stack_entry_frame(profile, row);
		several |= largest && (!entry || !other || strcmp(entry_name(entry), entry_name(other)) != 0);
		if (value > largest) {
			largest = value;
			entry = other;
		}
	}
	if (!entry)
		return NULL;
	AUTO_FREE char *name = name_without_scopes(entry_name(entry));
	return must_format(", %svia %s", several ? "partly " : "", name);
}

static void write_site_name(const struct screen *screen, enum table table, uint32_t index, size_t column)
{
	const struct profile *profile = screen->profile;
	const struct site *site = &profile->sites.items[index];
	AUTO_FREE char *remark = NULL;
	if (site->merged)
		remark = describe_entry(profile, table, index);
	else if (!site->own && profile->frames.items[site->frame].unnamed)
		remark = describe_named_caller(profile, table, index);
	column += screen_site(screen, index, column);
	/* The remark is the first thing to go on a narrow terminal. */
	if (remark && (!site->merged || !screen->options->width || column + strlen(remark) <= screen->options->width))
		screen_quote(screen, site->merged ? STYLE_FAINT : STYLE_PLAIN, remark);
}

/* Each line is quoted once in a report, and only a few are, so that the report stays short. */
static void write_source_line(const struct screen *screen, uint32_t site, size_t column)
{
	struct quoted_lines *quoted = screen->quoted;
	const struct frame *own = profile_own_frame(screen->profile, site);
	if (!own || !quoted || quoted->count == ARRAY_LENGTH(quoted->frames))
		return;
	for (size_t i = 0; i < quoted->count; i++)
		if (quoted->frames[i] == own)
			return;
	AUTO_FREE char *line = source_line_of(screen->profile, own);
	if (!line)
		return;
	quoted->frames[quoted->count++] = own;
	screen_source_line(screen, line, column);
}

static void write_rest(const struct screen *screen, enum table table, struct ranking ranking, size_t first)
{
	const struct profile *profile = screen->profile;
	struct site rest = { 0 };
	bool stacks = lists_stacks(screen, table);
	for (size_t i = first; i < ranking.count; i++) {
		if (stacks) {
			struct costs costs = row_costs(profile, &profile->rows.items[ranking.items[i]]);
			costs_add(&rest.costs, &costs, 1);
			continue;
		}
		const struct site *site = &profile->sites.items[ranking.items[i]];
		costs_add(&rest.costs, &site->costs, 1);
		growth_add(&rest.growth, &site->growth);
	}
	write_cells(screen, table, &rest, STYLE_FAINT);
	size_t count = ranking.count - first;
	screen_print(screen, STYLE_FAINT, "%s more %s%s\n", format_count(count).text, stacks ? "stack" : "site",
		     count == 1 ? "" : "s");
}

static void write_stack_rows(const struct screen *screen, enum table table)
{
	struct ranking rows = rank_rows(screen->profile, table);
	size_t count = MIN(rows.count, table_row_limit(screen));
	for (size_t i = 0; i < count; i++) {
		const struct row *row = &screen->profile->rows.items[rows.items[i]];
		struct site alone = { .costs = row_costs(screen->profile, row) };
		screen_site(screen, row->site, write_cells(screen, table, &alone, STYLE_PLAIN));
		putc('\n', screen->out);
		stack_write(screen, row, STACK_WHOLE, STACK_INDENT);
	}
	if (count < rows.count)
		write_rest(screen, table, rows, count);
	free(rows.items);
}

static void write_mapped_part(const struct screen *screen, const struct growth *growth)
{
	if (growth->mapped_bytes_per_second)
		screen_print(screen, STYLE_FAINT, "%s",
			     growth->mapped_bytes_per_second == growth->bytes_per_second ? ", mapped"
											 : ", partly mapped");
}

static void write_site_rows(const struct screen *screen, enum table table)
{
	const struct profile *profile = screen->profile;
	struct ranking sites = rank_sites(screen, table), rows = { 0 };
	if (screen->options->stack_limit != LIMIT_AUTO)
		rows = rank_rows(profile, table);
	AUTO_FREE const char **samples = profile_lost_samples_by_site(profile);
	size_t count = MIN(sites.count, table_row_limit(screen));
	for (size_t i = 0; i < count; i++) {
		uint32_t site = sites.items[i];
		size_t column = write_cells(screen, table, &profile->sites.items[site], STYLE_PLAIN);
		write_site_name(screen, table, site, column);
		if (table == TABLE_GROWTH)
			write_mapped_part(screen, &profile->sites.items[site].growth);
		putc('\n', screen->out);
		if (i < QUOTED_ROWS)
			write_source_line(screen, site, column);
		if (table == TABLE_LOST && samples[site])
			write_lost_sample(screen, samples[site], COLUMN_WIDTH);
		write_stacks_of_site(screen, table, site, rows);
	}
	if (count < sites.count)
		write_rest(screen, table, sites, count);
	free(sites.items);
	free(rows.items);
}

/* Several processes' resident sizes are not known for the moment at which their mappings were largest. */
static bool is_mostly_reserved(const struct profile *profile)
{
	const struct input *run = profile_only_run(profile);
	return run && run->process_count == 1 && profile->peak_resident_bytes &&
	       profile->totals.of[COST_MAPPED_PEAK] / 2 > profile->peak_resident_bytes;
}

void table_write(const struct screen *screen, enum table table)
{
	const struct profile *profile = screen->profile;
	const struct input *run = profile_only_run(profile);
	const char *title = layouts[table].title;
	if (table == TABLE_LEAKED && profile->runs.items[0].starts_late)
		title = "Leaked: the net change in live bytes";
	else if (table == TABLE_LEAKED && profile->runs.items[0].is_moment)
		title = "Leaked: what was live at that moment";
	else if (table == TABLE_MAPPED && is_mostly_reserved(profile))
		title = "Mapped by the program itself: address space, of which most was not resident";
	screen_print(screen, STYLE_HEADING, "\n%s", title);
	if (table == TABLE_PEAK && run)
		screen_print(screen, STYLE_HEADING, ", at %s", screen_moment(screen, run->peak_ms).text);
	putc('\n', screen->out);
	write_cells(screen, table, NULL, STYLE_FAINT);
	screen_print(screen, STYLE_FAINT, "site\n");
	(lists_stacks(screen, table) ? write_stack_rows : write_site_rows)(screen, table);
}

/* For each table, the largest stack of its largest site. */
static void find_top_stacks(const struct screen *screen, const struct row *tops[TABLE_COUNT])
{
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		bool wanted = table_is_shown(screen, table) && !lists_stacks(screen, table);
		struct ranking sites = wanted ? table_sites(screen, table) : (struct ranking){ 0 };
		tops[table] = sites.count ? find_largest_row(screen->profile, table, sites.items[0]) : NULL;
		free(sites.items);
	}
}

void tables_write_top_stacks(const struct screen *screen)
{
	const struct row *tops[TABLE_COUNT] = { 0 };
	if (screen->options->stack_limit == LIMIT_AUTO)
		find_top_stacks(screen, tops);
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		const struct row *row = tops[table];
		if (!row)
			continue;
		screen_print(screen, STYLE_HEADING, "\nTop stack for");
		for (enum table other = table; other < TABLE_COUNT; other++) {
			if (tops[other] != row)
				continue;
			screen_print(screen, STYLE_HEADING, "%s %s (%s)", other == table ? "" : ",",
				     layouts[other].top_stack, format_row(screen, other, row).text);
			tops[other] = NULL;
		}
		putc('\n', screen->out);
		stack_write(screen, row, STACK_BRIEF, 4);
	}
}
