#include "preload/hooks/environment.h"

#include <string.h>

#include "common/base/macros.h"
#include "preload/platform/hook.h"
#include "preload/record/recording.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
#define PRELOAD_SEPARATORS ": "
#define HIDDEN_VARIABLE "HEAPTRACK_" /* As long as the name that it is written over. */
/* glibc puts its own folder in place of $LIB, and musl does not. */
#define WAY_TO_ROOT_FOR_GLIBC "/$LIB/../../../.."
#define QUOTED_QUOTE "'\\''"
#define RESTORED_VARIABLE "HEAPTRACK_RESTORED"

enum { SPARE_BYTES = 220, ADDED_ENTRIES = 4, MAX_RESTARTS = 9 };

/* The digit in RESTORED_VARIABLE when this program started, or -1. From 1 on, the library hides. */
static int restarts = -1;

static bool is_variable(const char *entry, const char *name)
{
	return libc_find_variable((char *[]){ (char *)entry, NULL }, name) != NULL;
}

/* Takes the next library from a list, or returns 0 at its end. */
static size_t next_library(const char **list)
{
	*list += strspn(*list, PRELOAD_SEPARATORS);
	return strcspn(*list, PRELOAD_SEPARATORS);
}

static const char *library_prefix(enum environment_build build)
{
	return build == BUILD_ONLY_FOR_GLIBC ? WAY_TO_ROOT_FOR_GLIBC : "";
}

static const char *library_suffix(enum environment_build build)
{
	return build == BUILD_FOR_MUSL ? PRELOAD_MUSL_SUFFIX : "";
}

static bool is_joined(const char *text, size_t length, const char *start, const char *middle, const char *end)
{
	size_t first = strlen(start), second = strlen(middle), third = strlen(end);
	return length == first + second + third && memcmp(text, start, first) == 0 &&
	       memcmp(text + first, middle, second) == 0 && memcmp(text + first + second, end, third) == 0;
}

static bool is_build(const char *path, size_t length, enum environment_build build)
{
	return is_joined(path, length, library_prefix(build), recording_inheritance.library_path,
			 library_suffix(build));
}

/* A process that never joined the recording has not been told the path, but was loaded by it. */
static bool is_our_library(const char *path, size_t length)
{
	return is_build(path, length, BUILD_FOR_GLIBC) || is_build(path, length, BUILD_FOR_MUSL) ||
	       is_build(path, length, BUILD_ONLY_FOR_GLIBC) ||
	       (hook_setting.preloaded && is_joined(path, length, image_own_map()->l_name, "", ""));
}

/* An outer heaptrack may have left its own library in the list. */
static bool would_stop_loader(const char *path, size_t length, enum environment_build build)
{
	return build == BUILD_FOR_MUSL && !LIBC_IS_MUSL && preload_path_is_for_glibc(path, length);
}

enum environment_state environment_inspect(char *const *environment, enum environment_build build)
{
	const char *session = libc_find_variable(environment, SESSION_VARIABLE);
	if (!session)
		return ENVIRONMENT_PLAIN;
	if (strcmp(session, recording_inheritance.session) != 0)
		return strncmp(session, recording_inheritance.session_at_birth, SESSION_TRANSPORT_AT) != 0 &&
				       strncmp(session, recording_inheritance.session, SESSION_TRANSPORT_AT) != 0
			       ? ENVIRONMENT_FOREIGN
			       : ENVIRONMENT_PLAIN;
	/* Ours must be the first: an allocator in front of it would hide every call. */
	const char *list = libc_find_variable(environment, PRELOAD_VARIABLE) ?: "";
	size_t length = next_library(&list);
	return is_build(list, length, build) ? ENVIRONMENT_READY : ENVIRONMENT_PLAIN;
}

void environment_hide_library(void)
{
	const char *digit = libc_find_variable(libc_environment(), RESTORED_VARIABLE);
	char *list = libc_find_variable(libc_environment(), PRELOAD_VARIABLE);
	restarts = digit ? *digit - '0' : -1;
	const char *name = LIBC_IS_MUSL ? PRELOAD_FILE_NAME PRELOAD_MUSL_SUFFIX : PRELOAD_FILE_NAME;
	size_t length = list ? strcspn(list, PRELOAD_SEPARATORS) : 0, own_length = strlen(name);
	if (restarts < 1 || !hook_setting.preloaded || length < own_length ||
	    memcmp(list + length - own_length, name, own_length) != 0)
		return;
	/* The change is made in place, because some runtimes look for the auxiliary vector behind the array's end. */
	if (list[length]) {
		size_t rest = strlen(list + length);
		memset((char *)memmove(list, list + length + 1, rest) + rest, 0, length);
	} else {
		memcpy(list - strlen(PRELOAD_VARIABLE "="), HIDDEN_VARIABLE, strlen(PRELOAD_VARIABLE));
	}
}

static bool is_go_program(void)
{
	enum { NOTE_GO_BUILD_ID = 4 };
	struct image program;
	const uint8_t *id;
	/* Reproducible builds often have no id, but one that uses C exports this function. */
	return image_read(image_loader->r_map, &program) && (image_find_note(&program, "Go", NOTE_GO_BUILD_ID, &id) ||
							     image_find_symbol(&program, "_cgo_topofstack"));
}

static void replace_entry(char **environment, const char *entry, char *replacement)
{
	for (; environment && *environment; environment++)
		if (*environment == entry)
			*environment = replacement;
}

void environment_prepare_for_go(int argument_count, char **arguments)
{
	static char changed[2 * WIRE_PATH_BYTES];
	if (LIBC_IS_MUSL || !hook_setting.preloaded || !is_go_program())
		return;
	/* Go reads the array that follows the arguments. An earlier constructor's setenv has given libc a copy. */
	char **first_environment = arguments + argument_count + 1;
	const char *list = libc_find_variable(first_environment, PRELOAD_VARIABLE);
	if (!list || !is_joined(list, strcspn(list, PRELOAD_SEPARATORS), image_own_map()->l_name, "", "") ||
	    list[0] != '/' || strlen(list) + sizeof PRELOAD_VARIABLE "=" WAY_TO_ROOT_FOR_GLIBC > sizeof changed)
		return;
	stpcpy(stpcpy(changed, PRELOAD_VARIABLE "=" WAY_TO_ROOT_FOR_GLIBC), list);
	const char *entry = list - strlen(PRELOAD_VARIABLE "=");
	replace_entry(first_environment, entry, changed);
	replace_entry((char **)libc_environment(), entry, changed);
}

bool environment_restarts_in_vain(void)
{
	return restarts >= MAX_RESTARTS;
}

static int restarts_of(char *const *environment, enum environment_use use)
{
	/* An environment that still has the session has lost the library on purpose. */
	const char *list = libc_find_variable(environment, PRELOAD_VARIABLE) ?: "";
	if (strstr(list, recording_inheritance.library_path) ||
	    (restarts < 0 && !libc_find_variable(environment, SESSION_VARIABLE)))
		return 0;
	return use == ENVIRONMENT_FOR_SUCCESSOR && restarts > 0 ? MIN(restarts + 1, MAX_RESTARTS) : 1;
}

static size_t variables_bytes(void)
{
	return strlen(recording_inheritance.library_path) + SESSION_MAX_BYTES + SPARE_BYTES;
}

static size_t entry_count(char *const *environment)
{
	size_t count = 0;
	while (environment && environment[count])
		count++;
	return count;
}

size_t environment_room(char *const *environment)
{
	size_t text_bytes = variables_bytes() + strlen(libc_find_variable(environment, PRELOAD_VARIABLE) ?: "");
	return (entry_count(environment) + ADDED_ENTRIES) * sizeof(char *) + text_bytes;
}

/* Returns the end of the variable, or NULL if it names no library. */
static char *write_preloads(char *text, const char *others, bool recorded, enum environment_build build)
{
	char *list = stpcpy(text, PRELOAD_VARIABLE "=");
	char *end = recorded ? stpcpy(stpcpy(stpcpy(list, library_prefix(build)), recording_inheritance.library_path),
				      library_suffix(build))
			     : list;
	for (size_t length; (length = next_library(&others)); others += length) {
		if (is_our_library(others, length) || would_stop_loader(others, length, build))
			continue;
		if (end != list)
			*end++ = ':';
		end = mempcpy(end, others, length);
	}
	*end = '\0';
	return end == list ? NULL : end + 1;
}

void environment_copy(char *const *environment, enum environment_use use, enum environment_build build, char **room)
{
	size_t count = entry_count(environment);
	bool recorded = use != ENVIRONMENT_UNRECORDED;
	char *text = (char *)(room + count + ADDED_ENTRIES);
	for (size_t i = 0; i < count; i++)
		if (!is_variable(environment[i], PRELOAD_VARIABLE) && !is_variable(environment[i], SESSION_VARIABLE) &&
		    !is_variable(environment[i], RESTORED_VARIABLE) && !is_variable(environment[i], HIDDEN_VARIABLE))
			*room++ = environment[i];
	char *end = write_preloads(text, libc_find_variable(environment, PRELOAD_VARIABLE) ?: "", recorded, build);
	if (end)
		*room++ = text;
	if (end && recorded) {
		*room++ = end;
		*room++ = end = stpcpy(stpcpy(end, SESSION_VARIABLE "="), recording_inheritance.session) + 1;
		stpcpy(stpcpy(end, RESTORED_VARIABLE "="), (char[]){ (char)('0' + restarts_of(environment, use)), 0 });
	}
	*room = NULL;
}

size_t environment_command_room(const char *command)
{
	size_t bytes = variables_bytes();
	for (; *command; command++)
		bytes += *command == '\'' ? strlen(QUOTED_QUOTE) : 1;
	return bytes;
}

/* The second shell has the library, and so gives each program that it runs the build that it needs. */
bool environment_prefix_command(const char *command, enum environment_build build, char *room)
{
	const char *library = recording_inheritance.library_path, *session = recording_inheritance.session;
	const char *parts[] = { "export " PRELOAD_VARIABLE "='",
				library_prefix(build),
				library,
				library_suffix(build),
				"'\"${LD_PRELOAD:+:$LD_PRELOAD}\" " SESSION_VARIABLE "='",
				session,
				restarts_of(environ, ENVIRONMENT_FOR_CHILD) ? "' " RESTORED_VARIABLE "=1; " : "'; ",
				"exec /bin/sh -c '" };
	if (strchr(library, '\'') || strchr(session, '\''))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		room = stpcpy(room, parts[i]);
	for (; *command; command++)
		room = *command == '\'' ? stpcpy(room, QUOTED_QUOTE) : mempcpy(room, command, 1);
	stpcpy(room, "' sh");
	return true;
}
