#include "injector/launch/program.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/macros.h"
#include "common/protocol/wire.h"
#include "injector/command/messages.h"

static int runnable_error(const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return access(path, X_OK) == 0 ? 0 : errno;
}

char *find_program(const char *name)
{
	if (strchr(name, '/')) {
		int error = runnable_error(name);
		char *path = error ? NULL : must_strdup(name);
		errno = error;
		return path;
	}
	int error = ENOENT;
	AUTO_FREE char *folders = must_strdup(getenv("PATH") ?: "/bin:/usr/bin");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = must_format("%s/%s", *folder ? folder : ".", name);
		int found = runnable_error(path);
		if (!found)
			return TAKE(path);
		if (found == EACCES && access(path, F_OK) == 0)
			error = EACCES;
	}
	errno = error;
	return NULL;
}

int explain_cannot_run(const char *name, int error)
{
	if (error == ENOENT && !strchr(name, '/') && runnable_error(name) == 0)
		say("%s is not in PATH; write ./%s for the one in this folder", name, name);
	else if (error == ENOENT && isdigit((unsigned char)*name) && !strchr(name, '/'))
		say("cannot run %s: command not found; a process id needs -p, and a sampling interval --sample=", name);
	else if (error == EAGAIN)
		say("cannot run %s: %s; raise ulimit -u, or the control group's pids.max", name, strerror(error));
	else
		say("cannot run %s: %s", name,
		    error == ENOENT && !strchr(name, '/') ? "command not found" : strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static char *in_front_of_variable(const char *first, const char *name)
{
	const char *rest = getenv(name);
	return must_format("%s=%s%s%s", name, first, rest && *rest ? ":" : "", rest ?: "");
}

/* An outer heaptrack has put its build for glibc there, on which musl's loader would give up. */
static void drop_preloads_for_glibc(void)
{
	AUTO_FREE char *list = must_strdup(getenv("LD_PRELOAD") ?: "");
	AUTO(buffer_deinit) struct buffer kept = { 0 };
	for (char *rest = list, *path; (path = strsep(&rest, ": "));)
		if (*path && !preload_path_is_for_glibc(path, strlen(path)))
			buffer_printf(&kept, "%s%s", kept.length ? ":" : "", path);
	setenv("LD_PRELOAD", kept.length ? kept.bytes : "", true);
}

/* gdb and its shell must not load the library, so `env` sets the variables at the last moment. */
static void exec_in_debugger(char **variables, size_t count, const struct options *options)
{
	struct buffer wrapper = { 0 };
	buffer_printf(&wrapper, "set exec-wrapper env");
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *word = escape_for_shell(variables[i]);
		buffer_printf(&wrapper, " %s", word);
	}
	char *start[] = { "gdb", "--quiet", "-ex", wrapper.bytes, "-ex", "run", "--args" };
	ARRAY(char *) words = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(start); i++)
		*ARRAY_APPEND(&words) = start[i];
	for (char **word = options->command; *word; word++)
		*ARRAY_APPEND(&words) = *word;
	*ARRAY_APPEND(&words) = NULL;
	execvp(words.items[0], words.items);
}

void exec_program(const struct options *options, const struct executable *executable, const char *library_path,
		  const char *session_id)
{
	if (executable->is_for_musl)
		drop_preloads_for_glibc();
	AUTO_FREE char *build = must_format("%s%s", library_path, executable->is_for_musl ? PRELOAD_MUSL_SUFFIX : "");
	char *variables[4] = { in_front_of_variable(build, "LD_PRELOAD"),
			       must_format(SESSION_VARIABLE "=%s", session_id) };
	size_t count = 2;
	if (options->python_objects)
		variables[count++] = "PYTHONMALLOC=malloc";
	/* AddressSanitizer insists on being the first library, only so that its malloc is the one called. */
	if (options->asan)
		variables[count++] = in_front_of_variable("verify_asan_link_order=0", "ASAN_OPTIONS");
	if (options->debug) {
		exec_in_debugger(variables, count, options);
		return;
	}
	for (size_t i = 0; i < count; i++)
		putenv(variables[i]);
	execvp(executable->path, options->command);
}

int give_up_recording(const struct options *options, const char *path, const struct error *cause)
{
	say("%s", cause->text);
	if (!options->best_effort)
		return EXIT_RECORDING_FAILED;
	say("%s runs unrecorded", options->command[0]);
	execvp(path, options->command);
	return explain_cannot_run(options->command[0], errno);
}
