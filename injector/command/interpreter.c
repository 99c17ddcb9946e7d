#include "injector/command/interpreter.h"

#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "injector/command/messages.h"
#include "injector/command/output_file.h"

void interpreter_command_init(struct interpreter_command *command, const struct options *options, const char *input,
			      const char *output)
{
	*command = (struct interpreter_command){ 0 };
	const char **words = command->words + 1;
	if (options->debuginfod_ms)
		snprintf(command->limit_ms, sizeof command->limit_ms, "%" PRIu64, options->debuginfod_ms);
	words[INTERPRET_INPUT] = input;
	words[INTERPRET_OUTPUT] = output;
	words[INTERPRET_SYSROOT] = options->sysroot ?: "";
	words[INTERPRET_DEBUG_PATHS] = options->debug_paths ?: "";
	words[INTERPRET_EXTRA_PATHS] = options->extra_paths ?: "";
	words[INTERPRET_QUIET] = options->quiet ? "quiet" : "";
	words[INTERPRET_DEBUGINFOD_MS] = command->limit_ms;
	words[INTERPRET_CHILDREN] = "";
}

void interpreter_fetch_names(const struct options *options, const char *recording, const char *children_folder)
{
	if (output_is_stream(recording)) {
		say("--debuginfod cannot rewrite a stream; save it, and use heaptrack --debuginfod --interpret FILE");
		return;
	}
	struct interpreter_command command;
	interpreter_command_init(&command, options, recording, "");
	AUTO_FREE char *path = private_file_path(INTERPRET_FILE_NAME);
	command.words[0] = path;
	command.words[1 + INTERPRET_CHILDREN] = children_folder;

	/* heaptrack blocks Ctrl-C while it records, but the user may well want to cut a download short. */
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	pid_t helper;
	int failure = posix_spawn(&helper, path, NULL, &attributes, (char **)command.words, environ);
	posix_spawnattr_destroy(&attributes);
	if (failure)
		say("cannot run %s: %s; build or install heaptrack again", path, strerror(failure));
	else
		TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
}
