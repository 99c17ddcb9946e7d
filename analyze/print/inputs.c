#include "analyze/print/inputs.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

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

static int is_recording_name(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');
	return entry->d_name[0] != '.' && suffix && (strcmp(suffix, ".zst") == 0 || strcmp(suffix, ".gz") == 0);
}

/* A process that has only just started has written nothing yet, which must not hide its siblings. */
static bool load_member(struct profile *profile, const char *path, const struct load_options *load, struct error *err)
{
	struct stat status;
	if (stat(path, &status) != 0 || status.st_size > 0)
		return profile_load(profile, path, load, err);
	profile_add_note(profile, true, "%s is empty, and was left out.", path);
	return true;
}

static char *member_path(const char *folder, const struct dirent *entry)
{
	return must_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", entry->d_name);
}

static bool load_folder(struct profile *profile, const char *folder, const struct load_options *load, struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_recording_name, versionsort);
	if (count < 0)
		return fail_errno(err, "cannot read %s", folder);
	size_t inputs_before = profile->inputs.count;
	bool loaded = true;
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = member_path(folder, entries[i]);
		loaded = loaded && load_member(profile, path, load, err);
		free(entries[i]);
	}
	return loaded && (profile->inputs.count > inputs_before || fail(err, "%s holds no recordings", folder));
}

static bool is_among(const char *path, const path_list *paths)
{
	struct stat wanted, other;
	if (stat(path, &wanted) != 0)
		return false;
	for (size_t i = 0; i < paths->count; i++)
		if (stat(paths->items[i], &other) == 0 && other.st_dev == wanted.st_dev &&
		    other.st_ino == wanted.st_ino)
			return true;
	return false;
}

/* The recordings in a file's .children folder that the command line does not name. */
struct children {
	char *folder;
	ARRAY(char *) paths;
};

static void children_deinit(struct children *children)
{
	for (size_t i = 0; i < children->paths.count; i++)
		free(children->paths.items[i]);
	free(children->paths.items);
	free(children->folder);
}

static bool find_children(struct children *children, const char *path, const path_list *named, struct error *err)
{
	const char *suffix = strrchr(path, '.');
	if (!suffix || strcmp(suffix, ".zst") != 0)
		return true;
	children->folder = path_of_children(path);
	if (is_among(children->folder, named))
		return true;
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(children->folder, &entries, is_recording_name, versionsort);
	if (count < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ||
		       fail_errno(err, "cannot read %s", children->folder);
	for (int i = 0; i < count; i++) {
		char *member = member_path(children->folder, entries[i]);
		if (is_among(member, named))
			free(member);
		else
			*ARRAY_APPEND(&children->paths) = member;
		free(entries[i]);
	}
	return true;
}

static bool load_file(struct profile *profile, const char *path, const path_list *named, const struct options *options,
		      struct error *err)
{
	AUTO(children_deinit) struct children children = { 0 };
	bool listed = find_children(&children, path, named, err);
	if (!listed && options->children)
		return false;
	if (!listed)
		profile_add_note(profile, true, "Its children are left out: %s.", err->text);
	size_t count = children.paths.count;
	struct load_options load = options->load;
	load.window_may_miss = named->count > 1 || (options->children && count);
	if (!profile_load(profile, path, &load, err))
		return false;
	for (size_t i = 0; options->children && i < count; i++)
		if (!load_member(profile, children.paths.items[i], &load, err))
			return false;
	/* A budget passes more easily without them, so it is owed a warning. */
	if (!options->children && count)
		profile_add_note(profile, options->budgets.count > 0,
				 "%s of child processes in %s %s left out; add --children to count %s.",
				 format_amount(count, "recording").text, children.folder, count == 1 ? "is" : "are",
				 count == 1 ? "it" : "them");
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
	struct load_options load = options->load;
	load.window_may_miss = true;
	profile->grouping = options->grouping;
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		struct stat status;
		bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
		if (!(folder ? load_folder(profile, path, &load, err) : load_file(profile, path, paths, options, err)))
			return false;
	}
	if (options->children)
		excuse_execs_from_search(profile);
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].outside_window)
			return true;
	return fail(err, "none of the recordings reaches the time or mark of --from");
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

bool inputs_load(const struct options *options, struct profile *profile, struct error *err)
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
