/* For programs whose right answer is a number of calls and bytes under each function. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define OWN_FRAME __attribute__((noinline, disable_tail_calls)) static
#else
#define OWN_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static
#endif

#ifdef __aarch64__
#define LARGEST_PAGE_BYTES (64 << 10)
#else
#define LARGEST_PAGE_BYTES (4 << 10)
#endif

static _Thread_local void *volatile sink;

#define LEAKS(name, bytes) \
	OWN_FRAME void name(void) \
	{ \
		sink = malloc(bytes); \
	}

#define REQUIRE(condition) \
	do { \
		if (!(condition)) { \
			perror("FAIL " #condition); \
			exit(1); \
		} \
	} while (0)
