/* Rewrites the records that hold names. The text is read twice: first to start every look-up, then to write it. */
#pragma once

#include "collector/interpret/interpret.h"
#include "common/base/cursor.h"

struct renamer;

/* Borrows the symbolizer and the summary. */
struct renamer *renamer_create(struct symbolizer *symbolizer, struct interpret_summary *summary);
void renamer_destroy(struct renamer *renamer);

/* Lines come without their newline. */
bool renamer_survey(struct renamer *renamer, struct cursor line, struct error *err);

/* Appends what takes the line's place. Takes the same lines as the survey, after it. */
bool renamer_rewrite(struct renamer *renamer, struct cursor line, struct buffer *out, struct error *err);

/* Lists the modules' problems in the summary. */
void renamer_summarize(struct renamer *renamer);
