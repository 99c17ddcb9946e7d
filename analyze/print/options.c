#include "analyze/print/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/clock_time.h"
#include "common/base/options.h"
#include "common/base/units.h"

static enum choice truth_of(const char *text)
{
	static const char *const words[] = { "0", "1", "false", "true", "no", "yes", "off", "on" };
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		if (strcasecmp(text, words[i]) == 0)
			return i % 2 ? CHOICE_YES : CHOICE_NO;
	return CHOICE_AUTO;
}

static bool is_truth(const char *text)
{
	return truth_of(text) != CHOICE_AUTO;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static bool store_choice(const struct option_value *value, UNUSED struct error *err)
{
	return (*(enum choice *)value->field = value->text ? truth_of(value->text) : CHOICE_YES) != CHOICE_AUTO;
}

static bool store_limit(const struct option_value *value, UNUSED struct error *err)
{
	if (value->text)
		*(size_t *)value->field = MIN(strtoull(value->text, NULL, 10), UINT32_MAX);
	return !value->text || is_number(value->text);
}

static bool store_percent(const struct option_value *value, UNUSED struct error *err)
{
	char *end;
	double percent = *(double *)value->field = strtod(value->text, &end);
	return end > value->text && !*end && percent >= 0 && percent <= 100;
}

static bool store_path(const struct option_value *value, UNUSED struct error *err)
{
	path_list *paths = value->field;
	*ARRAY_APPEND(paths) = value->text;
	return true;
}

static bool store_rule(const struct option_value *value, bool own)
{
	frame_rule_list *rules = value->field;
	*ARRAY_APPEND(rules) = (struct frame_rule){ value->text, own };
	return *value->text;
}

static bool store_wrapper(const struct option_value *value, UNUSED struct error *err)
{
	return store_rule(value, false);
}

static bool store_own(const struct option_value *value, UNUSED struct error *err)
{
	return store_rule(value, true);
}

static bool store_budget(const struct option_value *value, struct error *err)
{
	budget_list *budgets = value->field;
	return budget_parse(ARRAY_APPEND(budgets), value->text, err) || fail_within(err, "--fail-if");
}

static bool store_cost(const struct option_value *value, UNUSED struct error *err)
{
	return cost_parse(value->text, value->field);
}

static bool store_moment(const struct option_value *value, struct error *err)
{
	struct moment *moment = value->field;
	*moment = (struct moment){ .type = MOMENT_MARK, .mark = value->text };
	if (strncmp(value->text, "mark:", strlen("mark:")) == 0) {
		moment->mark += strlen("mark:");
		return true;
	}
	if (parse_duration(value->text, &moment->ms)) {
		moment->type = MOMENT_TIME;
		return true;
	}
	if (clock_time_parse(value->text, &(struct clock_time){ 0 }, err) != CLOCK_OTHER_TEXT)
		moment->type = MOMENT_CLOCK;
	return true;
}

static bool store_split(const struct option_value *value, UNUSED struct error *err)
{
	bool by_process = strcmp(value->text, "process") == 0;
	*(enum split *)value->field = by_process ? SPLIT_BY_PROCESS : SPLIT_BY_PROGRAM;
	return by_process || strcmp(value->text, "program") == 0;
}

static bool store_pid(const struct option_value *value, UNUSED struct error *err)
{
	uint64_t *pid = value->field;
	return parse_number(value->text, pid) && *pid;
}

static const char *const grouping_names[] = { [GROUP_BY_LINE] = "line",
					      [GROUP_BY_FUNCTION] = "function",
					      [GROUP_BY_FILE] = "file",
					      [GROUP_BY_MODULE] = "module",
					      NULL };

/* As in KDE heaptrack, a switch or a limit takes the next word only if that looks like a value: `-l`, `-p 0`. */
static const struct option_type as_switch = { VALUE_OPTIONAL, store_choice, "0 or 1", .is_value = is_truth };
static const struct option_type as_limit = { VALUE_OPTIONAL, store_limit, "a whole number", .is_value = is_number };
static const struct option_type as_count = { VALUE_NEEDED, store_limit, .expects = "a whole number" };
static const struct option_type as_percent = { VALUE_NEEDED, store_percent, .expects = "a percentage from 0 to 100" };
static const struct option_type as_paths = { VALUE_NEEDED, .store = store_path };
static const struct option_type as_wrapper = { VALUE_NEEDED, store_wrapper, .expects = "a function, path or library" };
static const struct option_type as_own = { VALUE_NEEDED, store_own, .expects = "a function, path or library" };
static const struct option_type as_budget = { VALUE_NEEDED, .store = store_budget };
static const struct option_type as_moment = { VALUE_NEEDED, .store = store_moment };
static const struct option_type as_split = { VALUE_NEEDED, store_split, .expects = "process or program" };
static const struct option_type as_pid = { VALUE_NEEDED, store_pid, .expects = "a process id" };
static const struct option_type as_cost = { VALUE_NEEDED, store_cost,
					    .expects = "allocations, temporary, leaked, peak, mapped or lost" };
static const struct option_type as_grouping = { VALUE_NEEDED, option_store_word, "line, function, file or module",
						.words = grouping_names };

#define OPTION_VALUES struct options

static const struct option_spec table[] = {
	{ .help = "What to count:" },
	OPTION('f', "file", " FILE", as_paths, paths, "another way to name a FILE"),
	OPTION('d', "diff", " OTHER", as_paths, baseline_paths, "subtract this recording"),
	OPTION(0, "children", "", option_flag, children, "add the recordings in each FILE's .children folder"),
	OPTION(0, "from", " WHEN", as_moment, load.from,
	       "start of a window: 1.5s, 2m, 03:00, '2027-01-05 03:00' or the name of a mark"),
	OPTION(0, "to", " WHEN", as_moment, load.to, "end of the window"),
	OPTION(0, "at", " WHEN", as_moment, at, "what was live at this moment"),
	OPTION(0, "pid", " PID", as_pid, load.pid, "only this process"),
	OPTION(0, "program", " NAME", option_text, load.program, "only the processes of this program"),
	OPTION(0, "split-by", " WHAT", as_split, load.split, "keep each process or each program apart"),
	OPTION(0, "filter-bt-function", " TEXT", option_text, load.filter_function,
	       "only stacks with a function whose name contains TEXT"),
	OPTION(0, "group-by", " WHAT", as_grouping, grouping, "line (default), function, file or module"),
	OPTION(0, "wrapper", " TEXT", as_wrapper, rules,
	       "blame the callers of this function, path or library; repeatable"),
	OPTION(0, "own", " TEXT", as_own, rules, "count this function, path or library as your own code; repeatable"),
	OPTION(0, "suppressions", " FILE", as_paths, suppression_paths,
	       "leave out the leaks that its leak:PATTERN lines match"),
	OPTION(0, "disable-embedded-suppressions", "", option_flag, load.no_embedded_suppressions,
	       "ignore the program's own suppressions"),
	OPTION(0, "disable-builtin-suppressions", "", option_flag, no_builtin_suppressions,
	       "ignore those that come with heaptrack"),
	OPTION(0, "no-index", "", option_flag, load.no_index, "read every event; slower, with the same answers"),
	{ .help = "What to show (switches take 0 or 1, and mean 1 alone):" },
	OPTION('p', "print-peaks", " [0|1]", as_switch, text.peaks, "sites by their share of the peak (on)"),
	OPTION('l', "print-leaks", " [0|1]", as_switch, text.leaks, "sites by leaked bytes (on)"),
	OPTION('a', "print-allocators", " [0|1]", as_switch, text.calls, "sites by calls (on)"),
	OPTION('T', "print-temporary", " [0|1]", as_switch, text.temporary,
	       "sites by temporary allocations (a column of the calls)"),
	OPTION(0, "threads", " [0|1]", as_switch, text.threads, "costs by thread name (on if there are several)"),
	OPTION(0, "print-suppressions", " [0|1]", as_switch, text.suppressions, "what each suppression matched"),
	OPTION(0, "details", " [0|1]", as_switch, details,
	       "each site's frees, own peak, sizes and lifetimes; reads every event (on in JSON)"),
	OPTION('n', "peak-limit", " N", as_limit, text.site_limit, "rows in each table (5)"),
	OPTION('s', "sub-peak-limit", " N", as_limit, text.stack_limit,
	       "whole stacks for each site (default: each table's top stack, shortened)"),
	OPTION('m', "merge-backtraces", " [0|1]", as_switch, text.merge,
	       "with 0, a row for each stack rather than each site"),
	OPTION('t', "shorten-templates", " [0|1]", as_switch, text.shorten_templates,
	       "with 0, names keep their template and function arguments"),
	OPTION(0, "source", " [0|1]", as_switch, text.source,
	       "the source line under the top rows, if it is at hand (on)"),
	{ .help = "Other output (OUT may be - for standard output):" },
	OPTION(0, "json", "", option_flag, json, "the report as JSON"),
	OPTION(0, "fail-if", " 'COST>LIMIT'", as_budget, budgets,
	       "exit with 3 if so: peak>200MB, kept>0, growth>10kB/s, or peak>5% with --diff"),
	OPTION('F', "print-flamegraph", " OUT", option_text, folded_path,
	       "folded stacks, for flamegraph.pl or speedscope"),
	OPTION(0, "flamegraph-cost-type", " COST", as_cost, folded_cost,
	       "allocations (default), temporary, leaked, peak, mapped or lost"),
	OPTION('H', "print-histogram", " OUT", option_text, histogram_path, "the number of allocations of each size"),
	OPTION(0, "html", " OUT", option_text, html_path, "one self-contained web page"),
	OPTION(0, "with-source", "", option_flag, with_source, "put the source around each site into the page"),
	OPTION(0, "graph", " FILE", option_text, graph_path,
	       "show on the page what holds each site's blocks, from this heap graph"),
	OPTION(0, "pprof", " OUT", option_text, pprof_path, "a heap profile for go tool pprof, Pyroscope or Parca"),
	OPTION(0, "max-samples", " N", pprof_sample_limit, pprof_limits.samples,
	       "for --pprof: merge the smallest stacks until there are at most N"),
	OPTION(0, "max-size", " SIZE", pprof_size_limit, pprof_limits.bytes,
	       "likewise, until the profile is at most SIZE before compression"),
	OPTION('M', "print-massif", " OUT", option_text, massif_path,
	       "the heap over time, for ms_print or massif-visualizer"),
	OPTION(0, "massif-threshold", " PERCENT", as_percent, massif.threshold_percent,
	       "merge the entries below this part of the heap (1)"),
	OPTION(0, "massif-detailed-freq", " N", as_count, massif.detailed_every,
	       "a tree in every Nth snapshot (2); with 0, in none"),
	OPTION(0, "watch", "", option_flag, watch, "follow a recording in progress, like top"),
	OPTION('h', "help", "", option_flag, help, "this text"),
	OPTION('v', "version", "", option_flag, version, "the version"),
	{ 0 },
};

void print_options_help(FILE *out)
{
	fputs("Usage: heaptrack-print [OPTION]... FILE...\n"
	      "Reports on recordings of heaptrack or KDE heaptrack. FILE may be a folder, or - for standard input.\n"
	      "\n"
	      "  heaptrack-print app.zst                          what grows, peaks, leaks and churns\n"
	      "  heaptrack-print app.zst --from 1m --to 5m        what a stretch of the run left behind\n"
	      "  heaptrack-print new.zst --diff old.zst           what changed\n"
	      "  heaptrack-print app.zst --children               a whole process tree\n"
	      "  heaptrack-print folder --at 03:00                what a service had live then\n"
	      "  heaptrack-print app.zst --fail-if 'peak>200MB'   a budget for a pipeline\n"
	      "  heaptrack-print app.zst --html report.html       a page with a timeline and flame graphs\n"
	      "  heaptrack-print --watch app.zst                  a live view while it is recorded\n",
	      out);
	options_print(out, table);
	fputs("\nExit status: 0, 1 for unreadable input or failed output, 2 for wrong usage, 3 for an exceeded budget.\n",
	      out);
}

static bool check_together(const struct options *options, struct error *err)
{
	const struct load_options *load = &options->load;
	if (load->from.type == MOMENT_TIME && load->to.type == MOMENT_TIME && load->to.ms <= load->from.ms)
		return fail(err, "--to must be later than --from");
	if (load->details && options->baseline_paths.count)
		return fail(err, "--details describes one run, and cannot be used with --diff");
	if ((options->pprof_limits.samples || options->pprof_limits.bytes) && !options->pprof_path)
		return fail(err, "--max-samples and --max-size limit a pprof profile; add --pprof OUT");
	if (options->at.type && (load->from.type || load->to.type))
		return fail(err, "--at is one moment, and cannot be used with --from or --to");
	if (options->massif_path && options->baseline_paths.count)
		return fail(err, "-M writes one recording or run, without --diff");
	if ((options->with_source || options->graph_path) && !options->html_path)
		return fail(err, "--with-source and --graph add to the page, so they need --html");
	if (options->graph_path &&
	    (options->baseline_paths.count || load->from.type || load->to.type || options->at.type))
		return fail(err, "--graph describes the end of one run, and cannot be used with --diff or a window");
	if (options->watch && (options->paths.count != 1 || options->baseline_paths.count))
		return fail(err, "--watch follows one recording or folder, without --diff");
	if (options->watch && (load->from.type || load->to.type || options->at.type || options->budgets.count))
		return fail(err, "--watch cannot be used with --from, --to, --at or --fail-if");
	for (size_t i = 0; i < options->budgets.count; i++)
		if (options->budgets.items[i].is_relative && !options->baseline_paths.count)
			return fail(err, "--fail-if '%s': a percentage needs --diff, to say of what",
				    options->budgets.items[i].rule);
	return true;
}

bool print_options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	*options = (struct options){ .text = { .site_limit = LIMIT_AUTO, .stack_limit = LIMIT_AUTO } };
	options->massif = (struct massif_options){ .threshold_percent = 1, .detailed_every = 2 };
	struct option_parser parser = { table, options, .next = argv + MIN(argc, 1) };
	do {
		if (!option_next(&parser, err))
			return false;
		if (parser.operand)
			*ARRAY_APPEND(&options->paths) = parser.operand;
	} while (parser.option || parser.operand);
	bool details_by_default = options->json && !options->baseline_paths.count && !options->at.type;
	options->load.details = options->details == CHOICE_AUTO ? details_by_default : options->details == CHOICE_YES;
	options->load.rules = &options->rules;
	options->text.details = options->load.details;
	options->text.filter_function = options->load.filter_function;
	options->load.sizes = options->json || options->histogram_path || options->load.details;
	options->load.lifetimes = options->json || options->html_path || options->load.details;
	options->load.thread_rows = options->pprof_path && !options->baseline_paths.count;
	options->load.fine_history = options->massif_path;
	options->load.slices = options->html_path;
	options->load.slice_threads = &options->page_threads;
	if (!check_together(options, err))
		return false;
	options->load.is_moment = options->at.type != MOMENT_NONE;
	options->load.to = options->load.is_moment ? options->at : options->load.to;
	return true;
}

void options_deinit(struct options *options)
{
	free(options->paths.items);
	free(options->baseline_paths.items);
	free(options->suppression_paths.items);
	free(options->budgets.items);
	free(options->rules.items);
	thread_choice_deinit(&options->page_threads);
}
