/* Rewrites the records that hold names. The text is read twice: first to start every look-up, then to write it. */
#pragma once

#include "collector/interpret/interpret.h"
#include "common/cursor.h"

struct definitions;

/* Borrows the symbolizer and the summary. */
struct definitions *definitions_create(struct symbolizer *symbolizer, struct interpret_summary *summary);
void definitions_destroy(struct definitions *definitions);

/* Lines come without their newline. */
bool definitions_survey(struct definitions *definitions, struct cursor line, struct error *err);

/* Appends what takes the line's place. Takes the same lines as the survey, after it. */
bool definitions_rewrite(struct definitions *definitions, struct cursor line, struct buffer *out, struct error *err);

/* Lists the modules' problems in the summary. */
void definitions_summarize(struct definitions *definitions);
