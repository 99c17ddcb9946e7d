#include "analyze/graph/shell.h"
#include "analyze/graph/snapshot.h"
#include "common/base/cleanup.h"

enum { EXIT_UNREADABLE = 1, EXIT_USAGE = 2 };

static int run(const struct command *command)
{
	memory_prefer_huge_pages();
	struct error err;
	AUTO(workspace_deinit) struct workspace workspace = { 0 };
	if (command->verb->action == ACTION_SNAPSHOT) {
		if (snapshot_run(command, &err))
			return EXIT_SUCCESS;
	} else if (workspace_load(&workspace, command->path, &err)) {
		if (command->verb->action == ACTION_SHELL)
			return shell_run(&workspace) ? EXIT_SUCCESS : EXIT_FAILURE;
		if (workspace_run(&workspace, command, &err))
			return EXIT_SUCCESS;
	}
	report_problem("", err.text);
	return EXIT_UNREADABLE;
}

int main(int argc, char **argv)
{
	struct command command;
	struct error err;
	if (!command_parse(&command, argc, argv, false, &err)) {
		AUTO_FREE char *text = must_format("%s (see --help)", err.text);
		report_problem("", text);
		return EXIT_USAGE;
	}
	int status = EXIT_SUCCESS;
	if (command.help)
		command_print_help(stdout, false);
	else if (command.version)
		puts("heaptrack-graph " HEAPTRACK_VERSION);
	else
		status = run(&command);
	if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
		error_set_errno(&err, "cannot write the output");
		report_problem("", err.text);
		return EXIT_FAILURE;
	}
	return status;
}
