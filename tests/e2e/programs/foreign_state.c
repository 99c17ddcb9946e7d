/* Usage: foreign_state LIBPYTHON lend|delete. One thread runs Python with the state of another, or has its state
 * deleted by another. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define PYTHON(type, name, ...) ((type(*)(__VA_ARGS__))dlsym(library, #name))

enum { JOBS = 3 };

static void *library, *job_state;
static atomic_bool is_done;
static pthread_barrier_t turn;

static void run_with(void *state, const char *code)
{
	PYTHON(void, PyEval_RestoreThread, void *)(state);
	PYTHON(int, PyRun_SimpleString, const char *)(code);
	PYTHON(void *, PyEval_SaveThread, void)();
}

static void *borrow(void *state)
{
	run_with(state, "def down(n): down(n - 1) if n else bytes(700)\nfor _ in range(1000): down(600)");
	is_done = true;
	return NULL;
}

/* These need no state, but put the interpreter's code on the stack. */
__attribute__((noinline)) static void use_locks(void)
{
	while (!is_done)
		PYTHON(void, PyThread_free_lock, void *)(PYTHON(void *, PyThread_allocate_lock, void)());
}

static void *do_jobs(void *main_state)
{
	void *interpreter = PYTHON(void *, PyThreadState_GetInterpreter, void *)(main_state);
	for (int i = 0; i < JOBS; i++) {
		run_with(job_state = PYTHON(void *, PyThreadState_New, void *)(interpreter), "bytes(70000)");
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

static void delete_states(void *main_state)
{
	for (int i = 0; i < JOBS; i++) {
		pthread_barrier_wait(&turn);
		PYTHON(void, PyEval_RestoreThread, void *)(main_state);
		PYTHON(void, PyThreadState_Clear, void *)(job_state);
		PYTHON(void, PyThreadState_Delete, void *)(job_state);
		PYTHON(void *, PyEval_SaveThread, void)();
		run_with(main_state, "filled = [b'x' * n for n in range(100, 600)]");
		pthread_barrier_wait(&turn);
	}
}

int main(int count, char **arguments)
{
	if (count != 3 || !(library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL)))
		return 1;
	PYTHON(void, Py_Initialize, void)();
	void *main_state = PYTHON(void *, PyEval_SaveThread, void)();
	bool lends = strcmp(arguments[2], "lend") == 0;
	pthread_t thread;
	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&thread, NULL, lends ? borrow : do_jobs, main_state);
	if (lends)
		use_locks();
	else
		delete_states(main_state);
	pthread_join(thread, NULL);
	puts("done");
	return 0;
}
