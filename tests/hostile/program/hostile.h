/* An awkward but valid program that takes its whole course from a seed.
 *
 * Its threads take steps until they are told to stop. A step is a chain of behaviours, each of which sets something up
 * and runs the rest of the chain inside it: a coroutine in a signal handler in a forked child, say. At the end of the
 * chain the program allocates and counts. It checks the result of every call, and prints FAIL if one is wrong. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <ucontext.h>
#include <unistd.h>

/* These two keep a function's frame on the stack under its own name, where figures.py looks for it. */
#ifdef __clang__
#define OWN_FRAME __attribute__((noinline))
#else
#define OWN_FRAME __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define PAGE_BYTES ((size_t)getpagesize())

enum { ROOMY_STACK_BYTES = 256 << 10, MAX_WINDOWS = 8 };

/* A counted call is made from a site, below a path of up to three frames of four shapes, below a route. */
enum site { SITE_TEMPORARY, SITE_KEPT, SITE_LOST, SITE_MAPPED, SITE_COUNT };
enum route { ROUTE_PLAIN, ROUTE_PLUGIN_A, ROUTE_PLUGIN_B, ROUTE_COUNT };
enum { SHAPE_BITS = 2, PATH_LIMIT = 2 << 3 * SHAPE_BITS };

struct site_count {
	_Atomic uint64_t allocated_bytes, live_bytes;
	_Atomic uint64_t calls[ROUTE_COUNT][PATH_LIMIT];
};

/* A file that the runner and all of the program's processes map. programs.py knows the words before `counts`.
 *
 * The runner makes `window` odd once it knows that a recording has begun. Before it ends one, it makes it even and
 * waits for `counted_steps_running` to be 0. So a step that begins in an odd window must be in the recording, whole. */
struct board {
	_Atomic uint64_t window, step_limit, stop, children_are_recorded; /* The runner writes these. */
	_Atomic uint64_t pid, steps_begun, steps_done, counted_steps_running;
	struct site_count counts[MAX_WINDOWS][SITE_COUNT];
};

extern struct board *board;

/* What one flow of control knows of its step. Another flow gets a copy from job_split(). */
struct job {
	uint64_t random_state;
	unsigned window; /* 0 if the step is not counted. */
	unsigned behaviours_left;
	enum route route;
	bool signals_are_taken; /* A behaviour further out uses the signal or the signal stack. */
	bool is_interrupted;    /* A timer may cut blocking calls short. */
};

/* main.c */
extern const char *program_path;
_Noreturn void fail(const char *condition, const char *file, int line);
bool is_enabled(const char *name);
unsigned pick(struct job *job, unsigned limit);
struct job job_split(struct job *job);
/* Runs the rest of the chain. */
void proceed(struct job *job);

/* The arguments with which another process runs the rest of a chain. */
struct command {
	char *words[8];
	char numbers[3][24];
};

void command_init(struct command *command, struct job *job);

/* work.c */
typedef void work(struct job *job);
void route_plain(struct job *job, work *next);
void use_heap(struct job *job);
/* Safe in a signal handler that interrupts malloc. */
void use_mappings(struct job *job);
void disown_kept_blocks(void);

/* stacks.c */
struct task {
	struct job job;
	work *run;
};

char *stack_map(size_t bytes);
void stack_unmap(char *stack, size_t bytes);
pthread_t thread_start(struct task *task, size_t stack_bytes);
void thread_join(pthread_t thread);
/* When `run` returns, `link` goes on. */
void context_init(ucontext_t *context, void (*run)(void *), void *argument, char *stack, size_t bytes,
		  ucontext_t *link);
void run_on(struct task *task, char *stack, size_t bytes);
work in_threads, in_crowd, cancel_sleeper, deep_down, in_cancelled_thread, on_small_stack, in_coroutine,
	in_moved_coroutine;

/* frames.c */
work without_tables, beside_unmapped_stack, under_protected_frames, under_raw_protection, as_orphan;

/* signals.c */
void signals_init(void);
void signals_check_mask(void);
work in_handler, under_timer, on_signal_stack, on_disarmed_stack, jump_from_timer, fork_from_timer, stop_other_thread,
	leave_from_timer, switch_from_timer, move_after_timer, under_signal_stream;

/* processes.c */
void wait_for_child(pid_t child);
/* Like fork(), but safe beside the program's other threads. */
pid_t fork_safely(struct job *job);
work in_fork, kill_child, in_vfork, in_raw_fork, after_vfork, after_spawn, spawn_from_small_stack, through_shell,
	beside_clone;

/* loader.c. The lock keeps the program from forking while it is inside the loader, which would be its own fault. */
extern pthread_mutex_t loader_lock;
void plugin_comes_or_goes(void);
work in_plugin, in_other_namespace, in_constructor, in_loader_callback;

/* memory.c */
void memory_init(void);
work with_protected_block, with_odd_calls;

/* blocking.c */
void nap(struct job *job);
/* Sleeps in a call of the job's choice until the descriptor has a byte to read. */
void sleep_until_readable(struct job *job, int fd);
work in_timed_waits, with_ignored_signals, in_long_transfer, with_live_registers;
