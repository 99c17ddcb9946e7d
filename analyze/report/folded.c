#include "analyze/report/folded.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"

static char *label_of(const struct frame *frame)
{
	AUTO_FREE char *label = *frame->file ? must_format("%s (%s)", frame->function, path_base_name(frame->file))
					     : must_strdup(frame->function);
	/* Rust's array types hold the separator. */
	for (char *pos = label; (pos = strchr(pos, ';'));)
		*pos = ',';
	return escape_for_terminal(label);
}

void folded_write(FILE *out, const struct profile *profile, enum cost cost)
{
	AUTO_FREE char **labels = must_calloc(profile->frames.count, sizeof *labels);
	ARRAY(uint32_t) path = { 0 };
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		if (!row_cost(profile, row, cost))
			continue;
		for (uint32_t stack = row->stack; stack; stack = profile->stacks.items[stack].parent)
			*ARRAY_APPEND(&path) = profile->stacks.items[stack].frame;
		while (path.count) {
			uint32_t frame = path.items[--path.count];
			if (!labels[frame])
				labels[frame] = label_of(&profile->frames.items[frame]);
			fputs_unlocked(labels[frame], out);
			putc_unlocked(';', out);
		}
		fprintf(out, " %" PRId64 "\n", row_cost(profile, row, cost));
	}
	for (size_t i = 0; i < profile->frames.count; i++)
		free(labels[i]);
	free(path.items);
}
