#include "analyze/report/budget.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/format/record.h"

enum { SITES_BLAMED = 5 };

bool budget_parse(struct budget *budget, const char *rule, struct error *err)
{
	*budget = (struct budget){ .rule = rule };
	const char *start = rule + strspn(rule, " "), *sign = start + strcspn(start, " >");
	AUTO_FREE char *name = must_strndup(start, sign - start);
	sign += strspn(sign, " ");
	if (*sign != '>')
		return fail(err, "\"%s\" is not a rule like 'peak>200MB'; quote it, or the shell takes the >", rule);
	if (!cost_parse(name, &budget->cost))
		return fail(err, "\"%s\" is not one of peak, leaked, allocations, temporary, lost and mapped", name);
	budget->or_equal = sign[1] == '=';
	const char *number = sign + 1 + budget->or_equal;
	uint64_t limit;
	if (!parse_bytes(number, &limit) || (!cost_is_bytes(budget->cost) && strpbrk(number, "bB")))
		return fail(err, "\"%s\" is not a %s", number,
			    cost_is_bytes(budget->cost) ? "size such as 200MB" : "count such as 5000 or 1.5M");
	budget->limit = limit;
	return true;
}

bool budget_is_exceeded(const struct budget *budget, const struct profile *profile)
{
	return profile->totals.of[budget->cost] > budget->limit - budget->or_equal;
}

static struct figure format_value(enum cost cost, int64_t value)
{
	return cost_is_bytes(cost) ? format_bytes(value) : format_count(value);
}

void budget_explain(FILE *out, const struct budget *budget, const struct profile *profile)
{
	enum cost cost = budget->cost;
	int64_t total = profile->totals.of[cost];
	fprintf(out, "Budget '%s' exceeded: %s %s %s, which is %s over. Mostly from:\n", budget->rule, cost_name(cost),
		profile->is_diff ? "rose by" : "is", format_value(cost, total).text,
		format_value(cost, total - budget->limit).text);
	struct ranking sites = profile_rank_sites(profile, cost);
	for (size_t i = 0, shown = 0; i < sites.count && shown < SITES_BLAMED; i++) {
		int64_t value = profile->sites.items[sites.items[i]].costs.of[cost];
		if (value < 0)
			continue;
		AUTO_FREE char *name = profile_site_name(profile, sites.items[i]);
		AUTO_FREE char *safe = escape_for_terminal(name);
		fprintf(out, "%12s  %s\n", format_value(cost, value).text, safe);
		shown++;
	}
	free(sites.items);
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
