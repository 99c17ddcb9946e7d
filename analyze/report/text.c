#include "analyze/report/text.h"

#include "analyze/report/missing_names.h"
#include "analyze/report/runtime_switches.h"
#include "analyze/report/sections.h"
#include "analyze/report/tables.h"

void text_write(FILE *out, const struct profile *profile, const struct text_options *options)
{
	struct quoted_lines quoted = { 0 };
	struct screen screen = { out, profile, options, options->source == CHOICE_NO ? NULL : &quoted };
	summary_write(&screen);
	processes_write(&screen);
	for (enum table table = 0; table < TABLE_COUNT; table++)
		if (table_is_shown(&screen, table))
			table_write(&screen, table);
	missing_names_write(&screen);
	runtime_switches_write(&screen);
	threads_write(&screen);
	resident_write(&screen);
	tables_write_top_stacks(&screen);
	details_write(&screen);
	suppressions_write(&screen);
}
