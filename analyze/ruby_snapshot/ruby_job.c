#include "analyze/ruby_snapshot/ruby_job.h"

#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"

enum { NUDGE_SEARCH_MS = 50 };

static uint64_t find(const struct ruby *ruby, const char *name)
{
	return module_symbol(&ruby->target.modules, ruby->module, name).address;
}

bool ruby_open(struct ruby *ruby, pid_t pid, struct error *err)
{
	*ruby = (struct ruby){ 0 };
	if (!target_open(&ruby->target, pid, err))
		return false;
	ruby->module = modules_defining(&ruby->target.modules, "rb_eval_string");
	if (!ruby->module)
		return fail(err, "%s is not Ruby; leave out --ruby for a snapshot of its native heap",
			    ruby->target.name);
	ruby->evaluate = find(ruby, "rb_eval_string");
	ruby->register_job = find(ruby, "rb_postponed_job_register");
	ruby->is_ruby_thread = find(ruby, "ruby_native_thread_p");
	if (!ruby->register_job || !ruby->is_ruby_thread)
		return fail(err, "the Ruby in %s cannot be given a job from outside; call ObjectSpace.dump_all in it",
			    ruby->target.name);
	return true;
}

void ruby_close(struct ruby *ruby)
{
	target_close(&ruby->target);
}

static bool borrow_ruby_thread(const struct ruby *ruby, const struct search_options *options, struct borrowed *borrowed,
			       struct error *err)
{
	if (!borrow_begin(borrowed, &ruby->target, options, err))
		return false;
	uint64_t answer;
	if (borrow_call(borrowed, &(struct remote_call){ .function = ruby->is_ruby_thread }, &answer, err) &&
	    ((int)answer ||
	     fail(err, "the main thread of %s is not running Ruby; try again once it has started", ruby->target.name)))
		return true;
	borrow_end(borrowed);
	return false;
}

bool ruby_borrow(struct ruby *ruby, struct borrowed *borrowed, struct error *err)
{
	const struct search_options options = { .only_tid = ruby->target.pid,
						.seccomp_remedy = "have the program call ObjectSpace.dump_all itself" };
	return borrow_ruby_thread(ruby, &options, borrowed, err);
}

static uint64_t find_signal_handler(const struct ruby *ruby, struct borrowed *borrowed)
{
	static const int handled_by_ruby[] = { SIGTERM, SIGHUP, SIGINT, SIGUSR2 };
	for (size_t i = 0; i < ARRAY_LENGTH(handled_by_ruby); i++) {
		const struct system_call query = { SYS_rt_sigaction,
						   { handled_by_ruby[i], 0, borrowed->scratch, sizeof(uint64_t) } };
		long result;
		uint64_t handler;
		struct error ignored;
		if (borrow_system_call(borrowed, &query, &result, &ignored) && result == 0 &&
		    target_read(&ruby->target, borrowed->scratch, &handler, sizeof handler) &&
		    modules_at(&ruby->target.modules, handler) == ruby->module)
			return handler;
	}
	return 0;
}

/* Ruby's handler is told of a signal that has neither a trap nor a default action. The main thread then checks for
 * interrupts, finds nothing to do for the signal, and sleeps on. */
static void feign_signal(const struct ruby *ruby, struct borrowed *borrowed)
{
	static const int without_action[] = { SIGURG, SIGWINCH, SIGTTIN };
	for (size_t i = 0; i < ARRAY_LENGTH(without_action); i++) {
		if (borrowed->thread.status.caught_signals & SIGNAL_BIT(without_action[i]))
			continue;
		const struct remote_call call = { .function = find_signal_handler(ruby, borrowed),
						  .arguments = { without_action[i] } };
		uint64_t nothing;
		struct error ignored;
		borrow_call(borrowed, &call, &nothing, &ignored);
		return;
	}
}

/* Ruby's own waits for input take EINTR as a cue to check for interrupts, and then wait for the time that is left. Its
 * waits on condition variables do not return for that. An extension may not expect either, so it is left to sleep. */
static void wake(const struct ruby *ruby, struct borrowed *borrowed)
{
	long call = registers_call(&borrowed->original).number;
	if (borrowed->thread.caller != ruby->module || call < 0)
		return;
	if (machine_call_waits_for_events(call))
		borrow_interrupt_blocked_call(borrowed);
	else
		feign_signal(ruby, borrowed);
}

static bool post_job(const struct ruby *ruby, struct borrowed *borrowed, uint64_t function, uint64_t argument,
		     struct error *err)
{
	const struct remote_call call = { .function = ruby->register_job, .arguments = { 0, function, argument } };
	uint64_t registered;
	if (!borrow_call(borrowed, &call, &registered, err))
		return false;
	if (!(int)registered)
		return fail(err, "the queue of jobs in %s is full; try again", ruby->target.name);
	wake(ruby, borrowed);
	return true;
}

bool ruby_post_code(const struct ruby *ruby, struct borrowed *borrowed, const char *code, struct error *err)
{
	/* The copy is never freed: nothing tells when the VM has done with it. */
	const struct remote_call copy = { .function = modules_libc_function(&ruby->target.modules, "strdup"),
					  .arguments = { borrowed->scratch } };
	uint64_t address;
	if (!borrow_put_text(borrowed, code, err) || !borrow_call(borrowed, &copy, &address, err))
		return false;
	if (!address)
		return fail(err, "%s is out of memory", ruby->target.name);
	return post_job(ruby, borrowed, ruby->evaluate, address, err);
}

void ruby_nudge(struct ruby *ruby)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, ruby->target.pid);
	if (list.tids.count == 0)
		return;
	const struct search_options options = { .only_tid = list.tids.items[ruby->nudges++ % list.tids.count],
						.wait_ms = NUDGE_SEARCH_MS };
	struct borrowed borrowed;
	struct error ignored;
	if (!borrow_ruby_thread(ruby, &options, &borrowed, &ignored))
		return;
	/* The queue is shared, so a thread that comes for a job that does nothing runs ours too. */
	post_job(ruby, &borrowed, modules_libc_function(&ruby->target.modules, "getpid"), 0, &ignored);
	borrow_end(&borrowed);
}
