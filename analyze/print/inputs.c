#include "analyze/print/inputs.h"

#include <string.h>
#include <sys/stat.h>

#include "analyze/profile/diff.h"
#include "common/base/cleanup.h"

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

static bool load_folder(struct profile *profile, const char *folder, const struct load_options *load, struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_recording_name, versionsort);
	if (count < 0)
		return fail_errno(err, "cannot read %s", folder);
	size_t inputs_before = profile->inputs.count;
	const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
	bool loaded = true;
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = must_format("%s%s%s", folder, separator, entries[i]->d_name);
		loaded = loaded && load_member(profile, path, load, err);
		free(entries[i]);
	}
	return loaded && (profile->inputs.count > inputs_before || fail(err, "%s holds no recordings", folder));
}

static bool load_all(struct profile *profile, const path_list *paths, const struct options *options, struct error *err)
{
	struct load_options load = options->load;
	profile->grouping = options->grouping;
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		struct stat status;
		bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
		load.window_may_miss = folder || paths->count > 1;
		if (!(folder ? load_folder : profile_load)(profile, path, &load, err))
			return false;
	}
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
	if (options->html_path) {
		profile->after = keep(&after);
		profile->before = keep(&before);
	}
	return true;
}
