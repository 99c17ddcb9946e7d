// build: -rdynamic
/* Forks while an ending thread holds a mutex that some library's destructor has taken. The child leaks 4,000 bytes
 * in a new thread, and then the thread that forked ends too. With an argument, the fork runs no handlers, and that
 * thread ends at once. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int (*real_unlock)(pthread_mutex_t *);
static _Thread_local bool is_ending;
static sem_t is_held, has_forked;
void *volatile sink;

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	if (is_ending) {
		is_ending = false;
		sem_post(&is_held);
		sem_wait(&has_forked);
	}
	if (!real_unlock)
		real_unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
	return real_unlock(mutex);
}

static void *allocate_and_end(void *argument)
{
	sink = malloc(1);
	is_ending = true;
	return argument;
}

static void *leak_in_child(void *argument)
{
	sink = malloc(4000);
	return argument;
}

static void *fork_and_end(void *is_bare)
{
	pthread_t thread;
	int status;
	sink = malloc(1);
	pthread_create(&thread, NULL, allocate_and_end, NULL);
	sem_wait(&is_held);
	if ((is_bare ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) == 0) {
		if (!is_bare && pthread_create(&thread, NULL, leak_in_child, NULL) == 0)
			pthread_join(thread, NULL);
		return NULL;
	}
	sem_post(&has_forked);
	pthread_join(thread, NULL);
	exit(wait(&status) < 0 || status != 0);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	sem_init(&is_held, 0, 0);
	sem_init(&has_forked, 0, 0);
	pthread_create(&thread, NULL, fork_and_end, argc > 1 ? argv : NULL);
	return pthread_join(thread, NULL);
}
