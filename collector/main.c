/* heaptrack-collector: the daemon that heaptrack starts, one for a whole process tree. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "collector/server/server.h"

static void prepare_process(void)
{
	/* Each process takes a few descriptors. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

int main(void)
{
	static struct subject_context context;
	struct control_settings *settings = &context.settings;
	int output_fd = -1;
	if (!control_receive_packet(CONTROL_FD, settings, sizeof *settings, &output_fd)) {
		/* If heaptrack has given up before it began, it has said why. */
		if (errno == EBADF || errno == ENOTSOCK)
			fputs("heaptrack-collector: this is started by heaptrack; see heaptrack --help\n", stderr);
		return 2;
	}
	prepare_process();
	if (!settings->raw)
		context.symbolizer = symbolizer_create(&(struct symbolizer_options){
			unless_empty(settings->sysroot), unless_empty(settings->debug_paths),
			unless_empty(settings->extra_paths) });
	struct error err;
	bool served = server_run(&context, output_fd, &err);
	if (!served)
		control_send_text(CONTROL_FD, CONTROL_FAILURE, "%s", err.text);
	if (context.symbolizer)
		symbolizer_destroy(context.symbolizer);
	return !served;
}
