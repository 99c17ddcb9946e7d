/* Turns what a recording says into changes of a slice tally's accounts. An info is given by its index in `records`. */
#pragma once

#include "analyze/load/slice_tally.h"
#include "analyze/profile/thread_choice.h"
#include "common/format/record_reader.h"

/* For each new info in turn. */
void slicing_add_info(struct slice_tally *tally, struct thread_choice *choice, struct profile *profile,
		      const struct record_reader *records, uint32_t row);

struct info_calls {
	int64_t allocations, frees, temporary;
};

void slicing_add_calls(struct slice_tally *tally, const struct record_reader *records, size_t info,
		       struct info_calls calls);

void slicing_add_mapping(struct slice_tally *tally, uint32_t row, int64_t bytes);

/* The name of the info's thread, as the profile has it; or other_threads, or NULL. */
const char *slicing_thread_name(struct thread_choice *choice, struct profile *profile,
				const struct record_reader *records, size_t info);
