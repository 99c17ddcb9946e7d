/* The running totals of one recording while it is read. A loader owns one, and publishes it into the profile at the
 * end. A recording in parts has one tally, which is published after each part. The files that fill and publish it share
 * this header. */
#pragma once

#include "analyze/load/balances.h"
#include "analyze/load/closed_infos.h"
#include "analyze/load/growth_tally.h"
#include "analyze/load/importer.h"
#include "analyze/load/load_options.h"
#include "analyze/load/older_blocks.h"
#include "analyze/load/resident_readings.h"
#include "analyze/load/search_results.h"
#include "analyze/load/slicing.h"
#include "analyze/profile/step_log.h"
#include "common/format/record_reader.h"

enum window_phase { BEFORE_WINDOW, INSIDE_WINDOW, AFTER_WINDOW };

struct site_balance {
	int64_t live_bytes, peak_bytes;
};

struct mapping_source {
	uint32_t row;
	int64_t piece_bytes; /* Of its latest mapping. */
};

struct tally;

/* Is told of each step of a tally within its window: the window's two ends, and each timestamp in between. */
struct step_listener {
	void (*take)(struct step_listener *listener, struct tally *tally, const struct step *step);
	/* For one that only looks for a step, and wants its accounts. Nothing else is measured then, each peak is only
	 * since the previous step, and reading stops when it is done. */
	bool is_searching, is_done;
	uint64_t accounts_from_ms; /* The accounts are exact at each step from this time on. */
};

struct tally {
	struct profile *profile;
	const struct load_options *options;
	struct step_listener *listener; /* Only in a run of several files. Its owner publishes the peak and the time. */
	size_t input_index;             /* In the profile. */

	/* Of the file that is being read. */
	uint64_t offset_ms;    /* Its time 0. */
	bool has_window_start; /* The window opened in it. Otherwise what is "live at the start" was carried into it. */
	bool goes_on;          /* Another part will follow. Set it before publishing. */
	struct record_reader records;
	struct importer importer;
	struct balances heap;                  /* An account for each allocation info. */
	struct packed_array temporary_of_info; /* These count like the accounts' calls, but most are small. */
	ARRAY(uint32_t) row_of_info;
	struct closed_infos closed;
	uint64_t last_allocated_info; /* For KDE's meaning of temporary. */
	struct balances mappings;     /* An account for each row that maps, with blocks of one byte. */
	ARRAY(struct mapping_source) mapping_sources;
	struct pair_map mapping_of_row;
	/* Only with `details`. A site's balance is at its index plus 1; the first takes what the filter drops. */
	ARRAY(struct site_balance) site_balances;
	ARRAY(uint32_t) balance_of_info;
	ARRAY(struct lifetimes) lifetimes_by_row;
	struct search_results search;

	/* Of the parts before it. */
	size_t earlier_parts;
	struct costs earlier_totals;
	struct older_blocks older;
	bool began_by_carrying;

	enum window_phase phase;
	uint64_t start_ms, now_ms, from_ms, to_ms, peak_ms;
	int64_t timed_peak_bytes; /* The peak that `peak_ms` is the time of. */
	struct resident_readings resident;
	struct timeline_point at_peak_resident;
	struct timeline timeline;
	struct history history;    /* Only with `fine_history`. */
	struct slice_tally slices; /* Only with `slices`. */
	struct growth_tally growth;
	/* Otherwise growth and the history get samples only where chunks end. The first is for both of them. */
	bool sample_at_every_time, draw_at_every_time;
	/* The epoch that the next mark starts, and the one that the window starts with; 0 if there is none. */
	uint64_t next_epoch, from_epoch;
	ARRAY(int64_t) outlived;        /* For each `a` id: the blocks from before that epoch that the window freed. */
	ARRAY(const char *) mark_names; /* Of the whole recording, for error messages. */

	const char *end_how;
	uint64_t end_code;
	bool ended, paused;
};

/* tally.c: time, the window and the history. */
void tally_init(struct tally *tally, struct profile *profile, const struct load_options *options);
void tally_deinit(struct tally *tally);
/* Comes before each file's records. */
void tally_begin_file(struct tally *tally, uint64_t offset_ms);
/* Tells the listener of the events since the last timestamp: at the end of a file, or of the window. */
void tally_step_now(struct tally *tally);
/* Releases what is of that file alone. */
void tally_drop_file(struct tally *tally);
/* A part's head says that blocks will be carried into it, and then they all have been. */
void tally_begin_carrying(struct tally *tally);
void tally_end_carrying(struct tally *tally);
/* Makes the present totals the peaks. */
void tally_forget_peaks(struct tally *tally);
bool tally_passes_filter(const struct tally *tally, uint32_t stack);
/* Opens accounts for the allocation infos that have been defined since the last call. */
void tally_add_infos(struct tally *tally);
void tally_map(struct tally *tally, uint32_t trace, int64_t bytes);
void tally_mark(struct tally *tally, const char *name);
/* A `c` record, at the file's own time, with the heap's total at it and the highest since the previous one. */
void tally_time(struct tally *tally, uint64_t ms, int64_t live_bytes, int64_t high_bytes);
void tally_sample(struct tally *tally);
struct timeline_point tally_point(const struct tally *tally, int64_t live_bytes, int64_t high_bytes);
/* Hands on what has changed since the last sample. */
void tally_take_changes(struct tally *tally);
/* The end of the window that has not been reached yet, if any. */
const struct moment *tally_next_edge(const struct tally *tally);

/* Whether the process ended within the window, and its blocks with it. */
bool tally_has_ceased(const struct tally *tally);

/* Whether figures are changes since the window's start. The lead-up to a moment only limits the calls and the peak. */
static inline bool tally_starts_late(const struct tally *tally)
{
	const struct load_options *options = tally->options;
	return (options->from.type == MOMENT_MARK || options->from.ms) && !options->is_moment;
}

static inline bool tally_is_searching(const struct tally *tally)
{
	return tally->listener && tally->listener->is_searching;
}

/* parts.c: after a part has been published, takes its blocks away, since the next part carries them in again. */
void tally_leave_part(struct tally *tally);

/* kept.c: of one info's live blocks, how many were allocated within the window, and how many more may have been. */
struct kept_blocks {
	int64_t least, maybe;
};

/* For each part in turn, and before the last part's infos are asked about, each of them once. */
void tally_follow_older_blocks(struct tally *tally);
struct kept_blocks tally_kept_blocks(struct tally *tally, size_t info);

/* closing.c: whether enough infos have come since the last time to pay for closing some. */
bool tally_can_close_infos(struct tally *tally);
/* The balances must know each account's share of the peak. */
void tally_close_infos(struct tally *tally);

/* events.c: parses a run of whole lines. */
bool tally_lines(struct tally *tally, struct cursor run, struct error *err);

/* records.c: counts one record other than an allocation or a free. */
bool tally_record(struct tally *tally, const struct record *record, struct error *err);

/* publish_growth.c: adds the growth to the profile's sites and to the input. */
void tally_publish_growth(struct tally *tally, struct input *input);

/* publish.c: adds the figures to the profile. Unless this is the `last` time, the tally can go on. Without a
 * listener, the balances must know each account's share of the peak. */
void tally_publish(struct tally *tally, const char *path, bool cut, bool last);

/* Makes its timeline, and the `last` time its history, the profile's. */
void tally_publish_time(struct tally *tally, bool last);

/* Adds what is live now, or was at the gauge's latest peak, as its input's share of the run's peak. */
void tally_publish_share(struct tally *tally, enum gauge gauge, bool at_peak);
