#include "preload/hooks/environment.h"

#include <string.h>

#include "common/base/macros.h"
#include "preload/record/recording.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
#define PRELOAD_SEPARATORS ": "

enum { SPARE_BYTES = 128 };

static const char *value_of(const char *entry, const char *name)
{
	size_t length = strlen(name);
	return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *environment_get(char *const *environment, const char *name)
{
	const char *value = NULL;
	/* The last one counts, as it does for the loader. */
	for (; environment && *environment; environment++)
		value = value_of(*environment, name) ?: value;
	return value;
}

/* Takes the next library from a list, or returns 0 at its end. */
static size_t next_library(const char **list)
{
	*list += strspn(*list, PRELOAD_SEPARATORS);
	return strcspn(*list, PRELOAD_SEPARATORS);
}

static bool is_our_library(const char *path, size_t length)
{
	const char *ours = recording_inheritance.library_path;
	return length == strlen(ours) && memcmp(path, ours, length) == 0;
}

enum environment_state environment_inspect(char *const *environment)
{
	const char *session = environment_get(environment, SESSION_VARIABLE);
	if (!session)
		return ENVIRONMENT_PLAIN;
	if (strcmp(session, recording_inheritance.session) != 0)
		return strcmp(session, recording_inheritance.session_at_birth) ? ENVIRONMENT_FOREIGN
									       : ENVIRONMENT_PLAIN;
	/* Ours must be the first: an allocator in front of it would hide every call. */
	const char *list = environment_get(environment, PRELOAD_VARIABLE) ?: "";
	size_t length = next_library(&list);
	return is_our_library(list, length) ? ENVIRONMENT_READY : ENVIRONMENT_PLAIN;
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
	size_t text_bytes = variables_bytes() + strlen(environment_get(environment, PRELOAD_VARIABLE) ?: "");
	return entry_count(environment) + 3 + text_bytes / sizeof(char *);
}

/* Returns the end of the variable, or NULL if it names no library. */
static char *write_preloads(char *text, const char *others, bool recorded)
{
	char *list = stpcpy(text, PRELOAD_VARIABLE "=");
	char *end = recorded ? stpcpy(list, recording_inheritance.library_path) : list;
	for (size_t length; (length = next_library(&others)); others += length) {
		if (is_our_library(others, length))
			continue;
		if (end != list)
			*end++ = ':';
		end = mempcpy(end, others, length);
	}
	*end = '\0';
	return end == list ? NULL : end + 1;
}

void environment_copy(char *const *environment, bool recorded, char **room)
{
	size_t count = entry_count(environment);
	char *text = (char *)(room + count + 3);
	for (size_t i = 0; i < count; i++)
		if (!value_of(environment[i], PRELOAD_VARIABLE) && !value_of(environment[i], SESSION_VARIABLE))
			*room++ = environment[i];
	char *end = write_preloads(text, environment_get(environment, PRELOAD_VARIABLE) ?: "", recorded);
	if (end)
		*room++ = text;
	if (end && recorded) {
		*room++ = end;
		stpcpy(stpcpy(end, SESSION_VARIABLE "="), recording_inheritance.session);
	}
	*room = NULL;
}

size_t environment_command_room(const char *command)
{
	return variables_bytes() + strlen(command);
}

bool environment_prefix_command(const char *command, char *room)
{
	const char *library = recording_inheritance.library_path, *session = recording_inheritance.session;
	const char *parts[] = { "export " PRELOAD_VARIABLE "='",
				library,
				"'\"${LD_PRELOAD:+:$LD_PRELOAD}\" " SESSION_VARIABLE "='",
				session,
				"'; ",
				command };
	if (strchr(library, '\'') || strchr(session, '\''))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		room = stpcpy(room, parts[i]);
	return true;
}
