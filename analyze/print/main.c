#include <sys/stat.h>

#include "analyze/print/inputs.h"
#include "analyze/print/outputs.h"
#include "analyze/watch/watch.h"
#include "common/base/cleanup.h"
#include "common/base/messages.h"
#include "common/base/options.h"

enum status { STATUS_OK, STATUS_FAILED, STATUS_USAGE, STATUS_OVER_BUDGET };

static enum status complain(enum status status, const struct error *err)
{
	say_as("heaptrack-print", "%s%s", err->text, status == STATUS_USAGE ? " (see --help)" : "");
	return status;
}

static bool default_to_standard_input(struct options *options, struct error *err)
{
	struct stat status;
	if (options->paths.count)
		return true;
	if (fstat(STDIN_FILENO, &status) != 0 || S_ISCHR(status.st_mode))
		return fail(err, "name a recording to read");
	*ARRAY_APPEND(&options->paths) = "-";
	return true;
}

static bool check_figures_are_known(const struct options *options, const struct profile *profile, struct error *err)
{
	for (size_t i = 0; i < options->budgets.count; i++)
		if (!budget_check_is_known(&options->budgets.items[i], profile, err))
			return false;
	return !options->folded_path || options->folded_cost != COST_LOST || budget_check_lost_is_known(profile, err);
}

static enum status check_budgets(const struct options *options, const struct profile *profile)
{
	enum status status = STATUS_OK;
	for (size_t i = 0; i < options->budgets.count; i++) {
		if (budget_is_exceeded(&options->budgets.items[i], profile)) {
			budget_explain(stderr, &options->budgets.items[i], profile);
			status = STATUS_OVER_BUDGET;
		}
	}
	return status;
}

int main(int argc, char **argv)
{
	memory_prefer_huge_pages();
	struct error err;
	AUTO(suppressions_deinit) struct suppressions suppressions = { 0 };
	AUTO(options_deinit) struct options options = { 0 };
	if (!print_options_parse(&options, argc, argv, &err))
		return complain(STATUS_USAGE, &err);
	if (options_answer("heaptrack-print", options.help, options.version, print_options_help))
		return STATUS_OK;
	if (!default_to_standard_input(&options, &err) || !outputs_check(&options, &err))
		return complain(STATUS_USAGE, &err);
	if (!inputs_read_suppressions(&options, &suppressions, &err))
		return complain(STATUS_FAILED, &err);
	options.load.suppressions = &suppressions;
	if (options.watch) {
		bool watched = watch_recording(options.paths.items[0], options.children, options.grouping,
					       &options.load, &err);
		return watched ? STATUS_OK : complain(STATUS_FAILED, &err);
	}
	options.load.progress = isatty(STDERR_FILENO);

	AUTO(profile_deinit) struct profile profile = { 0 };
	if (!inputs_load(&options, &profile, &err))
		return complain(STATUS_FAILED, &err);
	if (!check_figures_are_known(&options, &profile, &err) || !outputs_check_profile(&options, &profile, &err))
		return complain(STATUS_USAGE, &err);
	if (!outputs_write(&options, &profile, &err))
		return complain(STATUS_FAILED, &err);
	return check_budgets(&options, &profile);
}
