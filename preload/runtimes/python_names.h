/* Reads a Python frame's names and line from its code object, which is immutable and so needs no GIL. */
#pragma once

#include "preload/runtimes/python_layout.h"

/* Adds the function and the file to the text. */
void python_name_frame(const struct python_layout *layout, const struct script_frame *frame, struct script_text *text);

/* `function` stands for the frame's code object, as in a bookmark. */
uint32_t python_find_line(const struct python_layout *layout, const struct script_frame *frame, uint64_t function,
			  struct line_bookmarks *bookmarks);
