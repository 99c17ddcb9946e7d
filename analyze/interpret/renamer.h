/* Rewrites the records that hold names. The records are given twice: the first pass starts every look-up, so that
 * they run in parallel, and the second writes the results. A name is replaced only by one that says more. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/format/record.h"
#include "common/symbols/symbolizer.h"

#define NOT_OUR_RECORDING "it is not a recording made by this heaptrack; those of KDE heaptrack lack what is needed"

struct interpret_summary {
	size_t addresses, named;
	struct buffer problems; /* A line for each module that has one, safe for a terminal. The caller releases it. */
};

struct renamer;

/* Borrows the symbolizer and the summary. */
struct renamer *renamer_create(struct symbolizer *symbolizer, struct interpret_summary *summary);
void renamer_destroy(struct renamer *renamer);

bool renamer_survey(struct renamer *renamer, const struct record *record, struct error *err);

/* Appends what takes the record's place. Takes the same records as the survey, after it. */
bool renamer_rewrite(struct renamer *renamer, const struct record *record, struct buffer *out, struct error *err);

/* Lists the modules' problems in the summary. */
void renamer_summarize(struct renamer *renamer);
