/* How a subject ended and what its recording lacks, told to the user and to the file. For the draining thread. */
#pragma once

#include "collector/server/subject.h"

/* Goes into the file and to the user. A failure also ends the recording. */
void subject_report(struct subject *subject, enum control_kind kind, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

bool subject_ran_another_program(const struct subject *subject);

/* Calls that were missed, and why the recording stopped early if it did. */
void subject_report_gaps(struct subject *subject);

/* A child's exec that led to no recording. The first process's case is a failure, and is reported with its end. */
void subject_report_lost_child(const struct subject *subject);

/* The `#end` record. */
void subject_add_end(struct subject *subject);
