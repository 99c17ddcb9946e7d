/* Usage: attach_entries MODE. Leans on what hooking the allocator at its entries must leave intact. */
#include "attach_common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>

#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

enum { PARKED_THREADS = 12, MOST_STEPS = 40, TRAP_FLAG = 0x100, PAGE_BYTES = 4096 };

struct table {
	void *(*get)(size_t);
	void (*put)(void *);
};

/* Right answer: 200 calls, 100000 bytes leaked. */
SITE void through_pointers(const volatile struct table *table)
{
	for (int i = 0; i < 100; i++) {
		sink = table->get(1000);
		table->put(sink = malloc(77));
	}
}

static void stored(void)
{
	volatile struct table *table = malloc(sizeof *table);
	*table = (struct table){ malloc, free };
	say("READY\n");
	wait_for_stop();
	through_pointers(table);
	if (table->get == malloc && table->put == free && dlsym(RTLD_DEFAULT, "free") == (void *)free)
		say("same pointers\n");
}

/* As systemd's MemoryDenyWriteExecute does. */
static void no_new_code(void)
{
	enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
	REQUIRE(prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) == 0);
	stored();
}

static atomic_int parked_count;
static _Thread_local int steps, steps_before_parking;

SITE void map_in_handler(void)
{
	REQUIRE(mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

#ifdef __aarch64__
/* A program cannot step itself here, so it puts a breakpoint on one instruction of the trampoline. */
static uint32_t *breakpoint, displaced;

static void replace(uint32_t *instruction, uint32_t bits)
{
	long page_bytes = sysconf(_SC_PAGESIZE);
	REQUIRE(mprotect((void *)((long)instruction & -page_bytes), page_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) ==
		0);
	*instruction = bits;
	__builtin___clear_cache((char *)instruction, (char *)(instruction + 1));
}

static void take_step(int signal, siginfo_t *info, void *context)
{
	REQUIRE(signal == SIGTRAP && info->si_addr == breakpoint && context);
	map_in_handler();
	replace(breakpoint, displaced);
	steps++;
}

static bool is_branch(uint32_t instruction)
{
	return instruction >> 26 == 5;
}

/* Each thread waits for the attach, and then takes its turn. */
SITE void step_into_malloc(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	void *(*volatile function)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
	parked_count++;
	pthread_mutex_lock(&lock);
	wait_for_stop();
	uint32_t *jump = (uint32_t *)function + !is_branch(*(uint32_t *)function);
	REQUIRE(is_branch(*jump));
	/* The way to the hook takes four words, and the real function ends in a branch. */
	uint32_t *trampoline = jump + ((int32_t)(*jump << 6) >> 6), *last = trampoline + 4;
	while (!is_branch(*last))
		last++;
	breakpoint = trampoline + (steps_before_parking - 1) % (last + 1 - trampoline);
	if ((displaced = *breakpoint)) {
		replace(breakpoint, 0xd4200000); /* brk 0 */
		free(memset(sink = function(100), 1, 100));
		REQUIRE(steps == 1);
	}
	pthread_mutex_unlock(&lock);
}
#else
static bool is_in_heaptrack(void *address)
{
	struct dl_find_object found;
	return _dl_find_object(address, &found) == 0 &&
	       strstr(*((char **)found.dlfo_link_map + 1), "heaptrack_preload");
}

/* Runs after each instruction, until the thread comes to the hook. That may block signals, which a trap must not meet.
 */
static void take_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	REQUIRE(signal == SIGTRAP && info->si_code == TRAP_TRACE);
	if (++steps == steps_before_parking) {
		parked_count++;
		wait_for_stop();
	}
	if (steps >= steps_before_parking)
		map_in_handler();
	if (steps == MOST_STEPS || is_in_heaptrack((void *)registers[REG_RIP]))
		registers[REG_EFL] &= ~TRAP_FLAG;
}

SITE void step_into_malloc(void)
{
	void *(*volatile function)(size_t) = malloc;
	free(function(100));
	__asm__ volatile("pushf; .cfi_adjust_cfa_offset 8; orl %0, (%%rsp); popf; .cfi_adjust_cfa_offset -8"
			 :
			 : "i"(TRAP_FLAG)
			 : "cc", "memory");
	char *block = function(100);
	free(memset(sink = block, 1, 100));
}
#endif

static void *park(void *count)
{
	steps_before_parking = (int)(long)count;
	step_into_malloc();
	return NULL;
}

/* A signal handler holds a thread at each of the first instructions of malloc. */
static void parked(void)
{
	pthread_t threads[PARKED_THREADS];
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = take_step, .sa_flags = SA_SIGINFO }, NULL);
	for (long i = 0; i < PARKED_THREADS; i++)
		pthread_create(&threads[i], NULL, park, (void *)(i + 1));
	while (parked_count < PARKED_THREADS)
		usleep(1000);
	say("READY\n");
	wait_for_stop();
	for (int i = 0; i < PARKED_THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *fill_cache(void *unused)
{
	for (int i = 0; i < 100; i++)
		free(sink = realloc(sink = malloc(16 * i), 16 * i + 100));
	return unused;
}

/* Frees nothing that is older than the attach. */
static void threads_end(void)
{
	say("READY\n");
	wait_for_stop();
	pthread_t thread;
	pthread_create(&thread, NULL, fill_cache, NULL);
	pthread_join(thread, NULL);
}

/* Leaves no room for a trampoline below libc. */
static void crowded(void)
{
	for (size_t bytes = (size_t)4 << 30; bytes >= PAGE_BYTES; bytes /= 2)
		for (int i = 0; i < 4; i++)
			REQUIRE(mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) !=
				MAP_FAILED);
	stored();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "stored", stored },           { "no_new_code", no_new_code }, { "parked", parked },
		{ "threads_end", threads_end }, { "crowded", crowded },         { 0 },
	};
	REQUIRE(argc == 2);
	run_mode(modes, argv);
	return at_stop();
}
