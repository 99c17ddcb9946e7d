/* What the writers of the page's data share. page/data.d.ts describes what they write. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

struct html_limits {
	size_t tree_nodes, sites, stacks, stack_nodes, marks, notices, name_bytes;
};

struct html_data {
	FILE *out;
	const struct profile *profile;
	const struct html_limits *limits;

	/* The costs that the page offers, in its order. */
	enum cost costs[COST_CHOICES];
	int cost_count;

	/* Only the frames that something on the page refers to. */
	struct string_table strings, frames;
	size_t shortened_texts;

	/* Sentences that say what did not fit. */
	ARRAY(char *) merged;
};

void html_data_deinit(struct html_data *data);

/* The frame's index on the page. */
uint32_t html_data_frame(struct html_data *data, const struct frame *frame);

/* The same for the frame that a site is named after. */
uint32_t html_data_site_frame(struct html_data *data, const struct profile *profile, uint32_t site);

/* A JSON string, shortened to the limit for names. */
void html_data_write_text(struct html_data *data, const char *text);

/* An array's element: a comma unless it is the first, then the number. */
void html_data_write_element(struct html_data *data, size_t index, int64_t value);

/* Adds a sentence to those that say what did not fit. */
void html_data_note_merged(struct html_data *data, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Each writes some members of the data object, with a comma after the last. */
void html_write_summary(struct html_data *data);
void html_write_timeline(struct html_data *data);
void html_write_trees(struct html_data *data);
void html_write_sites(struct html_data *data);

/* The last members: the tables that the others refer to. */
void html_data_write_tables(struct html_data *data);
