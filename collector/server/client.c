#include "collector/server/client.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/base/string_table.h"

/* A build may run the same static tool a thousand times. */
enum { MOST_MESSAGES = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct string_table said;
static bool has_said_failure;

void client_say(enum control_type type, const char *format, ...)
{
	struct control_message message = { .type = type };
	va_list args;
	va_start(args, format);
	vsnprintf(message.text, sizeof message.text, format, args);
	va_end(args);
	pthread_mutex_lock(&lock);
	size_t count = said.strings.count;
	bool is_new = count <= MOST_MESSAGES && string_table_intern(&said, message.text, strlen(message.text)) > count;
	bool is_first_failure = type == CONTROL_FAILURE && !has_said_failure;
	has_said_failure |= is_first_failure;
	pthread_mutex_unlock(&lock);
	if (is_first_failure || (is_new && count < MOST_MESSAGES))
		control_send(CONTROL_FD, &message);
	if (is_new && count == MOST_MESSAGES)
		control_send(CONTROL_FD,
			     &(struct control_message){ type, .text = "further warnings are only in the recordings" });
}

void client_say_of_process(enum control_type type, const char *program, pid_t pid, const char *text)
{
	static struct string_table texts;
	static struct {
		pid_t first_pid, second_pid;
	} told_of[MOST_MESSAGES + 1];
	pthread_mutex_lock(&lock);
	uint32_t id = texts.strings.count < MOST_MESSAGES ? string_table_intern(&texts, text, strlen(text)) : 0;
	if (id && !told_of[id].first_pid)
		told_of[id].first_pid = pid;
	else if (id && !told_of[id].second_pid && pid != told_of[id].first_pid)
		told_of[id].second_pid = pid;
	bool is_named = !id || pid == told_of[id].first_pid || pid == told_of[id].second_pid;
	pthread_mutex_unlock(&lock);
	if (is_named)
		client_say(type, "%s (%d): %s", program, pid, text);
	else
		client_say(type, "likewise in more processes, as their recordings tell: %.60s...", text);
}

void client_send_if_room(const struct control_message *message)
{
	/* A Unix socket counts as writable only while three quarters of its buffer are free. */
	if (poll(&(struct pollfd){ CONTROL_FD, POLLOUT, 0 }, 1, 0) > 0)
		control_send(CONTROL_FD, message);
}
