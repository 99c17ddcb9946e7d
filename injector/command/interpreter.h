/* Starts heaptrack-interpret, which adds names to recordings and is the only part that may use the network. */
#pragma once

#include "common/protocol/control.h"
#include "injector/command/options.h"

/* The helper's arguments. The first word is left for its path. Strings are borrowed, so the struct must not move. */
struct interpreter_command {
	const char *words[1 + INTERPRET_WORD_COUNT + 1];
	char limit_ms[24];
};

void interpreter_command_init(struct interpreter_command *command, const struct options *options, const char *input,
			      const char *output);

/* For --debuginfod, once the recording is over. A failure costs only names, and is reported. */
void interpreter_fetch_names(const struct options *options, const char *recording, const char *children_folder);
