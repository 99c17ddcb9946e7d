/* Decodes a code object's line table. PyCode_Addr2Line() is no use without the GIL: from 3.13 it also reads tables that
 * another thread fills in when it starts to trace.
 *
 * Each gives the line of the instruction at an offset in bytes, or 0 if that has none. It starts at the bookmark, which
 * may not lie beyond that offset, and moves it to the instruction's entry. A program can put any bytes in a table, so
 * nothing about them is assumed. */
#pragma once

#include "common/base/cursor.h"
#include "preload/runtimes/runtime.h"

int64_t python_line(struct cursor table, struct line_bookmark *mark, uint64_t offset);
int64_t python_line_3_10(struct cursor table, struct line_bookmark *mark, uint64_t offset);
