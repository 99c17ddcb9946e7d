/* All that the library knows about the processor and the C library. Each has a folder with the same names in it. */
#pragma once

#include <features.h>

/* For the variables that hooks read at every call and that seldom change. They then take one line of the program's
 * cache, and not one each on as many pages. */
#define HOT_VARIABLE __attribute__((section("heaptrack_hot")))

#if defined(__x86_64__)
#include "preload/platform/x86_64/go.h"
#include "preload/platform/x86_64/machine.h"
#include "preload/platform/x86_64/patching.h"
#include "preload/platform/x86_64/registers.h"
#elif defined(__aarch64__)
#include "preload/platform/aarch64/go.h"
#include "preload/platform/aarch64/machine.h"
#include "preload/platform/aarch64/patching.h"
#include "preload/platform/aarch64/registers.h"
#else
#error "heaptrack does not support this processor"
#endif

#ifdef __GLIBC__
#include "preload/platform/glibc/libc.h"
#else
#include "preload/platform/musl/libc.h"
#endif

static inline bool address_range_holds(struct address_range range, uintptr_t address)
{
	return address - range.start < range.end - range.start;
}
