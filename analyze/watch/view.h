/* Lays out the screen of --watch as lines of text that are safe to put on a terminal. */
#pragma once

#include "analyze/watch/follower.h"

enum view_column {
	VIEW_LIVE,
	VIEW_CHANGE,
	VIEW_GROWTH,
	VIEW_PEAK,
	VIEW_RATE,
	VIEW_ALLOCATIONS,
	VIEW_TEMPORARY,
	VIEW_COLUMNS
};

enum line_style { LINE_PLAIN, LINE_TITLE, LINE_WARNING, LINE_HEADING, LINE_SELECTED };

struct view_line {
	char *text;
	enum line_style style;
};

struct view {
	int width, height;
	bool unicode, paused;
	enum view_column order;

	/* Until the user moves it, the selection stays on the first line; from then on it stays with its site. */
	bool selectable, pinned, shows_stack;
	uint32_t selected_site;
	size_t first_site_shown, first_frame_shown;

	ARRAY(struct view_line) lines;
};

void view_deinit(struct view *view);

/* Replaces `lines` with at most `height` new ones. They may be wider than `width`. */
void view_render(struct view *view, const struct follower *follower);

/* Moves the selection, or scrolls the stack. */
void view_move(struct view *view, const struct follower *follower, long step);

/* Sorts by the column that this key stands for, if any. */
void view_sort_by_key(struct view *view, int key);
