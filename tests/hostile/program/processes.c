/* Behaviours that start processes. Each waits for its child, so the child's life lies within the step. */
#include "hostile.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_status(int status)
{
	if (status != 0)
		dprintf(STDERR_FILENO, "a child ended with the wait status %#x\n", status);
	REQUIRE(status == 0);
}

void wait_for_child(pid_t child)
{
	int status;
	REQUIRE(child > 0 && waitpid(child, &status, __WALL) == child);
	check_status(status);
}

static char **pick_environment(struct job *job)
{
	static char *empty[] = { NULL }, *own_preload[] = { "LD_PRELOAD=libm.so.6", NULL };
	char **choices[] = { environ, environ, empty, own_preload };
	return choices[pick(job, LENGTH(choices))];
}

static void become_child(struct job *job)
{
	disown_kept_blocks();
	if (!board->children_are_recorded)
		job->window = 0;
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);
	REQUIRE(fd >= 0 && close(fd) == 0);
	return fd;
}

static void close_all_from(int first)
{
#if __GLIBC_PREREQ(2, 34)
	closefrom(first);
#else
	for (int fd = first; fd < FD_SETSIZE; fd++)
		close(fd);
#endif
}

static _Noreturn void run_forked_child(struct job *job)
{
	if (pick(job, 3) == 0)
		close_all_from(STDERR_FILENO + 1);
	int lowest = lowest_free_descriptor();
	proceed(job);
	REQUIRE(lowest_free_descriptor() == lowest || is_enabled("locked_file"));
	struct command command;
	switch (pick(job, 6)) {
	case 0:
		job->behaviours_left = 0;
		command_init(&command, job);
		if (pick(job, 2))
			execve(program_path, command.words, pick_environment(job));
		else if (clearenv() == 0)
			execvp(program_path, command.words);
		fail("exec works", __FILE__, __LINE__);
	case 1:
	case 2:
		exit(0);
	default:
		_exit(0);
	}
}

pid_t fork_safely(struct job *job)
{
	struct job child_job = job_split(job);
	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	pid_t child = fork();
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);
	if (child == 0) {
		*job = child_job;
		become_child(job);
	}
	return child;
}

void kill_child(struct job *job)
{
	pid_t child = fork_safely(job);
	if (child == 0) {
		for (job->window = 0;; nap(job))
			use_heap(job);
	}
	int status;
	if (pick(job, 4))
		nap(job);
	REQUIRE(child > 0 && kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && status == SIGKILL);
}

void in_fork(struct job *job)
{
	pid_t child = fork_safely(job);
	if (child == 0)
		run_forked_child(job);
	use_heap(job);
	wait_for_child(child);
}

/* No handler of pthread_atfork runs, and malloc's locks may be held in the child. */
void in_raw_fork(struct job *job)
{
	struct job child_job = job_split(job);
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0) {
		become_child(&child_job);
		use_mappings(&child_job);
		_exit(0);
	}
	proceed(job);
	wait_for_child(child);
}

void after_vfork(struct job *job)
{
	struct command command;
	command_init(&command, job);
	char **environment = pick_environment(job);
	const char *path = pick(job, 3) ? program_path : "/no/such/program";
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): It is what is being tested. */
	if (child == 0) {
		execve(path, command.words, environment);
		_exit(path == program_path);
	}
	use_heap(job);
	wait_for_child(child);
}

static int work_in_vfork_child(void *job)
{
	route_plain(job, use_heap);
	nap(job);
	route_plain(job, use_mappings);
	return 0;
}

/* The child allocates in its parent's heap, as some shells do, and the parent's thread cannot be stopped meanwhile. */
void in_vfork(struct job *job)
{
	struct job child_job = job_split(job);
	char *stack = stack_map(ROOMY_STACK_BYTES);
	wait_for_child(
		clone(work_in_vfork_child, stack + ROOMY_STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, &child_job));
	stack_unmap(stack, ROOMY_STACK_BYTES);
	proceed(job);
}

static void spawn_with(struct job *job, char **environment)
{
	struct command command;
	pid_t child;
	command_init(&command, job);
	if (pick(job, 4) == 0)
		REQUIRE(posix_spawnp(&child, "no-such-program", NULL, NULL, command.words, environment) == ENOENT);
	REQUIRE(posix_spawn(&child, program_path, NULL, NULL, command.words, environment) == 0);
	use_heap(job);
	wait_for_child(child);
}

void after_spawn(struct job *job)
{
	spawn_with(job, pick_environment(job));
}

static void spawn_with_large_environment(struct job *job)
{
	enum { COUNT = 4000 };
	char **environment = calloc(COUNT + 1, sizeof *environment);
	REQUIRE(environment);
	for (size_t i = 0; i < COUNT; i++)
		environment[i] = "A=1";
	job->behaviours_left = 0;
	spawn_with(job, environment);
	free(environment);
}

void spawn_from_small_stack(struct job *job)
{
	struct task task = { job_split(job), spawn_with_large_environment };
	/* musl's least stack is an eighth of glibc's. Twice that has room for posix_spawn, but not for a hook too. */
	thread_join(thread_start(&task, PTHREAD_STACK_MIN < 16384 ? 32768 : 2 * PTHREAD_STACK_MIN));
}

/* system and popen have locks that a fork does not reset. */
void through_shell(struct job *job)
{
	struct command command;
	char line[8192];
	job->behaviours_left = 0;
	command_init(&command, job);
	char **words = command.words;
	snprintf(line, sizeof line, "'%s' %s '%s' %s %s %s", words[0], words[1], words[2], words[3], words[4],
		 words[5]);
	REQUIRE(pthread_mutex_lock(&loader_lock) == 0);
	if (pick(job, 2)) {
		check_status(system(line));
	} else {
		FILE *output = popen(line, "re");
		REQUIRE(output && fgetc(output) == EOF);
		check_status(pclose(output));
	}
	REQUIRE(pthread_mutex_unlock(&loader_lock) == 0);
}

struct twin {
	struct job job;
	_Atomic bool started, must_end;
};

static int run_twin(void *argument)
{
	struct twin *twin = argument;
	twin->started = true;
	for (unsigned left = 30; left && !twin->must_end; left--)
		route_plain(&twin->job, use_mappings);
	return 0;
}

/* The child shares this thread's memory and its thread-local storage, and runs at the same time. */
void beside_clone(struct job *job)
{
	struct twin twin = { .job = job_split(job) };
	char *stack = stack_map(ROOMY_STACK_BYTES);
	pid_t child = clone(run_twin, stack + ROOMY_STACK_BYTES, CLONE_VM | (pick(job, 2) ? SIGCHLD : 0), &twin);
	REQUIRE(child > 0);
	while (!twin.started)
		sched_yield();
	for (unsigned left = 10; left; left--)
		use_heap(job);
	twin.must_end = true;
	wait_for_child(child);
	stack_unmap(stack, ROOMY_STACK_BYTES);
}
