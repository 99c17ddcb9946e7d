/* The moments in a process's life at which the library acts: loading, attach and fork. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "preload/hooks/environment.h"
#include "preload/hooks/exit.h"
#include "preload/platform/hook.h"
#include "preload/platform/image.h"
#include "preload/platform/redirect.h"
#include "preload/platform/sandbox.h"
#include "preload/record/interrupted_fork.h"
#include "preload/record/modules.h"
#include "preload/record/recorder.h"
#include "preload/unwind/libunwind.h"

/* Looked up under the loader's lock, for use at each attach. */
static const char *(*default_suppressions)(void);

static void find_default_suppressions(void)
{
	struct image program;
	ElfW(Sym) *symbol = image_read(image_loader->r_map, &program)
				    ? image_find_symbol(&program, "__lsan_default_suppressions")
				    : NULL;
	if (symbol)
		default_suppressions = image_symbol_address(&program, symbol);
}

static void send_suppressions(void)
{
	for (const char *text = default_suppressions ? default_suppressions() : NULL; text && *text;) {
		size_t length = strcspn(text, "\n");
		if (length && length <= WIRE_MAX_TEXT_BYTES)
			recorder_note(WIRE_TEXT, WIRE_TEXT_SUPPRESSION, text, length);
		text += length + (text[length] != '\0');
	}
}

/* What the loader allocates for it is not the program's. */
static const char *load_libunwind_if_chosen(bool may_open)
{
	struct thread *thread = recorder_thread();
	if (!thread || !(recording_inheritance.flags & WIRE_LIBUNWIND) || libunwind_is_ready())
		return NULL;
	thread->quiet = true;
	epoch_advance();
	const char *problem = libunwind_load(may_open);
	thread->quiet = false;
	epoch_advance();
	return problem;
}

static void note_missing(const char *start, const char *cause)
{
	char text[300] = "";
	char *end = stpcpy(text, start);
	memcpy(end, cause, strnlen(cause, text + sizeof text - 1 - end));
	recorder_note_text(WIRE_TEXT_MISSING, text);
}

static void describe_process(bool is_forked)
{
	if (!recorder_thread())
		return;
	const char *problem = load_libunwind_if_chosen(!is_forked);
	if (problem)
		note_missing("stacks come from the default walker, since libunwind cannot be used: ", problem);
	if (hook_setting.built_in_problem)
		note_missing("its built-in allocator is not recorded, since ", hook_setting.built_in_problem);
	else if (hook_setting.allocator_built_in && !hook_setting.built_in_is_hooked)
		recorder_note_text(
			WIRE_TEXT_MISSING,
			"the program defines malloc itself, so only the calls that it passes on are recorded");
	if (hook_setting.redirection_failed)
		recorder_note_text(WIRE_TEXT_MISSING,
				   "some calls could not be redirected to heaptrack, and are not recorded");
	if (libc_shortcoming())
		recorder_note_text(WIRE_TEXT_MISSING, libc_shortcoming());
	send_suppressions();
}

static void expect_forked_child(int count)
{
	if (recording_inheritance.flags & WIRE_FOLLOW_CHILDREN)
		recording_expect_child(count);
}

static void before_fork(void)
{
	interrupted_fork_prepare();
	expect_forked_child(1);
}

/* The handlers of pthread_atfork are not told of a failure. */
HOOK(HOOK_ANY, pid_t, fork, void)
{
	pid_t child = REAL(fork)();
	if (child < 0)
		expect_forked_child(-1);
	return child;
}

/* This one runs no handlers. Its child joins the recording at its first allocation. */
HOOK(HOOK_ANY, pid_t, _Fork, void)
{
	interrupted_fork_prepare();
	return (pid_t)interrupted_fork_finish(REAL(_Fork)());
}

/* A child that is forked meanwhile has only some calls redirected, and does it all again. */
static _Atomic bool is_redirecting;

static bool allocators_need_redirection(void)
{
	return hook_setting.awaits_entries || is_redirecting;
}

/* For where the allocators' entries could not be hooked. The loader's list stands still during a callback like this. */
static int redirect_allocators(UNUSED struct dl_phdr_info *module, UNUSED size_t bytes, UNUSED void *context)
{
	is_redirecting = true;
	hook_setting.awaits_entries = false;
	redirect_to_hooks();
	is_redirecting = false;
	return 1;
}

/* A child would join at its first allocation anyway, but by then the collector might have left. */
static void after_fork_in_child(void)
{
	interrupted_fork_finish_in_child();
	if (allocators_need_redirection() && recorder_thread())
		redirect_allocators(NULL, 0, NULL);
	describe_process(true);
}

/* Each module's initialiser calls this if anyone defines it. So a built-in allocator is hooked before the constructors
 * of other libraries use it, most of which run before ours. */
__attribute__((visibility("default"))) void start_early(void) __asm__("__gmon_start__");

void start_early(void)
{
	if (!hook_setting.resolved)
		recorder_thread();
}

__attribute__((constructor)) static void when_loaded(int argument_count, char **arguments)
{
	if (libc_is_foreign()) {
		hooks_resolve();
		return;
	}
	/* This comes first because musl allocates for it, which must not be recorded. */
	libc_at_fork(before_fork, interrupted_fork_finish_in_parent, after_fork_in_child);
	struct sender *sender = recorder_enter(CALL_FRAME);
	if (sender) {
		modules_announce_all(sender);
		sender_release(sender);
	}
	environment_hide_library();
	environment_prepare_for_go(argument_count, arguments);
	find_default_suppressions();
	describe_process(false);
	exit_prepare();
}

/* Before an attach, for each seccomp filter that could kill the process. */
__attribute__((visibility("default"))) void heaptrack_note_filter(struct sock_filter *code, unsigned short length)
{
	sandbox_add(&(struct sock_fprog){ length, code });
}

/* The session may be changed. */
__attribute__((visibility("default"))) int heaptrack_attach(char *session)
{
	if (strlen(session) > SESSION_TRANSPORT_AT && session[SESSION_TRANSPORT_AT] == SESSION_SHARED &&
	    !sandbox_allows_shared_memory())
		session[SESSION_TRANSPORT_AT] = SESSION_FIFO_IN_SANDBOX;
	enum attach_result result = recording_attach(session);
	if (result != ATTACH_OK)
		return result;
	if (allocators_need_redirection())
		dl_iterate_phdr(redirect_allocators, NULL);
	describe_process(false);
	void *entries[] = { hooks_real("malloc"), hooks_real("calloc"), hooks_real("realloc"), hooks_real("free") };
	if (!hook_setting.preloaded && !hook_setting.libraries_are_hooked)
		recorder_note(WIRE_BYPASS, 0, entries, sizeof entries);
	return result;
}
