#include "injector/attach/attach.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "injector/attach/group.h"
#include "injector/attach/status_line.h"
#include "injector/command/messages.h"

/* From now on these signals wait in the descriptor. Under nohup, a hang-up stays ignored. */
static int catch_signals(const struct options *options)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (options->rotate_ms)
		sigaddset(&signals, SIGUSR1);
	struct sigaction hang_up;
	if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	int fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (fd >= 0)
		sigprocmask(SIG_BLOCK, &signals, NULL);
	return fd;
}

static int take_signal(int signal_fd)
{
	struct signalfd_siginfo info;
	return read(signal_fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

static void announce(const struct group *group, uint64_t start_ns)
{
	const struct options *options = group->session.options;
	char ending[64] = "Ctrl-C detaches", others[64] = "";
	if (options->duration_ms)
		snprintf(ending, sizeof ending, "recording for %s", format_duration(options->duration_ms).text);
	if (group->attached_count > 1)
		snprintf(others, sizeof others, " and %zu more", group->attached_count - 1);
	say("attached to %s%s in %.0f ms, holding one thread %s %.1f ms; %s", group->first_name, others,
	    (double)(monotonic_ns() - start_ns) / 1e6, *others ? "of each for up to" : "for",
	    (double)group->longest_hold_ns / 1e6, ending);
}

static void mention_left_out(struct session *session, size_t count, const struct buffer *names)
{
	if (!count)
		return;
	AUTO_FREE char *text =
		must_format("%zu running child %s left out: %s; add --tree to record %s too", count,
			    count == 1 ? "process is" : "processes are", names->bytes, count == 1 ? "it" : "them");
	say("%s", text);
	session_add_note(session, "%s.", text);
}

static void wait_for_end(struct group *group, int signal_fd, uint64_t start_ns)
{
	struct session *session = &group->session;
	AUTO(status_line_deinit) struct status_line line;
	status_line_init(&line, options_show_progress(session->options));
	for (;;) {
		bool was_gathering = group->is_gathering;
		int wait_ms = group_advance(group);
		if (was_gathering && !group->is_gathering)
			announce(group, start_ns);
		if (session->done)
			return;
		struct pollfd sources[2 + GROUP_MOST_WORKERS] = { { signal_fd, POLLIN, 0 },
								  { session->control_fd, POLLIN, 0 } };
		size_t source_count = 2 + group_sources(group, sources + 2);
		if (!group->is_gathering)
			status_line_show(&line);
		poll(sources, source_count, wait_ms);
		status_line_clear(&line);
		if (sources[0].revents && take_signal(signal_fd) == SIGUSR1) {
			session_rotate(session);
		} else if (sources[0].revents) {
			session_detach(session);
			return;
		}
		if (sources[1].revents && session_receive(session) == CONTROL_PROGRESS)
			status_line_update(&line, session->progress_pid, &session->progress);
	}
}

int attach_run(const struct options *options)
{
	uint64_t start_ns = monotonic_ns();
	struct error err;
	AUTO(group_deinit) struct group group;
	if (!group_init(&group, options, &err)) {
		say("%s", err.text);
		return EXIT_RECORDING_FAILED;
	}
	/* Before the attach, since the children that come after it are recorded. */
	AUTO(buffer_deinit) struct buffer left_out = { 0 };
	size_t left_out_count =
		options->tree || options->no_children ? 0 : selection_describe_left_out(&group.selection, &left_out);
	AUTO_CLOSE int signal_fd = catch_signals(options);
	if (!group_attach_first(&group))
		return EXIT_RECORDING_FAILED;
	mention_left_out(&group.session, left_out_count, &left_out);
	wait_for_end(&group, signal_fd, start_ns);
	if (group.is_gathering)
		say("the recording ended before all processes were reached; it has %zu of them", group.attached_count);
	if (group.refused_count)
		say("%zu %s refused, as listed above, and %s in no figure", group.refused_count,
		    group.refused_count == 1 ? "process was" : "processes were",
		    group.refused_count == 1 ? "is" : "are");
	return session_finish(&group.session) ? 0 : EXIT_RECORDING_FAILED;
}
