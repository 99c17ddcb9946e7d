#include "analyze/report/budget.h"

#include <math.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/format/record.h"

enum { SITES_BLAMED = 5, HIGHEST_PERCENT = 1000000 };

static bool parse_name(struct budget *budget, const char *name)
{
	budget->is_growth = strcmp(name, "growth") == 0;
	if (budget->is_growth || cost_parse(name, &budget->cost))
		return true;
	budget->cost = strcmp(name, cost_name(COST_KEPT)) == 0 ? COST_KEPT : COST_RISE;
	return strcmp(name, cost_name(budget->cost)) == 0;
}

static bool parse_percentage(struct budget *budget, const char *text, struct error *err)
{
	char *end;
	budget->is_relative = true;
	budget->percent = strtod(text, &end);
	return (end > text && strcmp(end + strspn(end, " "), "%") == 0 && budget->percent >= 0 &&
		budget->percent <= HIGHEST_PERCENT) ||
	       fail(err, "\"%s\" is not a percentage such as 10%%", text);
}

static bool parse_rate(struct budget *budget, const char *text, struct error *err)
{
	static const struct {
		const char *name;
		uint64_t seconds;
	} units[] = { { "/s", 1 }, { "/m", 60 }, { "/min", 60 }, { "/h", 3600 }, { "/d", 86400 } };
	const char *unit = strchrnul(text, '/');
	AUTO_FREE char *size = must_strndup(text, unit - text);
	uint64_t bytes;
	for (size_t i = 0; i < ARRAY_LENGTH(units) && parse_bytes(size, &bytes); i++) {
		if (strcmp(unit, units[i].name) == 0 || (!*unit && !bytes)) {
			budget->limit = bytes / units[i].seconds;
			/* Rates are whole numbers, so to reach a limit that was rounded down is not to reach the limit.
			 */
			budget->or_equal &= bytes % units[i].seconds == 0;
			return true;
		}
	}
	return fail(err, "\"%s\" is not a rate such as 10kB/s, 1MB/min or 50MB/h", text);
}

bool budget_parse(struct budget *budget, const char *rule, struct error *err)
{
	*budget = (struct budget){ .rule = rule };
	const char *start = rule + strspn(rule, " "), *sign = start + strcspn(start, " >");
	AUTO_FREE char *name = must_strndup(start, sign - start);
	sign += strspn(sign, " ");
	if (*sign != '>')
		return fail(err, "\"%s\" is not a rule like 'peak>200MB'; quote it, or the shell takes the >", rule);
	if (!parse_name(budget, name))
		return fail(
			err,
			"\"%s\" is not one of peak, leaked, allocations, temporary, lost, mapped, kept, rise and growth",
			name);
	budget->or_equal = sign[1] == '=';
	const char *number = sign + 1 + budget->or_equal;
	if (strchr(number, '%'))
		return parse_percentage(budget, number, err);
	if (budget->is_growth)
		return parse_rate(budget, number, err);
	uint64_t limit;
	if (!parse_bytes(number, &limit) || (!cost_is_bytes(budget->cost) && strpbrk(number, "bB")))
		return fail(err, "\"%s\" is not a %s", number,
			    cost_is_bytes(budget->cost) ? "size such as 200MB" : "count such as 5000 or 1.5M");
	budget->limit = limit;
	return true;
}

static int64_t value_of_side(const struct budget *budget, const struct profile *profile, bool baseline)
{
	int64_t sum = 0;
	for (size_t i = 0; i < profile->runs.count; i++) {
		const struct input *run = &profile->runs.items[i];
		if (run->baseline == baseline)
			sum += budget->is_growth ? run->growth_bytes_per_second : run->totals.of[budget->cost];
	}
	return sum;
}

int64_t budget_value(const struct budget *budget, const struct profile *profile)
{
	if (budget->is_growth)
		return value_of_side(budget, profile, false) - value_of_side(budget, profile, true);
	return profile->totals.of[budget->cost];
}

static double exact_share(const struct budget *budget, const struct profile *profile)
{
	return fmin(fabs((double)value_of_side(budget, profile, true)) * budget->percent / 100, 0x1p62);
}

int64_t budget_limit(const struct budget *budget, const struct profile *profile)
{
	if (!budget->is_relative)
		return budget->limit;
	double share = exact_share(budget, profile);
	/* No change at all does not reach 10% of nothing. */
	return budget->or_equal ? (int64_t)fmax(ceil(share), budget->percent > 0) : (int64_t)share;
}

static bool is_over(const struct budget *budget, const struct profile *profile, int64_t value)
{
	return value > budget_limit(budget, profile) - budget->or_equal;
}

bool budget_is_exceeded(const struct budget *budget, const struct profile *profile)
{
	return is_over(budget, profile, budget_value(budget, profile));
}

static struct figure format_value(const struct budget *budget, int64_t value)
{
	struct figure figure =
		budget->is_growth || cost_is_bytes(budget->cost) ? format_bytes(value) : format_count(value);
	size_t length = strlen(figure.text);
	snprintf(figure.text + length, sizeof figure.text - length, "%s", budget->is_growth ? "/s" : "");
	return figure;
}

static void blame_sites(FILE *out, const struct budget *budget, const struct profile *profile)
{
	struct ranking sites =
		budget->is_growth ? profile_rank_growth(profile) : profile_rank_sites(profile, budget->cost, SIZE_MAX);
	for (size_t i = 0, shown = 0; i < sites.count && shown < SITES_BLAMED; i++) {
		const struct site *site = &profile->sites.items[sites.items[i]];
		int64_t value = budget->is_growth ? site->growth.bytes_per_second : site->costs.of[budget->cost];
		if (value < 0)
			continue;
		AUTO_FREE char *name = profile_site_name(profile, sites.items[i]);
		AUTO_FREE char *safe = escape_for_terminal(name);
		fprintf(out, "%12s  %s\n", format_value(budget, value).text, safe);
		shown++;
	}
	free(sites.items);
}

void budget_explain(FILE *out, const struct budget *budget, const struct profile *profile)
{
	int64_t value = budget_value(budget, profile), before = value_of_side(budget, profile, true);
	fprintf(out, "Budget '%s' exceeded: %s %s %s", budget->rule,
		budget->is_growth ? "growth" : cost_name(budget->cost), profile->is_diff ? "rose by" : "is",
		format_value(budget, value).text);
	if (budget->is_relative && before)
		fprintf(out, " (%.1f%% of %s)", 100.0 * value / fabs((double)before),
			format_value(budget, before).text);
	fprintf(out, ", which is %s over. Mostly from:\n",
		format_value(budget, value - budget_limit(budget, profile)).text);
	blame_sites(out, budget, budget->is_growth && profile->after ? profile->after : profile);
}

/* The collector's own account of why a search that was asked for gave no answer, or NULL. */
static const char *recorded_cause(const struct profile *profile)
{
	static const char start[] = "lost blocks are unknown: ";
	for (size_t i = 0; i < profile->notes.count; i++) {
		const char *found = strstr(profile->notes.items[i].text, start);
		if (found)
			return profile->inputs.count == 1 ? found + strlen(start)
							  : "a report on that file alone says why";
	}
	return NULL;
}

bool budget_check_lost_is_known(const struct profile *profile, struct error *err)
{
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (input->scanned)
			continue;
		const char *cause = recorded_cause(profile);
		if (cause)
			return fail(err, "%s: lost blocks are not known: %s", input->path, cause);
		if (input->windowed)
			return fail(err, "%s: lost blocks are not known for a window; leave out --from and --to",
				    input->path);
		if (strcmp(input->end_how, ENDING_EXEC) == 0)
			return fail(err,
				    "%s: lost blocks are not known: the process ran another program, and --find-leaks "
				    "searches only at exit; leave this file out",
				    input->path);
		if (!input->complete && input->pid)
			return fail(err,
				    "%s: lost blocks are not known: the recording is unfinished or was cut short, and "
				    "--find-leaks searches only at its end",
				    input->path);
		return fail(err, "%s: lost blocks are not known; record with heaptrack --find-leaks", input->path);
	}
	return true;
}

static bool check_growth_is_known(const struct profile *profile, struct error *err)
{
	bool judged[2] = { false, !profile->is_diff };
	for (size_t i = 0; i < profile->inputs.count; i++)
		judged[profile->inputs.items[i].baseline] |= profile->inputs.items[i].growth_is_judged;
	return (judged[0] && judged[1]) ||
	       fail(err, "growth is not known: it takes a recording or window of about half a second or more; "
			 "use 'kept' for a shorter one");
}

static bool check_kept_is_known(const struct budget *budget, const struct profile *profile, struct error *err)
{
	int64_t least = profile->totals.of[COST_KEPT], most = least;
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (input->baseline)
			least -= input->maybe_kept_bytes;
		else
			most += input->maybe_kept_bytes;
	}
	return is_over(budget, profile, least) == is_over(budget, profile, most) ||
	       fail(err,
		    "'%s' cannot be judged: kept is between %s and %s, as the recording does not say whether older or newer "
		    "blocks were freed; start the window at a mark (heaptrack_report_mark) for an exact figure",
		    budget->rule, format_bytes(least).text, format_bytes(most).text);
}

bool budget_check_is_known(const struct budget *budget, const struct profile *profile, struct error *err)
{
	if (budget->is_growth)
		return check_growth_is_known(profile, err);
	if (budget->cost == COST_KEPT)
		return check_kept_is_known(budget, profile, err);
	return budget->cost != COST_LOST || budget_check_lost_is_known(profile, err);
}
