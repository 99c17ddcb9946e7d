#include "common/symbols/fork_server.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/base/macros.h"
#include "common/process/own_filter.h"
#include "common/symbols/worker.h"

enum {
	/* Enough to give way to the profiled program. At the lowest priority a busy machine would starve the workers,
	 * and the end of the run waits for them. */
	WORKER_NICENESS = 5,
	END_OF_WORK_SIGNAL = SIGALRM,
	SERVER_SOCKET = 3,
	REQUEST_FDS = 3, /* The stream, then the file and the root where the request has them. */
};

struct spawn_request {
	bool with_dwarf, has_file, has_root;
	uint8_t build_id_bytes, build_id[BUILD_ID_MAX_BYTES];
	char path[PATH_MAX];
};

union descriptor_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(REQUEST_FDS * sizeof(int))];
};

/* Returns the number of descriptors, or -1 at the end. */
static int receive_request(struct spawn_request *request, int fds[REQUEST_FDS])
{
	union descriptor_message control;
	struct msghdr message = { .msg_iov = &(struct iovec){ request, sizeof *request },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	if (TEMP_FAILURE_RETRY(recvmsg(SERVER_SOCKET, &message, 0)) != sizeof *request)
		return -1;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (!header)
		return 0;
	memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
	return (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
}

static void run_worker(const struct symbolizer_options *options, const struct spawn_request *request,
		       const int fds[REQUEST_FDS], pid_t server)
{
	close(SERVER_SOCKET);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != server)
		return;
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct module_source source = { .path = request->path,
					.build_id = request->build_id,
					.build_id_bytes = request->build_id_bytes,
					.file_fd = request->has_file ? fds[1] : -1,
					.root_fd = request->has_root ? fds[1 + request->has_file] : -1 };
	worker_serve(fds[0], options, &source, request->with_dwarf);
}

/* Whoever waits for the end of the collector's output or recording must not wait for us. */
static void keep_only_socket(int socket)
{
	dup2(socket, SERVER_SOCKET);
	int null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd < SERVER_SOCKET; fd++)
		dup2(null >= 0 ? null : SERVER_SOCKET, fd);
	descriptors_close_from(SERVER_SOCKET + 1);
}

/* systemd's filters often kill for these calls, as part of @resources. */
static void give_way_to_program(void)
{
	static const struct needed_call calls[] = {
		NEEDED_CALL(getpriority, PRIO_PROCESS),
		NEEDED_CALL(setpriority, PRIO_PROCESS, 0, VARIES),
		NEEDED_CALL(sched_setscheduler, 0, SCHED_BATCH, VARIES),
		{ .name = "" },
	};
	const char *forbidden;
	/* Under systemd the trial would be likely to fail, and to leave a report of that in the journal. */
	if ((getenv("INVOCATION_ID") && own_filter_count()) ||
	    !own_filter_allows((const struct needed_call *const[]){ calls, NULL }, &forbidden))
		return;
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + WORKER_NICENESS);
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
}

static void prepare_server(void)
{
	setpgid(0, 0);
	prctl(PR_SET_NAME, "heaptrack-names");
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, number == SIGCHLD ? SIG_IGN : SIG_DFL);
	/* A service manager sends these to every process of a unit, and the last names are looked up after that. */
	static const int for_the_service[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
	for (size_t i = 0; i < ARRAY_LENGTH(for_the_service); i++)
		signal(for_the_service[i], SIG_IGN);
	sigset_t terminate;
	sigemptyset(&terminate);
	sigaddset(&terminate, END_OF_WORK_SIGNAL);
	sigprocmask(SIG_SETMASK, &terminate, NULL);
	give_way_to_program();
}

static void run_server(const struct symbolizer_options *options)
{
	pid_t self = getpid();
	struct spawn_request request;
	int fds[REQUEST_FDS] = { 0 };
	for (int count; (count = receive_request(&request, fds)) >= 0;) {
		pid_t worker = count == 1 + request.has_file + request.has_root ? fork() : -1;
		if (worker == 0) {
			run_worker(options, &request, fds, self);
			return;
		}
		if (worker < 0 && count)
			send(fds[0], &(struct reply_header){ .body_bytes = REPLY_NO_WORKER },
			     sizeof(struct reply_header), MSG_NOSIGNAL);
		while (count)
			close(fds[--count]);
	}
	/* Reaping the workers here leaves no zombies to a container's first process, which may never reap. */
	if (kill(-self, END_OF_WORK_SIGNAL) == 0)
		wait(NULL);
}

void fork_server_init(struct fork_server *server, const struct symbolizer_options *options)
{
	*server = (struct fork_server){ .socket = -1 };
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return;
	pid_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		keep_only_socket(ends[1]);
		prepare_server();
		run_server(options);
		_exit(0);
	}
	close(ends[1]);
	if (pid > 0)
		server->socket = ends[0];
	else
		close(ends[0]);
}

void fork_server_deinit(struct fork_server *server)
{
	cleanup_close(&server->socket);
}

int fork_server_spawn(struct fork_server *server, const struct module_source *source, bool with_dwarf)
{
	int ends[2];
	if (server->socket < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return -1;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];

	struct spawn_request request = { with_dwarf, source->file_fd >= 0, source->root_fd >= 0,
					 .build_id_bytes = source->build_id_bytes };
	memcpy(request.build_id, source->build_id, source->build_id_bytes);
	snprintf(request.path, sizeof request.path, "%s", source->path);
	int fds[REQUEST_FDS] = { theirs, request.has_file ? source->file_fd : source->root_fd, source->root_fd };
	size_t fd_bytes = (1 + request.has_file + request.has_root) * sizeof(int);

	union descriptor_message control = { .room = { 0 } };
	control.header =
		(struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), fds, fd_bytes);
	struct msghdr message = { .msg_iov = &(struct iovec){ &request, sizeof request },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_SPACE(fd_bytes) };
	return TEMP_FAILURE_RETRY(sendmsg(server->socket, &message, MSG_NOSIGNAL)) < 0 ? -1 : take_fd(&ours);
}
