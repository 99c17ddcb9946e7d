#include "analyze/load/loader.h"

#include <string.h>

#include "analyze/load/file_counter.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { MARKS_LISTED = 10 };

struct loader {
	const char *name;
	struct load_options options;
	struct tally tally;
	struct file_counter file;
};

struct loader *loader_create(struct profile *profile, const char *path, const struct load_options *options,
			     struct error *err)
{
	struct loader *loader = must_calloc(1, sizeof *loader);
	const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
	loader->name = profile_intern(profile, name, strlen(name));
	loader->options = *options;
	tally_init(&loader->tally, profile, &loader->options);
	if (file_counter_open(&loader->file, &loader->tally, path, 0, err))
		return loader;
	loader_destroy(loader);
	return NULL;
}

void loader_destroy(struct loader *loader)
{
	if (!loader)
		return;
	file_counter_deinit(&loader->file);
	tally_deinit(&loader->tally);
	free(loader);
}

static bool read_what_is_new(struct loader *loader, struct error *err)
{
	AUTO(progress_clear) struct progress progress = progress_start("heaptrack-print", loader->options.progress);
	return file_counter_read(&loader->file, &progress, err);
}

static bool publish(struct loader *loader, bool last, struct error *err)
{
	struct tally *tally = &loader->tally;
	struct profile *profile = tally->profile;
	/* Memory is at its highest from here on. */
	if (last) {
		importer_drop_traces(&tally->importer);
		record_reader_drop_traces(&tally->records);
	}
	if (!chunk_counter_settle_peak(&loader->file.chunks, err))
		return false;
	bool cut = file_counter_is_cut(&loader->file);
	if (last)
		file_counter_deinit(&loader->file);
	tally_publish(tally, loader->name, cut, last);
	const struct input *input = &profile->inputs.items[tally->input_index];
	if (!input->outside_window) {
		tally_publish_time(tally, last);
		profile->peak_resident_bytes += tally->resident.peak_bytes;
	}
	profile_add_run(profile, input);
	return true;
}

bool loader_refresh(struct loader *loader, struct error *err)
{
	profile_clear_figures(loader->tally.profile);
	bool refreshed = read_what_is_new(loader, err) && publish(loader, false, err);
	/* The decompressor's window takes megabytes, and hundreds of files may be followed at once. */
	zstd_lines_deinit(&loader->file.chunks.lines);
	definition_unpacker_deinit(&loader->file.packed);
	return refreshed || fail_within(err, "%s", loader->name);
}

static bool fail_unknown_mark(const struct tally *tally, const char *name, struct error *err)
{
	AUTO(buffer_deinit) struct buffer known = { 0 };
	for (size_t i = 0; i < MIN(tally->mark_names.count, MARKS_LISTED); i++)
		buffer_printf(&known, "%s\"%s\"", i ? ", " : "", tally->mark_names.items[i]);
	if (!known.length)
		return fail(err, "\"%s\" is not a time such as 1.5s, and the recording has no marks", name);
	return fail(err, "no mark \"%s\"%s; its marks are %s%s", name,
		    tally->phase == INSIDE_WINDOW && tally->options->from.type ? " after the window's start" : "",
		    known.bytes, tally->mark_names.count > MARKS_LISTED ? " and more" : "");
}

static bool check_window(const struct tally *tally, struct error *err)
{
	const struct moment *edge = tally_next_edge(tally), *to = &tally->options->to;
	if (tally->options->window_may_miss)
		return true;
	if (edge && edge->type == MOMENT_MARK)
		return fail_unknown_mark(tally, edge->mark, err);
	if (edge && tally->options->is_moment)
		return fail(err, "that moment is after the recording's end at %s", format_duration(tally->now_ms).text);
	if (edge && tally->phase == BEFORE_WINDOW)
		return fail(err, "the window starts after the recording's end at %s",
			    format_duration(tally->now_ms).text);
	if (tally->options->from.type == MOMENT_MARK && to->type == MOMENT_TIME && to->ms < tally->from_ms)
		return fail(err, "the window ends before its start at %s", format_duration(tally->from_ms).text);
	return true;
}

static bool load_and_destroy(struct loader *loader, struct error *err)
{
	bool loaded = read_what_is_new(loader, err);
	if (loaded && !loader->tally.records.kde_version)
		loaded = fail(err, chunk_reader_size(loader->file.reader) || chunk_reader_offset(loader->file.reader)
					   ? "not a heaptrack recording, or cut before its first record"
					   : "it is empty: nothing was recorded, or not yet");
	loaded = loaded && check_window(&loader->tally, err) && publish(loader, true, err);
	if (!loaded)
		error_prefix(err, "%s", loader->name);
	loader_destroy(loader);
	return loaded;
}

bool profile_load(struct profile *profile, const char *path, const struct load_options *options, struct error *err)
{
	struct loader *loader = loader_create(profile, path, options, err);
	return loader && load_and_destroy(loader, err);
}
