/* heaptrack: starts a collector, gets the library into a process, and reports the outcome. */
#include <fcntl.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/process/pid_namespace.h"
#include "common/protocol/control.h"
#include "injector/attach/attach.h"
#include "injector/command/exporter.h"
#include "injector/command/interpreter.h"
#include "injector/command/messages.h"
#include "injector/command/output_file.h"
#include "injector/launch/launch.h"

/* Our own descriptors must not land on 0, 1 or 2. The program still finds those closed. */
static void reserve_standard_descriptors(void)
{
	int fd;
	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	cleanup_close(&fd);
}

/* Replaces this process with another of our programs. Returns only if that fails. */
static int exec_sibling(const char *name, const char **command)
{
	AUTO_FREE char *path = private_file_path(name);
	*command = path;
	execv(path, (char **)command);
	say("cannot run %s: %s; build or install heaptrack again", path, strerror(errno));
	return EXIT_NOT_FOUND;
}

static int analyze(char **arguments)
{
	char **command = arguments - 1;
	if (*(getenv("DISPLAY") ?: "") || *(getenv("WAYLAND_DISPLAY") ?: "")) {
		*command = "heaptrack_gui";
		execvp(*command, command);
	}
	return exec_sibling("heaptrack-print", (const char **)command);
}

static int interpret(const struct options *options)
{
	AUTO_FREE char *output = options->output ? output_file_name(options->output, "", getpid()) : NULL;
	struct interpreter_command command;
	interpreter_command_init(&command, options, options->interpret_path, output ?: options->interpret_path);
	return exec_sibling(INTERPRET_FILE_NAME, command.words);
}

int main(int argc, char **argv)
{
	AUTO(options_deinit) struct options options;
	struct error err;
	if (!options_parse(&options, argc, argv, &err)) {
		say("%s (see heaptrack --help)", err.text);
		return EXIT_USAGE;
	}
	reserve_standard_descriptors();
	if ((options.action == ACTION_LAUNCH || options.action == ACTION_ATTACH) && !exporter_prepare(&options))
		return EXIT_USAGE;
	switch (options.action) {
	case ACTION_HELP:
		options_print_help(stdout);
		return 0;
	case ACTION_VERSION:
		puts("heaptrack " HEAPTRACK_VERSION);
		return 0;
	case ACTION_ANALYZE:
		return analyze(options.command);
	case ACTION_ATTACH:
		if (proc_is_ours(&err))
			return attach_run(&options);
		say("cannot attach: %s", err.text);
		return EXIT_RECORDING_FAILED;
	case ACTION_INTERPRET:
		return interpret(&options);
	default:
		return launch_run(&options);
	}
}
