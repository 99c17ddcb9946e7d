#include "analyze/watch/watch.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <wchar.h>

#include "analyze/watch/view.h"
#include "common/base/cleanup.h"
#include "common/base/terminfo.h"

enum { POLL_MS = 250, ESCAPE_KEY = 27, ESCAPE_DELAY_MS = 50, FAR_STEP = 1 << 30 };
enum { PLAIN_WIDTH = 120, PLAIN_HEIGHT = 20, ABANDONED_AFTER_MS = 3000 };

static const char key_help[] = "q quit   arrows select   Enter stack   Space pause   sort: l c g p r a t";

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number UNUSED)
{
	interrupted = true;
}

/* Draws as much of the text as fits: curses would wrap the rest into the next line. */
static void draw_line(int row, const char *text, attr_t attributes)
{
	attrset(attributes);
	mvhline(row, 0, ' ' | attributes, COLS);
	mbstate_t state = { 0 };
	size_t left = strlen(text);
	for (int column = 0; left > 0;) {
		wchar_t character;
		size_t length = mbrtowc(&character, text, left, &state);
		if (length > left || wcwidth(character) < 0) {
			state = (mbstate_t){ 0 };
			character = L'?';
			length = length > left ? 1 : length;
		}
		column += wcwidth(character);
		if (column > COLS)
			break;
		addnwstr(&character, 1);
		text += length;
		left -= length;
	}
}

static void draw_screen(struct view *view, const struct follower *follower)
{
	static const attr_t attributes[] = { [LINE_PLAIN] = A_NORMAL,
					     [LINE_TITLE] = A_BOLD,
					     [LINE_WARNING] = A_BOLD,
					     [LINE_HEADING] = A_BOLD | A_UNDERLINE,
					     [LINE_SELECTED] = A_REVERSE };
	view->width = COLS;
	view->height = LINES - 1;
	view_render(view, follower);
	erase();
	for (size_t row = 0; row < view->lines.count; row++)
		draw_line(row, view->lines.items[row].text, attributes[view->lines.items[row].style]);
	draw_line(LINES - 1, key_help, A_DIM);
	refresh();
}

static long step_of_key(int key, int page_lines)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -page_lines;
	case KEY_NPAGE:
		return page_lines;
	case KEY_HOME:
		return -FAR_STEP;
	case KEY_END:
		return FAR_STEP;
	default:
		return 0;
	}
}

static void handle_key(struct view *view, const struct follower *follower, int key)
{
	long step = step_of_key(key, view->height / 2);
	if (step) {
		view_move(view, follower, step);
	} else if (key == '\n' || key == KEY_ENTER || key == ESCAPE_KEY) {
		view->shows_stack = !view->shows_stack && key != ESCAPE_KEY;
		view->first_frame_shown = 0;
	} else if (key == ' ') {
		view->paused = !view->paused;
	} else {
		view_sort_by_key(view, key);
	}
}

/* Once the terminal is gone, reading a key fails at once and for ever. */
static bool terminal_hung_up(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };
	return poll(&input, 1, 0) > 0;
}

static bool run_screen(struct follower *follower, struct error *err)
{
	AUTO(view_deinit) struct view view = { .selectable = true };
	view.unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	timeout(POLL_MS);
	while (!interrupted && !terminal_hung_up()) {
		draw_screen(&view, follower);
		int key = getch();
		if (key == 'q')
			break;
		handle_key(&view, follower, key);
		bool changed;
		if (!view.paused && !follower_poll(follower, &changed, err))
			return false;
	}
	return true;
}

/* A file that was cut never gets its end marker. */
static bool is_abandoned(const struct follower *follower)
{
	if (follower_silence_ms(follower) < ABANDONED_AFTER_MS || follower->run.has_writer)
		return false;
	for (size_t i = 0; i < follower->profile.inputs.count; i++) {
		const struct input *input = &follower->profile.inputs.items[i];
		AUTO_FREE char *process = must_format("/proc/%" PRIu64, input->pid);
		if (!input_has_ended(input) && access(process, F_OK) == 0)
			return false;
	}
	return true;
}

static bool print_view(struct view *view, const struct follower *follower, struct error *err)
{
	view_render(view, follower);
	for (size_t i = 0; i < view->lines.count; i++)
		puts(view->lines.items[i].text);
	putchar('\n');
	return fflush(stdout) == 0 || fail_errno(err, "cannot write the view");
}

static bool run_plain(struct follower *follower, struct error *err)
{
	AUTO(view_deinit) struct view view = { .width = PLAIN_WIDTH, .height = PLAIN_HEIGHT };
	for (bool changed = true; !interrupted;) {
		/* The files may have been finished since the latest look, which on a busy machine is seconds ago. */
		bool has_news = false, seems_abandoned = is_abandoned(follower);
		if (seems_abandoned && !follower_poll_now(follower, &has_news, err))
			return false;
		bool abandoned = seems_abandoned && is_abandoned(follower);
		changed |= has_news;
		if (abandoned && !follower->profile.inputs.count)
			return fail(err, "%s holds no recordings", follower->path);
		if ((changed || abandoned) && !print_view(&view, follower, err))
			return false;
		if (abandoned || follower_has_ended(follower))
			break;
		poll(NULL, 0, POLL_MS);
		if (!follower_poll(follower, &changed, err))
			return false;
	}
	return true;
}

/* Returns NULL where a full screen cannot be drawn. */
static SCREEN *open_screen(void)
{
	const char *terminal = getenv("TERM");
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !terminal || strcmp(terminal, "dumb") == 0)
		return NULL;
	setlocale(LC_CTYPE, "");
	terminfo_use_bundled();
	return newterm(terminal, stdout, stdin);
}

bool watch_recording(const char *path, bool children, enum grouping grouping, const struct load_options *options,
		     struct error *err)
{
	AUTO(follower_deinit)
	struct follower follower = { .path = path, .children = children, .grouping = grouping, .options = options };
	bool changed;
	if (!follower_poll(&follower, &changed, err))
		return false;

	struct sigaction action = { .sa_handler = note_interrupt };
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	SCREEN *screen = open_screen();
	if (!screen)
		return run_plain(&follower, err);
	bool succeeded = run_screen(&follower, err);
	endwin();
	delscreen(screen);
	return succeeded;
}
