/* Puts the files of a run on one clock, which reads 0 at the start of the oldest, and relates that to the time of day.
 * It opens as few files as it can. */
#pragma once

#include "analyze/load/load_options.h"
#include "analyze/load/run_files.h"

struct run_clock {
	struct run_files run;
	ARRAY(struct run_file *) by_time;
	uint64_t origin_ms;
	uint64_t first_unix_ms; /* 0 if no file tells the time of day. */
	uint64_t last_unix_ms;  /* See run_clock_last_unix_ms(). */
};

/* It borrows the run's files. */
void run_clock_init(struct run_clock *clock, struct run_files run);
void run_clock_deinit(struct run_clock *clock);

/* The clock's reading at a file's time 0. */
uint64_t run_clock_offset_ms(const struct run_clock *clock, const struct file_head *head);

/* The system's clock may have been set during the run, so these go by the latest file that began by then. */
uint64_t run_clock_from_unix_ms(const struct run_clock *clock, uint64_t unix_ms);
uint64_t run_clock_to_unix_ms(const struct run_clock *clock, uint64_t ms);

/* When the run ends. The first call reads the files that may hold its end. */
uint64_t run_clock_last_unix_ms(struct run_clock *clock, bool no_index);
