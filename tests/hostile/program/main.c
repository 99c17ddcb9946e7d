/* Usage: hostile SEED BEHAVIOUR,...     with a file named "board" in the current folder
 *        hostile --list */
#include "hostile.h"

#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 4, MAX_CHAIN = 3, MAX_RESTARTS = 2, EXIT_STATUS = 7, LONGEST_LIFE_SECONDS = 300 };

static struct behaviour {
	const char *name;
	work *run; /* NULL if it concerns the whole program. */
	bool takes_signals, enabled;
} behaviours[] = {
	{ .name = "threads", in_threads },
	{ .name = "cancel", in_cancelled_thread },
	{ .name = "small_stack", on_small_stack, true },
	{ .name = "coroutine", in_coroutine },
	{ .name = "moved_coroutine", in_moved_coroutine, true },
	{ .name = "no_tables", without_tables },
	{ .name = "unmapped_stack", beside_unmapped_stack },
	{ .name = "handler", in_handler, true },
	{ .name = "timer", under_timer, true },
	{ .name = "signal_stack", on_signal_stack, true },
	{ .name = "autodisarm", on_disarmed_stack, true },
	{ .name = "timer_jump", jump_from_timer, true },
	{ .name = "timer_switch", switch_from_timer, true },
	{ .name = "timer_move", move_after_timer, true },
	{ .name = "signal_stream", under_signal_stream, true },
	{ .name = "fork", in_fork },
	{ .name = "raw_fork", in_raw_fork },
	{ .name = "vfork", after_vfork },
	{ .name = "spawn", after_spawn },
	{ .name = "large_environment", spawn_from_small_stack },
	{ .name = "shell", through_shell },
	{ .name = "clone_vm", beside_clone },
	{ .name = "dlopen", in_plugin },
	{ .name = "loader_callback", in_loader_callback },
	{ .name = "timed_waits", in_timed_waits, true },
	{ .name = "ignored_signal", with_ignored_signals, true },
	{ .name = "long_transfer", in_long_transfer, true },
	{ .name = "registers", with_live_registers },
	{ .name = "crowd", in_crowd },
	{ .name = "cancel_sleeper", cancel_sleeper },
	{ .name = "deep", deep_down },
	{ .name = "timer_fork", fork_from_timer, true },
	{ .name = "timer_exit", leave_from_timer, true },
	{ .name = "killed_child", kill_child },
	{ .name = "slow_vfork", in_vfork, true },
	{ .name = "constructor", in_constructor },
	{ .name = "protected_block", with_protected_block },
	{ .name = "odd_calls", with_odd_calls },
	{ .name = "dlmopen", in_other_namespace },
	{ .name = "stop_the_world", stop_other_thread, true },
	{ .name = "protected_frames", under_protected_frames },
	{ .name = "raw_protection", under_raw_protection },
	{ .name = "orphan", as_orphan },
	{ .name = "one_arena" },
	{ .name = "locked_file" },
	{ .name = "drops_preload" },
	{ .name = "busy_exit" },
	{ .name = "exec" },
	{ .name = "main_exits" },
};

struct board *board;
const char *program_path;

static char *seed_word, *behaviour_list;
static unsigned restarts;
static uint64_t restart_at_step = UINT64_MAX, descriptors_at_start;
static int done_pipe[2], locked_fd = -1;

void fail(const char *condition, const char *file, int line)
{
	char text[400];
	const char *slash = strrchr(file, '/');
	int length = snprintf(text, sizeof text, "FAIL %s:%d: %s (errno %d)\n", slash ? slash + 1 : file, line,
			      condition, errno);
	_exit(write(STDERR_FILENO, text, length) == length ? 1 : 2);
}

/* SplitMix64. */
static uint64_t next_random(struct job *job)
{
	uint64_t bits = job->random_state += 0x9e3779b97f4a7c15;
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

unsigned pick(struct job *job, unsigned limit)
{
	return next_random(job) % limit;
}

struct job job_split(struct job *job)
{
	struct job copy = *job;
	copy.random_state = next_random(job);
	return copy;
}

static struct behaviour *find_behaviour(const char *name, size_t length)
{
	for (size_t i = 0; i < LENGTH(behaviours); i++)
		if (strlen(behaviours[i].name) == length && memcmp(behaviours[i].name, name, length) == 0)
			return &behaviours[i];
	fail("the behaviour is known", __FILE__, __LINE__);
}

bool is_enabled(const char *name)
{
	return find_behaviour(name, strlen(name))->enabled;
}

static const struct behaviour *pick_behaviour(struct job *job)
{
	const struct behaviour *chosen = NULL;
	unsigned seen = 0;
	for (const struct behaviour *each = behaviours; each < behaviours + LENGTH(behaviours); each++)
		if (each->enabled && each->run && !(each->takes_signals && job->signals_are_taken) &&
		    pick(job, ++seen) == 0)
			chosen = each;
	return chosen;
}

void proceed(struct job *job)
{
	struct job inner = job_split(job);
	const struct behaviour *behaviour = inner.behaviours_left ? pick_behaviour(&inner) : NULL;
	if (behaviour) {
		inner.behaviours_left--;
		inner.signals_are_taken |= behaviour->takes_signals;
		behaviour->run(&inner);
	} else {
		use_heap(&inner);
		use_mappings(&inner);
		nap(&inner);
		use_heap(&inner);
	}
	signals_check_mask();
}

void command_init(struct command *command, struct job *job)
{
	char(*numbers)[24] = command->numbers;
	*command = (struct command){ .words = { (char *)program_path, numbers[0], behaviour_list, "child", numbers[1],
						numbers[2] } };
	snprintf(numbers[0], sizeof *numbers, "%" PRIu64, next_random(job));
	snprintf(numbers[1], sizeof *numbers, "%u", board->children_are_recorded ? job->window : 0);
	snprintf(numbers[2], sizeof *numbers, "%u", job->behaviours_left);
}

static unsigned enter_window(void)
{
	for (uint64_t window; (window = board->window) % 2;) {
		board->counted_steps_running++;
		if (board->window == window)
			return window;
		board->counted_steps_running--;
	}
	return 0;
}

static bool claim_step(void)
{
	uint64_t begun = board->steps_begun;
	while (begun < board->step_limit)
		if (atomic_compare_exchange_weak(&board->steps_begun, &begun, begun + 1))
			return true;
	return false;
}

static void take_steps(struct job *job)
{
	while (!board->stop && board->steps_done < restart_at_step) {
		if (claim_step()) {
			job->window = enter_window();
			job->behaviours_left = 1 + pick(job, MAX_CHAIN);
			proceed(job);
			board->counted_steps_running -= job->window != 0;
			board->steps_done++;
		}
		nap(job);
	}
	REQUIRE(write(done_pipe[1], "", 1) == 1);
}

static uint64_t open_descriptors(void)
{
	uint64_t open = 0;
	for (int fd = 0; fd < 64; fd++)
		open |= (uint64_t)(fcntl(fd, F_GETFD) >= 0) << fd;
	return open;
}

/* A process loses such a lock when it closes any descriptor of the file. */
static void lock_own_file(void)
{
	locked_fd = open(program_path, O_RDONLY | O_CLOEXEC);
	REQUIRE(locked_fd >= 0 &&
		fcntl(locked_fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_start = getpid(), .l_len = 1 }) == 0);
}

static bool still_has_lock(void)
{
	struct flock query = { .l_type = F_WRLCK, .l_start = getpid(), .l_len = 1 };
	return fcntl(locked_fd, F_OFD_GETLK, &query) == 0 && query.l_type == F_RDLCK;
}

static void print_counts(void)
{
	for (unsigned window = 1; window < MAX_WINDOWS; window += 2) {
		for (unsigned site = 0; site < SITE_COUNT; site++) {
			const struct site_count *count = &board->counts[window][site];
			printf("bytes %u %u %" PRIu64 " %" PRIu64 "\n", window, site, count->allocated_bytes,
			       count->live_bytes);
			for (unsigned route = 0; route < ROUTE_COUNT; route++)
				for (unsigned path = 0; path < PATH_LIMIT; path++)
					if (count->calls[route][path])
						printf("calls %u %u %u %u %" PRIu64 "\n", window, site, route, path,
						       count->calls[route][path]);
		}
	}
}

static void work_for_ever(struct job *job)
{
	job->window = 0;
	for (;;) {
		use_heap(job);
		use_mappings(job);
		if (pick(job, 8) == 0)
			nap(job);
	}
}

static _Noreturn void finish(struct job *job)
{
	static struct task straggler = { .run = work_for_ever };
	straggler.job = job_split(job);
	if (is_enabled("busy_exit")) {
		thread_start(&straggler, ROOMY_STACK_BYTES);
		nap(job);
	}
	if (!board->stop) {
		char number[24];
		snprintf(number, sizeof number, "%u", restarts + 1);
		execl(program_path, program_path, seed_word, behaviour_list, "restart", number, NULL);
		fail("exec works", __FILE__, __LINE__);
	}
	REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
	/* heaptrack keeps a descriptor of a locked file that it has looked into, since closing it would end the lock.
	 */
	REQUIRE(locked_fd < 0 ? open_descriptors() == descriptors_at_start : still_has_lock());
	print_counts();
	REQUIRE(puts("OK") >= 0 && fflush(stdout) == 0);
	if (pick(job, 4) == 0)
		_exit(EXIT_STATUS);
	exit(EXIT_STATUS);
}

static void lead_workers(struct job *job)
{
	struct task tasks[MAX_WORKERS];
	pthread_t workers[MAX_WORKERS];
	bool works_too = pick(job, 2);
	unsigned count = pick(job, MAX_WORKERS) + !works_too;
	for (unsigned i = 0; i < count; i++) {
		tasks[i] = (struct task){ job_split(job), take_steps };
		workers[i] = thread_start(&tasks[i], ROOMY_STACK_BYTES);
	}
	board->pid = getpid();
	if (works_too)
		take_steps(job);
	sleep_until_readable(job, done_pipe[0]);
	for (unsigned i = 0; i < count; i++)
		thread_join(workers[i]);
	finish(job);
}

static void set_up(char **argv)
{
	program_path = argv[0];
	seed_word = argv[1];
	behaviour_list = argv[2];
	for (const char *name = behaviour_list; *name; name += *name == ',') {
		size_t length = strcspn(name, ",");
		find_behaviour(name, length)->enabled = true;
		name += length;
	}
	int fd = open("board", O_RDWR);
	REQUIRE(fd >= 0 && ftruncate(fd, sizeof *board) == 0);
	board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	REQUIRE(board != MAP_FAILED && close(fd) == 0);
	/* A runner that is killed cannot say stop. */
	alarm(LONGEST_LIFE_SECONDS);
	signals_init();
	memory_init();
	if (is_enabled("one_arena"))
		mallopt(M_ARENA_MAX, 1);
	disown_kept_blocks();
	/* glibc loads its unwinder at the first use, which must not come while another thread forks. */
	void *frame;
	if (is_enabled("cancel") || is_enabled("cancel_sleeper") || is_enabled("main_exits"))
		backtrace(&frame, 1);
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		for (size_t i = 0; i < LENGTH(behaviours); i++)
			puts(behaviours[i].name);
		return 0;
	}
	set_up(argv);
	static struct task leader = { .run = lead_workers };
	struct job *job = &leader.job;
	job->random_state = strtoull(seed_word, NULL, 10);
	if (argc == 6) {
		job->window = strtoul(argv[4], NULL, 10);
		job->behaviours_left = strtoul(argv[5], NULL, 10);
		route_plain(job, proceed);
		return 0;
	}
	if (is_enabled("drops_preload") && getenv("LD_PRELOAD")) {
		REQUIRE(unsetenv("LD_PRELOAD") == 0);
		execv(program_path, argv);
		fail("exec works", __FILE__, __LINE__);
	}
	if (is_enabled("locked_file"))
		lock_own_file();
	restarts = argc == 5 ? strtoul(argv[4], NULL, 10) : 0;
	job->random_state += (uint64_t)restarts << 32;
	if (is_enabled("exec") && restarts < MAX_RESTARTS)
		restart_at_step = board->steps_done + 1 + pick(job, 20);
	REQUIRE(pipe2(done_pipe, O_CLOEXEC) == 0);
	descriptors_at_start = open_descriptors();
	if (is_enabled("main_exits")) {
		thread_start(&leader, ROOMY_STACK_BYTES);
		pthread_exit(NULL);
	}
	route_plain(job, lead_workers);
}
