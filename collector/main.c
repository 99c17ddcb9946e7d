/* heaptrack-collector: the daemon that heaptrack starts, one for a whole process tree. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "collector/server/client.h"
#include "collector/server/server.h"
#include "common/process/new_calls.h"

static void prepare_process(void)
{
	/* Each process takes a few descriptors. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* client.h relies on this room. */
	setsockopt(CONTROL_FD, SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 20 }, sizeof(int));
	/* Otherwise glibc raises this limit as it goes, and then keeps the memory of chunks that have been written. */
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	/* But each chunk's buffers grow through the same smaller sizes, which need not be fresh pages every time. */
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* A service manager may send these to every process of a unit. */
	signal(SIGQUIT, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	if (!new_calls_may_try_futex_waitv())
		thread_pools_avoid_waitv();
}

int main(void)
{
	static struct run run;
	struct control_settings *settings = &run.settings;
	int output_fd = -1;
	if (!control_receive_packet(CONTROL_FD, settings, sizeof *settings, &output_fd)) {
		/* If heaptrack has given up before it began, it has said why. */
		if (errno == EBADF || errno == ENOTSOCK)
			fputs("heaptrack-collector: this is started by heaptrack; see heaptrack --help\n", stderr);
		return 2;
	}
	prepare_process();
	if (!settings->raw)
		run.symbolizer = symbolizer_create(
			&(struct symbolizer_options){ *settings->sysroot ? settings->sysroot : NULL,
						      *settings->debug_paths ? settings->debug_paths : NULL,
						      *settings->extra_paths ? settings->extra_paths : NULL });
	struct error err;
	bool served = server_run(&run, output_fd, &err);
	if (!served)
		client_say(CONTROL_FAILURE, "%s", err.text);
	symbolizer_destroy(run.symbolizer);
	return !served;
}
