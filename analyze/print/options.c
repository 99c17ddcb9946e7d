#include "analyze/print/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/units.h"

/* KDE's switches and limits may stand alone, or take the next word if it looks like a value: `-l`, `-p 0`. */
enum arity { NO_VALUE, NEEDS_VALUE, MAY_TAKE_TRUTH, MAY_TAKE_NUMBER };

struct option_type {
	enum arity arity;
	bool (*store)(void *field, const char *value, struct error *err);
};

static enum choice truth_of(const char *text)
{
	static const char *const words[] = { "0", "1", "false", "true", "no", "yes", "off", "on" };
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		if (strcasecmp(text, words[i]) == 0)
			return i % 2 ? CHOICE_YES : CHOICE_NO;
	return CHOICE_AUTO;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static bool store_flag(void *field, UNUSED const char *value, UNUSED struct error *err)
{
	*(bool *)field = true;
	return true;
}

static bool store_choice(void *field, const char *value, struct error *err)
{
	*(enum choice *)field = value ? truth_of(value) : CHOICE_YES;
	return *(enum choice *)field != CHOICE_AUTO || fail(err, "\"%s\" is neither 0 nor 1", value);
}

static bool store_limit(void *field, const char *value, struct error *err)
{
	if (!value)
		return true;
	if (!is_number(value))
		return fail(err, "\"%s\" is not a whole number", value);
	*(size_t *)field = MIN(strtoull(value, NULL, 10), UINT32_MAX);
	return true;
}

static bool store_percent(void *field, const char *value, struct error *err)
{
	char *end;
	double percent = *(double *)field = strtod(value, &end);
	return (end > value && !*end && percent >= 0 && percent <= 100) ||
	       fail(err, "\"%s\" is not a percentage from 0 to 100", value);
}

static bool store_text(void *field, const char *value, UNUSED struct error *err)
{
	*(const char **)field = value;
	return true;
}

static bool store_path(void *field, const char *value, UNUSED struct error *err)
{
	path_list *paths = field;
	*ARRAY_APPEND(paths) = value;
	return true;
}

static bool store_budget(void *field, const char *value, struct error *err)
{
	budget_list *budgets = field;
	return budget_parse(ARRAY_APPEND(budgets), value, err);
}

static bool store_cost(void *field, const char *value, struct error *err)
{
	return cost_parse(value, field) ||
	       fail(err, "\"%s\" is not one of allocations, temporary, leaked, peak, mapped and lost", value);
}

static bool store_moment(void *field, const char *value, UNUSED struct error *err)
{
	struct moment *moment = field;
	*moment = (struct moment){ .type = MOMENT_MARK, .mark = value };
	if (strncmp(value, "mark:", strlen("mark:")) == 0)
		moment->mark += strlen("mark:");
	else if (parse_duration(value, &moment->ms))
		moment->type = MOMENT_TIME;
	return true;
}

static bool store_grouping(void *field, const char *value, struct error *err)
{
	static const char *const names[] = { [GROUP_BY_LINE] = "line",
					     [GROUP_BY_FUNCTION] = "function",
					     [GROUP_BY_FILE] = "file",
					     [GROUP_BY_MODULE] = "module" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (strcmp(value, names[i]) == 0) {
			*(enum grouping *)field = i;
			return true;
		}
	}
	return fail(err, "\"%s\" is not one of line, function, file and module", value);
}

static const struct option_type as_flag = { NO_VALUE, store_flag }, as_choice = { MAY_TAKE_TRUTH, store_choice },
				as_limit = { MAY_TAKE_NUMBER, store_limit }, as_text = { NEEDS_VALUE, store_text },
				as_paths = { NEEDS_VALUE, store_path }, as_budget = { NEEDS_VALUE, store_budget },
				as_cost = { NEEDS_VALUE, store_cost }, as_moment = { NEEDS_VALUE, store_moment },
				as_grouping = { NEEDS_VALUE, store_grouping }, as_count = { NEEDS_VALUE, store_limit },
				as_percent = { NEEDS_VALUE, store_percent };

#define FIELD(name) offsetof(struct options, name)

static const struct option_spec {
	const char *name;
	char letter;
	const struct option_type *type;
	size_t field;
} option_specs[] = {
	{ "file", 'f', &as_paths, FIELD(paths) },
	{ "diff", 'd', &as_paths, FIELD(baseline_paths) },
	{ "from", 0, &as_moment, FIELD(load.from) },
	{ "to", 0, &as_moment, FIELD(load.to) },
	{ "filter-bt-function", 0, &as_text, FIELD(load.filter_function) },
	{ "group-by", 0, &as_grouping, FIELD(grouping) },
	{ "no-index", 0, &as_flag, FIELD(load.no_index) },
	{ "details", 0, &as_choice, FIELD(details) },
	{ "threads", 0, &as_choice, FIELD(text.threads) },
	{ "print-peaks", 'p', &as_choice, FIELD(text.peaks) },
	{ "print-leaks", 'l', &as_choice, FIELD(text.leaks) },
	{ "print-allocators", 'a', &as_choice, FIELD(text.calls) },
	{ "print-temporary", 'T', &as_choice, FIELD(text.temporary) },
	{ "merge-backtraces", 'm', &as_choice, FIELD(text.merge) },
	{ "shorten-templates", 't', &as_choice, FIELD(text.shorten_templates) },
	{ "peak-limit", 'n', &as_limit, FIELD(text.site_limit) },
	{ "sub-peak-limit", 's', &as_limit, FIELD(text.stack_limit) },
	{ "suppressions", 0, &as_paths, FIELD(suppression_paths) },
	{ "disable-embedded-suppressions", 0, &as_flag, FIELD(load.no_embedded_suppressions) },
	{ "disable-builtin-suppressions", 0, &as_flag, FIELD(no_builtin_suppressions) },
	{ "print-suppressions", 0, &as_choice, FIELD(text.suppressions) },
	{ "fail-if", 0, &as_budget, FIELD(budgets) },
	{ "json", 0, &as_flag, FIELD(json) },
	{ "print-flamegraph", 'F', &as_text, FIELD(folded_path) },
	{ "flamegraph-cost-type", 0, &as_cost, FIELD(folded_cost) },
	{ "print-histogram", 'H', &as_text, FIELD(histogram_path) },
	{ "html", 0, &as_text, FIELD(html_path) },
	{ "pprof", 0, &as_text, FIELD(pprof_path) },
	{ "print-massif", 'M', &as_text, FIELD(massif_path) },
	{ "massif-threshold", 0, &as_percent, FIELD(massif.threshold_percent) },
	{ "massif-detailed-freq", 0, &as_count, FIELD(massif.detailed_every) },
	{ "watch", 0, &as_flag, FIELD(watch) },
	{ "help", 'h', &as_flag, FIELD(help) },
	{ "version", 'v', &as_flag, FIELD(version) },
};

/* A name may be shortened while it stays unambiguous. */
static bool find_long(const char *name, size_t length, const struct option_spec **found, struct error *err)
{
	size_t matches = 0;
	for (const struct option_spec *spec = option_specs; spec < option_specs + ARRAY_LENGTH(option_specs); spec++) {
		if (strncmp(spec->name, name, length) != 0)
			continue;
		*found = spec;
		if (!spec->name[length])
			return true;
		matches++;
	}
	return matches == 1 || fail(err, "%s option --%.*s", matches ? "ambiguous" : "unknown", (int)length, name);
}

/* Also gives the value that is part of the word, if any. */
static bool find_option(const char *word, const struct option_spec **found, const char **value, struct error *err)
{
	if (word[1] == '-') {
		size_t length = strcspn(word + 2, "=");
		*value = word[2 + length] ? word + 3 + length : NULL;
		return find_long(word + 2, length, found, err);
	}
	*value = word[2] ? word + 2 + (word[2] == '=') : NULL;
	for (*found = option_specs; *found < option_specs + ARRAY_LENGTH(option_specs); ++*found)
		if ((*found)->letter == word[1])
			return true;
	return fail(err, "unknown option %s", word);
}

static bool takes(enum arity arity, const char *word)
{
	return arity == NEEDS_VALUE || (arity == MAY_TAKE_TRUTH && truth_of(word) != CHOICE_AUTO) ||
	       (arity == MAY_TAKE_NUMBER && is_number(word));
}

/* Leaves `*word` at the last one that it used. */
static bool parse_option(struct options *options, char ***word, char **end, struct error *err)
{
	const struct option_spec *spec = NULL;
	const char *value;
	if (!find_option(**word, &spec, &value, err))
		return false;
	enum arity arity = spec->type->arity;
	if (!value && *word + 1 < end && takes(arity, (*word)[1]))
		value = *++*word;
	if (value ? arity == NO_VALUE : arity == NEEDS_VALUE)
		return fail(err, "--%s %s", spec->name, value ? "takes no value" : "needs a value");
	return spec->type->store((char *)options + spec->field, value, err) || fail_within(err, "--%s", spec->name);
}

static bool check_together(const struct options *options, struct error *err)
{
	const struct load_options *load = &options->load;
	if (load->from.type == MOMENT_TIME && load->to.type == MOMENT_TIME && load->to.ms <= load->from.ms)
		return fail(err, "--to must be later than --from");
	if (load->details && options->baseline_paths.count)
		return fail(err, "--details describes one run, and cannot be used with --diff");
	if (options->massif_path && (options->paths.count > 1 || options->baseline_paths.count))
		return fail(err, "-M writes one recording, without --diff");
	if (options->watch && (options->paths.count != 1 || options->baseline_paths.count))
		return fail(err, "--watch follows one recording, without --diff");
	if (options->watch && (load->from.type || load->to.type || options->budgets.count))
		return fail(err, "--watch cannot be used with --from, --to or --fail-if");
	return true;
}

bool print_options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	*options = (struct options){ .text = { .site_limit = LIMIT_AUTO, .stack_limit = LIMIT_AUTO } };
	options->massif = (struct massif_options){ .threshold_percent = 1, .detailed_every = 2 };
	bool only_paths = false;
	for (char **word = argv + 1, **end = argv + argc; word < end; word++) {
		if (only_paths || (*word)[0] != '-' || !(*word)[1])
			*ARRAY_APPEND(&options->paths) = *word;
		else if (strcmp(*word, "--") == 0)
			only_paths = true;
		else if (!parse_option(options, &word, end, err))
			return false;
	}
	bool details_by_default = options->json && !options->baseline_paths.count;
	options->load.details = options->details == CHOICE_AUTO ? details_by_default : options->details == CHOICE_YES;
	options->text.details = options->load.details;
	options->text.filter_function = options->load.filter_function;
	options->load.sizes = options->json || options->histogram_path || options->load.details;
	options->load.fine_history = options->html_path || options->massif_path;
	return check_together(options, err);
}

void options_deinit(struct options *options)
{
	free(options->paths.items);
	free(options->baseline_paths.items);
	free(options->suppression_paths.items);
	free(options->budgets.items);
}
