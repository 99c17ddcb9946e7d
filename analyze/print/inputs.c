#include "analyze/print/inputs.h"

#include <string.h>
#include <sys/stat.h>

#include "analyze/load/runs.h"
#include "analyze/profile/diff.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/format/record.h"

bool inputs_read_suppressions(const struct options *options, struct suppressions *suppressions, struct error *err)
{
	for (size_t i = 0; i < options->suppression_paths.count; i++)
		if (!suppressions_read(suppressions, options->suppression_paths.items[i], err))
			return false;
	if (!options->no_builtin_suppressions)
		suppressions_add_builtin(suppressions);
	return true;
}

static bool is_among(const char *path, const path_list *paths)
{
	struct stat wanted, other;
	if (stat(path, &wanted) != 0)
		return false;
	for (size_t i = 0; i < paths->count; i++)
		if (stat(paths->items[i], &other) == 0 && stat_is_same_file(&other, &wanted))
			return true;
	return false;
}

/* Takes the recordings in a file's .children folder that the command line does not name, or says that they are there.
 */
static bool list_children(struct run_list *list, struct profile *profile, const char *path, const path_list *named,
			  const struct options *options, struct error *err)
{
	AUTO(run_list_deinit) struct run_list children = { 0 };
	if (!run_list_add_children(&children, path, err)) {
		if (!options->children)
			profile_add_note(profile, true, "Its children are left out: %s.", err->text);
		return !options->children;
	}
	AUTO_FREE char *folder = children.files.count ? path_of_children(path) : NULL;
	if (!folder || is_among(folder, named))
		return true;
	size_t count = 0;
	for (size_t i = 0; i < children.files.count; i++) {
		if (is_among(children.files.items[i].path, named))
			continue;
		count++;
		if (options->children)
			run_list_add_file(list, children.files.items[i].path, true);
	}
	/* A budget passes more easily without them, so it is owed a warning. */
	if (!options->children && count)
		profile_add_note(profile, options->budgets.count > 0,
				 "%s of child processes in %s %s left out; add --children to count %s.",
				 format_amount(count, "recording").text, folder, count == 1 ? "is" : "are",
				 count == 1 ? "it" : "them");
	return true;
}

static bool list_files(struct run_list *list, struct profile *profile, const path_list *paths,
		       const struct options *options, struct error *err)
{
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		size_t count = list->files.count;
		struct stat status;
		if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
			if (!run_list_add_folder(list, path, err))
				return false;
			if (list->files.count == count)
				return fail(err, "%s holds no recordings", path);
			continue;
		}
		run_list_add_file(list, path, false);
		if (!list_children(list, profile, path, paths, options, err))
			return false;
	}
	run_list_group(list);
	return true;
}

/* Shells and test runners start their children by exec, which no search precedes and no block survives. */
static void excuse_execs_from_search(struct profile *profile)
{
	bool any_scanned = false;
	for (size_t i = 0; i < profile->inputs.count; i++)
		any_scanned |= profile->inputs.items[i].scanned;
	for (size_t i = 0; any_scanned && i < profile->inputs.count; i++)
		profile->inputs.items[i].scanned |= strcmp(profile->inputs.items[i].end_how, ENDING_EXEC) == 0;
}

static bool load_all(struct profile *profile, const path_list *paths, const struct options *options, struct error *err)
{
	/* heaptrack --keep may remove a folder's oldest files while they are being read. */
	enum { ATTEMPTS = 5 };
	for (int attempt = 1;; attempt++) {
		AUTO(run_list_deinit) struct run_list list = { 0 };
		profile->grouping = options->grouping;
		if (!list_files(&list, profile, paths, options, err))
			return false;
		if (runs_load(profile, &list, &options->load, err))
			break;
		if (attempt == ATTEMPTS || !run_list_has_lost_a_file(&list))
			return false;
		profile_deinit(profile);
	}
	if (options->children)
		excuse_execs_from_search(profile);
	return true;
}

/* Moves the profile to the heap. */
static struct profile *keep(struct profile *profile)
{
	struct profile *kept = must_calloc(1, sizeof *kept);
	*kept = *profile;
	*profile = (struct profile){ 0 };
	return kept;
}

static void clear_cost(struct profile *profile, enum cost cost)
{
	packed_array_deinit(&profile->row_costs[cost]);
	for (size_t i = 0; i < profile->threads.count; i++)
		profile->threads.items[i].costs.of[cost] = 0;
}

/* A side that was not searched has not lost nothing, so there is no difference to take. */
static void drop_one_sided_search(struct profile *diff)
{
	const struct input *searched = NULL, *unsearched = NULL;
	for (size_t i = 0; i < diff->inputs.count; i++)
		*(diff->inputs.items[i].scanned ? &searched : &unsearched) = &diff->inputs.items[i];
	if (!searched || !unsearched)
		return;
	clear_cost(diff, COST_LOST);
	clear_cost(diff, COST_LOST_BLOCKS);
	clear_cost(diff, COST_LOST_INDIRECTLY);
	profile_sum_up(diff);
	profile_add_note(diff, false, "Lost blocks are not compared, because %s was not searched for them.",
			 unsearched->path);
}

static bool needs_sides(const struct options *options)
{
	bool needed = options->html_path;
	for (size_t i = 0; i < options->budgets.count; i++)
		needed |= options->budgets.items[i].is_growth;
	return needed;
}

static bool load_sides(const struct options *options, struct profile *profile, struct error *err)
{
	if (!options->baseline_paths.count)
		return load_all(profile, &options->paths, options, err);
	AUTO(profile_deinit) struct profile after = { 0 };
	AUTO(profile_deinit) struct profile before = { 0 };
	if (!load_all(&after, &options->paths, options, err) ||
	    !load_all(&before, &options->baseline_paths, options, err))
		return false;
	profile_diff(profile, &after, &before);
	drop_one_sided_search(profile);
	if (needs_sides(options)) {
		profile->after = keep(&after);
		profile->before = keep(&before);
	}
	return true;
}

static bool can_be_read_again(const path_list *paths)
{
	struct stat status;
	for (size_t i = 0; i < paths->count; i++)
		if (strcmp(paths->items[i], "-") == 0 || stat(paths->items[i], &status) != 0 ||
		    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
			return false;
	return true;
}

bool inputs_load(const struct options *options, struct profile *profile, struct error *err)
{
	if (!load_sides(options, profile, err))
		return false;
	/* Which of very many thread names belong on the page is known only now. */
	if (!can_be_read_again(&options->paths) || !can_be_read_again(&options->baseline_paths) ||
	    !thread_choice_revise(options->load.slice_threads, profile))
		return true;
	profile_deinit(profile);
	return load_sides(options, profile, err);
}
