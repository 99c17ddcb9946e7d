// build: -Wl,-z,now
/* Usage: attach_busy MODE. Keeps busy in a way that makes borrowing a thread hard. */
#include "attach_common.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { THREADS = 3, LIVE = 64, TINY_STACK_BYTES = 1024, GUARD_BYTES = 65536, BIG_BYTES = 16 << 20 };

KEEP static long *hammer(size_t bytes)
{
	sink = malloc(bytes);
	return sink;
}

static void *churn(void *unused)
{
	long *live[LIVE] = { 0 };
	for (long round = 0; round % 4096 || !told_to_stop(); round++) {
		long **slot = &live[round % LIVE];
		REQUIRE(!*slot || **slot == round - LIVE);
		free(*slot);
		*slot = hammer(16 + round * 97 % 4000);
		**slot = round;
	}
	for (int i = 0; i < LIVE; i++)
		free(live[i]);
	return unused;
}

static void in_threads(void *(*work)(void *))
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	say("READY\n");
	work(NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void threads(void)
{
	in_threads(churn);
}

static volatile sig_atomic_t stopping;

static void look_for_stop(int signal)
{
	int saved = errno;
	stopping = told_to_stop() ? signal : 0;
	errno = saved;
}

/* So that the loop itself makes no system call at which it could be caught. */
static void watch_from_timer(long period_us)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = look_for_stop }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, period_us }, { 0, period_us } }, NULL);
	say("READY\n");
}

/* All but a millionth of the time is spent clearing memory inside calloc. */
static void always_in_calloc(void)
{
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, 4 * BIG_BYTES);
	for (watch_from_timer(100000); !stopping; free(sink))
		sink = calloc(1, BIG_BYTES);
}

static void always_in_memset(void)
{
	sink = malloc(BIG_BYTES);
	for (watch_from_timer(100000); !stopping;)
		REQUIRE(memset(sink, 1, BIG_BYTES) == sink);
}

static void *load_and_unload(void *unused)
{
	while (!told_to_stop()) {
		void *plugin = dlopen("./attach_plugin.so", RTLD_NOW);
		REQUIRE(plugin);
		((void (*)(void))dlsym(plugin, "plugin_run"))();
		dlclose(plugin);
	}
	return unused;
}

static void dlopen_loop(void)
{
	say("READY\n");
	load_and_unload(NULL);
}

static void dlopen_threads(void)
{
	in_threads(load_and_unload);
}

static void fork_loop(void)
{
	for (say("READY\n"); !told_to_stop();) {
		pid_t child = fork();
		if (child == 0)
			_exit(hammer(100) ? 7 : 1);
		int status;
		REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
	}
}

static void idle(void)
{
	say("READY\n");
	wait_for_stop();
}

/* Other data lies just below the stack. */
static void tiny_stack(void)
{
	static char memory[GUARD_BYTES + TINY_STACK_BYTES];
	static ucontext_t outside, inside;
	memset(memory, 'x', sizeof memory);
	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = memory + GUARD_BYTES, .ss_size = TINY_STACK_BYTES };
	inside.uc_link = &outside;
	makecontext(&inside, idle, 0);
	swapcontext(&outside, &inside);
	for (int i = 0; i < GUARD_BYTES; i++)
		REQUIRE(memory[i] == 'x');
}

static void *outlive_main(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	idle();
	exit(at_stop());
}

static void main_exits(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, outlive_main, (void *)pthread_self());
	pthread_exit(NULL);
}

static atomic_int signals_taken;

static void take_signal(int signal, siginfo_t *info, void *context)
{
	REQUIRE(signal == SIGRTMIN && context && info->si_value.sival_int == signals_taken++);
}

/* A child sends numbered signals: none may be lost, doubled or reordered. */
static void signal_stream(void)
{
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_sigaction = take_signal, .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	pid_t parent = getpid(), child = fork();
	int sent = 0, status;
	for (; child == 0; usleep(50)) {
		if (told_to_stop())
			_exit(sent % 256);
		sent += sigqueue(parent, SIGRTMIN, (union sigval){ sent }) == 0;
	}
	say("READY\n");
	REQUIRE(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == signals_taken % 256);
}

/* Each write is far larger than the pipe, and must go through whole and in order. */
static void large_writes(void)
{
	static int words[1 << 20], received[1024];
	int ends[2], count = sizeof words / sizeof *words, status;
	REQUIRE(pipe(ends) == 0);
	pid_t child = fork();
	close(ends[child == 0]);
	for (int next = 0; child == 0; usleep(100)) {
		ssize_t got = read(ends[0], received, sizeof received);
		if (got <= 0)
			_exit(next);
		for (size_t i = 0; i < got / sizeof *received; i++, next = (next + 1) % count)
			REQUIRE(received[i] == next);
	}
	for (int i = 0; i < count; i++)
		words[i] = i;
	for (say("READY\n"); !told_to_stop();)
		REQUIRE(write(ends[1], words, sizeof words) == sizeof words);
	close(ends[1]);
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "threads", threads },
		{ "calloc", always_in_calloc },
		{ "memset", always_in_memset },
		{ "dlopen", dlopen_loop },
		{ "dlopen_threads", dlopen_threads },
		{ "fork", fork_loop },
		{ "idle", idle },
		{ "tiny_stack", tiny_stack },
		{ "main_exits", main_exits },
		{ "large_writes", large_writes },
		{ "signals", signal_stream },
		{ 0 },
	};
	REQUIRE(argc == 2);
	run_mode(modes, argv);
	return at_stop();
}
