/* What the writers of the page's data share. page/data.d.ts describes what they write. */
#pragma once

#include <stdio.h>

#include "analyze/export/holders.h"
#include "analyze/profile/thread_choice.h"

#define NOT_ON_PAGE UINT32_MAX

struct html_limits {
	size_t changes; /* Of accounts, over all slices. */
	size_t nodes, sites, threads, points, marks, notices, name_bytes;
};

/* A process of the profile, or of one side of a diff. */
struct html_process {
	const struct profile *profile;
	const struct input *input;
	const struct slices *slices;
	const uint32_t *diff_rows; /* For each of its profile's rows, that of the diff; NULL outside a diff. */
	uint32_t run;              /* Counted over both sides. */
	int sign;
};

typedef ARRAY(struct html_process) html_process_list;

struct html_data {
	FILE *out;
	const struct profile *profile;
	const struct html_limits *limits;
	const html_process_list *processes;
	const struct thread_choice *threads;

	/* Set by html_write_stacks(): for each of the profile's rows and sites, its index on the page or NOT_ON_PAGE.
	 */
	uint32_t *stack_of_row, *page_sites;
	size_t node_count, change_count;

	/* Only the frames that something on the page refers to. */
	struct string_table strings, frames;
	size_t shortened_texts;

	/* Sentences that say what did not fit. */
	ARRAY(char *) merged;
};

void html_data_deinit(struct html_data *data);

/* The profile's row for one of a process's accounts, or NOT_ON_PAGE if the filter hides it. */
uint32_t html_process_row(const struct html_process *process, uint32_t account);

/* Their indices on the page. A NULL frame is the one that stands for merged frames. */
uint32_t html_data_string(struct html_data *data, const char *text);
uint32_t html_data_frame(struct html_data *data, const struct frame *frame);

/* A JSON string, shortened to the limit for names. */
void html_data_write_text(struct html_data *data, const char *text);

/* A member that is an array of numbers. It leaves off the zeros at its end, and a comma follows it. */
struct html_column {
	FILE *out;
	size_t zeros; /* Not written yet. */
	bool has_numbers;
};

struct html_column html_column_begin(struct html_data *data, const char *name);
void html_column_add(struct html_column *column, int64_t value);
void html_column_end(struct html_column *column);

/* Writes the column whose number for each index `i` below the count is `value`. */
#define HTML_COLUMN(data, name, count, value) \
	({ \
		struct html_column column_ = html_column_begin(data, name); \
		for (size_t i = 0; i < (count); i++) \
			html_column_add(&column_, (value)); \
		html_column_end(&column_); \
	})

/* Adds a sentence to those that say what did not fit. */
void html_data_note_merged(struct html_data *data, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Each writes some members of the data object, with a comma after the last. They are to be called in this order. */
void html_write_summary(struct html_data *data);
void html_write_stacks(struct html_data *data);
void html_write_slices(struct html_data *data);
void html_write_sources(struct html_data *data);
void html_write_holders(struct html_data *data, const struct holding_paths *paths);

/* The member "timeline", without a comma: null unless there are points. `baseline` is that of a diff, or NULL. */
void html_write_timeline(struct html_data *data, const struct timeline *timeline, const struct timeline *baseline,
			 size_t point_limit, size_t mark_limit);

/* The last members: the tables that the others refer to. */
void html_data_write_tables(struct html_data *data);
