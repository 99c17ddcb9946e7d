#include "analyze/graph/shell.h"

#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/terminfo.h"

enum { HISTORY_LINES = 1000 };

struct shell {
	struct workspace *workspace;
	Tokenizer *tokenizer;
	bool done, failed;
	char prompt[32];
};

static bool run_words(struct shell *shell, int count, const char **words, struct error *err)
{
	if (count == 1 && (strcmp(words[0], "quit") == 0 || strcmp(words[0], "exit") == 0))
		return shell->done = true;
	if (count == 1 && strcmp(words[0], "back") == 0)
		return workspace_back(shell->workspace) || fail(err, "this is the whole graph already");
	AUTO_FREE char **arguments = must_calloc(count + 2, sizeof *arguments);
	arguments[0] = "heaptrack-graph";
	memcpy(arguments + 1, words, count * sizeof *words);
	struct command command;
	if (!command_parse(&command, count + 1, arguments, true, err))
		return false;
	if (command.verb)
		return workspace_run(shell->workspace, &command, err);
	command_print_help(stdout, true);
	return true;
}

static void run_line(struct shell *shell, const char *line)
{
	int count = 0;
	const char **words;
	struct error err;
	tok_reset(shell->tokenizer);
	if (*line == '#')
		return;
	bool succeeded = tok_str(shell->tokenizer, line, &count, &words) == 0 || fail(&err, "a quote is not closed");
	if (succeeded && count)
		succeeded = run_words(shell, count, words, &err);
	if (!succeeded)
		report_problem("", err.text);
	shell->failed |= !succeeded;
	fflush(stdout);
}

static void read_script(struct shell *shell)
{
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; !shell->done && getline(&line, &capacity, stdin) >= 0;)
		run_line(shell, line);
}

static char *prompt(EditLine *editor)
{
	struct shell *shell;
	el_get(editor, EL_CLIENTDATA, &shell);
	size_t narrowings = shell->workspace->graphs.count - 1;
	snprintf(shell->prompt, sizeof shell->prompt, narrowings ? "graph/%zu> " : "graph> ", narrowings);
	return shell->prompt;
}

/* NULL if there is no home. The caller frees it. */
static char *history_path(void)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	if (state && *state)
		return must_format("%s/heaptrack/graph-history", state);
	return home && *home ? must_format("%s/.local/state/heaptrack/graph-history", home) : NULL;
}

static void ignore_signal(int number UNUSED)
{
}

static void read_terminal(struct shell *shell)
{
	setlocale(LC_CTYPE, "");
	terminfo_use_bundled();
	AUTO_FREE char *path = history_path();
	HistEvent event;
	History *lines = history_init();
	EditLine *editor = el_init("heaptrack-graph", stdin, stdout, stderr);
	if (!lines || !editor)
		out_of_memory();
	history(lines, &event, H_SETSIZE, HISTORY_LINES);
	history(lines, &event, H_SETUNIQUE, 1);
	if (path)
		history(lines, &event, H_LOAD, path);
	el_set(editor, EL_CLIENTDATA, shell);
	el_set(editor, EL_PROMPT, prompt);
	el_set(editor, EL_EDITOR, "emacs");
	el_set(editor, EL_SIGNAL, 1);
	el_set(editor, EL_HIST, history, lines);
	/* Ctrl-C drops the line, not a graph that took long to load. */
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
	printf("`help` lists the verbs.\n");
	for (int length; !shell->done;) {
		const char *line = el_gets(editor, &length);
		if (!line) {
			shell->done = length == 0 || errno != EINTR;
			putchar('\n');
		} else if (line[strspn(line, " \t\n")]) {
			history(lines, &event, H_ENTER, line);
			run_line(shell, line);
		}
	}
	if (path && make_parent_folders(path))
		history(lines, &event, H_SAVE, path);
	el_end(editor);
	history_end(lines);
	shell->failed = false;
}

bool shell_run(struct workspace *workspace)
{
	struct shell shell = { .workspace = workspace, .tokenizer = tok_init(NULL) };
	if (!shell.tokenizer)
		out_of_memory();
	if (isatty(STDIN_FILENO))
		read_terminal(&shell);
	else
		read_script(&shell);
	tok_end(shell.tokenizer);
	return !shell.failed;
}
