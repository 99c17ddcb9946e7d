#include "common/process/remote/borrow.h"

#include <errno.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/remote/blocked_call.h"

/* dlopen would free a message that the program has yet to fetch with dlerror, so that is set aside. */
static bool save_thread_variables(struct borrowed *borrowed, struct error *err)
{
	const struct target *target = borrowed->target;
	const struct modules *modules = &target->modules;
	struct stub_state *state = &borrowed->state;
	const struct remote_call locate = { .function = modules_libc_function(modules, "__errno_location") };
	uint64_t errno_address;
	if (!borrow_call(borrowed, &locate, &errno_address, err))
		return false;
	if (!target_read(target, errno_address, &state->errno_value, sizeof(int)))
		return borrow_fail_lost(borrowed, err);
	state->errno_address = errno_address;

	struct remote_symbol errno_symbol = module_symbol(modules, modules->libc, "errno");
	struct remote_symbol message = module_symbol(modules, modules->libc, LIBC_DLERROR_VARIABLE);
	uint64_t message_address = errno_address - errno_symbol.address + message.address, none = 0;
	if (!errno_symbol.size || message.size != sizeof none ||
	    !target_read(target, message_address, &state->dlerror_value, sizeof none))
		return true;
	state->dlerror_address = message_address;
	return (borrow_store_state(borrowed) && target_write(target, message_address, &none, sizeof none)) ||
	       borrow_fail_lost(borrowed, err);
}

static bool is_known_allocator(const struct modules *modules, const struct module *module)
{
	return module_symbol(modules, module, "mallctl").address ||
	       module_symbol(modules, module, "tc_malloc").address ||
	       module_symbol(modules, module, "mi_malloc").address;
}

static bool has_unknown_allocator(const struct modules *modules)
{
	for (size_t i = 0; i < modules->all.count; i++)
		if (modules->all.items[i].role == MODULE_ALLOCATOR &&
		    !is_known_allocator(modules, &modules->all.items[i]))
			return true;
	return modules->program_has_allocator;
}

/* Stopping at every system call makes a long function several times slower. It can run freely if the stub announces
 * its return with a signal, which must be one that does nothing should we be gone. */
static bool choose_announcement(struct borrowed *borrowed, struct error *err)
{
	static const int ignored_by_default[] = { SIGURG, SIGWINCH };
	const struct thread_status *status = &borrowed->thread.status;
	/* An unknown allocator might sleep while it waits for a lock, and we would have to see that. */
	if (blocked_call_has_progress(&borrowed->original) && has_unknown_allocator(&borrowed->target->modules))
		return true;
	long refusal = 0;
	const struct system_call trial = { SYS_tkill, { status->inner_tid, 0 } };
	if (status->seccomp_mode && !borrow_system_call(borrowed, &trial, &refusal, err))
		return false;
	for (size_t i = 0; !refusal && !borrowed->announcement && i < ARRAY_LENGTH(ignored_by_default); i++)
		if (!((status->caught_signals | status->pending_signals) & SIGNAL_BIT(ignored_by_default[i])) &&
		    !borrow_is_forbidden(
			    borrowed, &(struct system_call){ SYS_tkill, { status->inner_tid, ignored_by_default[i] } }))
			borrowed->announcement = ignored_by_default[i];
	return true;
}

bool borrow_begin(struct borrowed *borrowed, const struct target *target, const struct search_options *options,
		  struct error *err)
{
	*borrowed = (struct borrowed){ .target = target };
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &borrowed->own_signal_mask);
	if (!search_safe_thread(target, options, &borrowed->thread, err)) {
		sigprocmask(SIG_SETMASK, &borrowed->own_signal_mask, NULL);
		return false;
	}
	if (takeover_begin(borrowed, err) && save_thread_variables(borrowed, err) &&
	    choose_announcement(borrowed, err) &&
	    (vector_state_reset(borrowed->thread.tracee.tid) || borrow_fail_lost(borrowed, err)))
		return true;
	borrow_end(borrowed);
	return false;
}

void borrow_interrupt_blocked_call(struct borrowed *borrowed)
{
	if (blocked_call_is_pending(&borrowed->original))
		registers_set_result(&borrowed->original, -EINTR);
}

void borrow_end(struct borrowed *borrowed)
{
	if (borrowed->slot.address && takeover_end(borrowed))
		stub_slot_clear(&borrowed->slot, borrowed->target, borrowed->thread.tracee.tid);
	borrowed->parked = false;
	tracee_detach(&borrowed->thread.tracee);
	seccomp_filters_deinit(&borrowed->thread.filters);
	borrowed->held_ns += monotonic_ns() - borrowed->thread.stopped_ns;
	sigprocmask(SIG_SETMASK, &borrowed->own_signal_mask, NULL);
}
