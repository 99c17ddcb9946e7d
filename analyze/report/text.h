/* The report for a terminal. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

/* The report decides what is left at CHOICE_AUTO. */
enum choice { CHOICE_AUTO, CHOICE_NO, CHOICE_YES };

/* A limit that was not given. */
#define LIMIT_AUTO SIZE_MAX

struct text_options {
	enum choice peaks, leaks, calls, temporary, threads, suppressions;
	enum choice merge, shorten_templates;
	size_t site_limit;  /* Rows of a table. */
	size_t stack_limit; /* Stacks for each site in a table. */
	bool details;
	const char *filter_function;
	bool colour;
	size_t width; /* 0 for no limit. */
};

void text_write(FILE *out, const struct profile *profile, const struct text_options *options);
