#include "analyze/load/loader.h"

#include <fcntl.h>
#include <string.h>

#include "analyze/load/chunk_counter.h"
#include "analyze/load/oldest_kde.h"
#include "common/base/cleanup.h"
#include "common/base/progress.h"
#include "common/base/units.h"

enum { MARKS_LISTED = 10 };

struct loader {
	const char *name;
	struct load_options options;
	struct chunk_reader *reader;
	struct lines lines;
	struct tally tally;
	struct chunk_counter chunks;
	bool is_oldest_kde;
	struct oldest_kde oldest_kde;
};

struct loader *loader_create(struct profile *profile, const char *path, const struct load_options *options,
			     struct error *err)
{
	bool standard_input = strcmp(path, "-") == 0;
	int fd = standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	const char *name = standard_input ? "standard input" : path;
	if (fd < 0) {
		error_set_errno(err, "cannot open %s", name);
		return NULL;
	}
	struct loader *loader = must_calloc(1, sizeof *loader);
	loader->name = profile_intern(profile, name, strlen(name));
	loader->options = *options;
	profile->rules = options->rules;
	loader->reader = chunk_reader_create(fd);
	tally_init(&loader->tally, profile, &loader->options);
	loader->chunks = (struct chunk_counter){ .tally = &loader->tally, .reader = loader->reader };
	return loader;
}

void loader_destroy(struct loader *loader)
{
	if (!loader)
		return;
	chunk_counter_deinit(&loader->chunks);
	tally_deinit(&loader->tally);
	oldest_kde_deinit(&loader->oldest_kde);
	lines_deinit(&loader->lines);
	chunk_reader_destroy(loader->reader);
	free(loader);
}

static bool count_text(struct loader *loader, const struct piece *text, struct error *err)
{
	bool is_start = !loader->tally.records.kde_version && !lines_has_partial(&loader->lines);
	loader->is_oldest_kde |= is_start && oldest_kde_recognise(cursor_over(text->bytes, text->length));
	if (is_start && !loader->is_oldest_kde && text->bytes[0] != *record_tag_spelling(TAG_VERSION) &&
	    text->bytes[0] != '#' && text->bytes[0] != '\n')
		return fail(err, "not a heaptrack recording");
	lines_feed(&loader->lines, text->bytes, text->length);
	for (struct cursor run; lines_next(&loader->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (loader->is_oldest_kde)
			run = oldest_kde_rewrite(&loader->oldest_kde, run);
		if (!tally_lines(&loader->tally, run, err))
			return false;
	}
	return false;
}

static void show_progress(const struct chunk_reader *reader, struct progress *progress)
{
	progress_begin(progress, "Reading: %s", format_bytes((int64_t)chunk_reader_offset(reader)).text);
	progress_show(progress, chunk_reader_share_read(reader));
}

static bool read_what_is_new(struct loader *loader, struct error *err)
{
	if (chunk_reader_is_seekable(loader->reader) &&
	    chunk_reader_size(loader->reader) < chunk_reader_offset(loader->reader))
		return fail(err, "it has been overwritten by a new recording");
	AUTO(progress_clear) struct progress progress = progress_start("heaptrack-print", loader->options.progress);
	for (struct piece piece; chunk_reader_next(loader->reader, &piece, err);) {
		if (piece.type == PIECE_NONE)
			return true;
		if ((piece.type == PIECE_CHUNK && !chunk_counter_count(&loader->chunks, &piece, err)) ||
		    (piece.type == PIECE_TEXT && !count_text(loader, &piece, err)))
			return false;
		if (tally_can_close_infos(&loader->tally)) {
			if (!chunk_counter_settle_peak(&loader->chunks, err))
				return false;
			tally_close_infos(&loader->tally);
		}
		if (progress_is_due(&progress))
			show_progress(loader->reader, &progress);
	}
	return false;
}

static bool publish(struct loader *loader, bool last, struct error *err)
{
	/* Memory is at its highest from here on. */
	if (last) {
		importer_deinit(&loader->tally.importer);
		record_reader_drop_traces(&loader->tally.records);
	}
	AUTO_FREE int64_t *live_at_peak = must_calloc(loader->tally.heap.accounts.count, sizeof *live_at_peak);
	if (!chunk_counter_find_peak(&loader->chunks, live_at_peak, err))
		return false;
	bool cut = chunk_reader_is_cut(loader->reader) || lines_has_partial(&loader->lines);
	tally_publish(&loader->tally, live_at_peak, loader->name, cut, last);
	return true;
}

bool loader_refresh(struct loader *loader, struct error *err)
{
	profile_clear_figures(loader->tally.profile);
	return (read_what_is_new(loader, err) && publish(loader, false, err)) || fail_within(err, "%s", loader->name);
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
	if (tally->phase == BEFORE_WINDOW)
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
		loaded = fail(err, chunk_reader_size(loader->reader) || chunk_reader_offset(loader->reader)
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
