/* The command line of heaptrack-print. */
#pragma once

#include "analyze/export/massif.h"
#include "analyze/load/loader.h"
#include "analyze/pprof/limits.h"
#include "analyze/report/budget.h"
#include "analyze/report/text.h"

typedef ARRAY(const char *) path_list;
typedef ARRAY(struct budget) budget_list;

/* Strings are borrowed from the arguments. */
struct options {
	path_list paths, baseline_paths, suppression_paths;
	budget_list budgets;
	bool children, no_builtin_suppressions;
	frame_rule_list rules;
	enum choice details;
	enum grouping grouping;
	struct moment at;
	struct load_options load;
	struct thread_choice page_threads; /* `load` points to it. */
	struct text_options text;

	bool json, help, version;
	const char *folded_path, *histogram_path;
	enum cost folded_cost;
	const char *html_path, *pprof_path, *massif_path;
	struct pprof_limits pprof_limits;
	bool with_source;
	const char *graph_path;
	struct massif_options massif;
	bool watch;
};

/* The options are to be released whether or not this succeeds. */
bool print_options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_deinit(struct options *options);

void print_options_help(FILE *out);
