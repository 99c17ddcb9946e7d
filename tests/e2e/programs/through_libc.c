/* Allocates from inside functions of the C library, and from the functions that it calls back. Each via_ function leaks
 * one block. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noipa)) static

static void *volatile kept;
static volatile size_t room_bytes = 64;

SITE void via_strdup(void)
{
	kept = strdup("thirteen long");
}

SITE void via_fopen(void)
{
	kept = fopen("/dev/null", "r");
}

SITE void via_getline(FILE *file)
{
	char *line = NULL;
	size_t bytes = 0;
	if (getline(&line, &bytes, file) > 0)
		kept = line;
}

SITE void via_asprintf(void)
{
	char *text;
	if (asprintf(&text, "%d", 12345) > 0)
		kept = text;
}

SITE void via_opendir(void)
{
	kept = opendir("/");
}

static int compare(const void *one, const void *other)
{
	kept = malloc(1001);
	return *(const int *)one - *(const int *)other;
}

SITE void via_qsort(void)
{
	int numbers[] = { 2, 1 };
	qsort(numbers, 2, sizeof *numbers, compare);
	kept = NULL;
}

static void handle(int number)
{
	kept = malloc(number);
}

SITE void via_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle }, NULL);
	raise(SIGUSR1);
	kept = NULL;
}

static void clean_up(void)
{
	kept = malloc(1002);
}

SITE void via_exit(void)
{
	atexit(clean_up);
	exit(0);
}

static void destroy_value(void *value)
{
	kept = malloc((size_t)value);
}

SITE void via_pthread_exit(void)
{
	pthread_key_t key;
	pthread_key_create(&key, destroy_value);
	pthread_setspecific(key, (void *)1003);
	pthread_exit(NULL);
}

/* Its frame is found by the frame pointer, which the C library's functions use for other things. */
SITE void with_frame_pointer(FILE *file)
{
	kept = alloca(room_bytes);
	via_strdup();
	via_fopen();
	via_getline(file);
	via_asprintf();
	via_opendir();
	via_qsort();
	via_signal();
	kept = NULL;
}

SITE void *in_thread(void *file)
{
	with_frame_pointer(file);
	via_pthread_exit();
	return NULL;
}

int main(void)
{
	static char lines[] = "one\ntwo\n";
	FILE *file = fmemopen(lines, sizeof lines, "r");
	pthread_t thread;
	with_frame_pointer(file);
	pthread_create(&thread, NULL, in_thread, file);
	pthread_join(thread, NULL);
	via_exit();
}
