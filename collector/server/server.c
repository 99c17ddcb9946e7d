#include "collector/server/server.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "collector/server/family.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* Anyone can connect to an abstract socket, so silent callers must not pile up. */
enum { MOST_CALLERS = 512 };

struct server {
	struct family family;
	int signal_fd;
	int spare_fd;       /* Given up for a moment, to turn a caller away when no descriptor is left. */
	ARRAY(int) callers; /* Connected, but not yet heard; the oldest first. */
	bool has_client;
	uint64_t detach_ms; /* 0 for never. */
};

static bool watch(const struct server *server, int fd)
{
	return epoll_ctl(server->family.poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, .data.fd = fd }) ==
	       0;
}

static int take_caller(struct server *server, size_t index)
{
	int fd = server->callers.items[index];
	epoll_ctl(server->family.poll_fd, EPOLL_CTL_DEL, fd, NULL);
	memmove(&server->callers.items[index], &server->callers.items[index + 1],
		(--server->callers.count - index) * sizeof fd);
	return fd;
}

static void hear_caller(struct server *server, size_t index)
{
	const struct control_settings *settings = &server->family.context->settings;
	AUTO_CLOSE int fd = take_caller(server, index);
	struct wire_hello hello;
	struct ucred peer;
	if (!control_receive_packet(fd, &hello, sizeof hello, NULL) ||
	    memcmp(hello.password, settings->session + SESSION_PROCESS_PASSWORD_AT, sizeof hello.password) != 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) != 0)
		return;
	if (hello.version != WIRE_VERSION) {
		subject_send_welcome(settings, fd, ATTACH_OTHER_VERSION, -1);
		return;
	}
	if (settings->duration_ms && !server->family.first_has_joined)
		server->detach_ms = monotonic_ms() + settings->duration_ms;
	family_admit(&server->family, peer.pid, take_fd(&fd));
}

/* A caller that stayed in the backlog would wait for us, and epoll would report it again at once. */
static void make_room_or_turn_away(struct server *server, int listener_fd)
{
	enum { PAUSE_US = 10000 };
	if (server->callers.count) {
		hear_caller(server, 0);
		return;
	}
	control_send_text(CONTROL_FD, CONTROL_WARNING, "some processes are not recorded: %s (see ulimit -n)",
			  strerror(errno));
	cleanup_close(&server->spare_fd);
	int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
	cleanup_close(&fd);
	server->spare_fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0)
		usleep(PAUSE_US);
}

static void accept_caller(struct server *server, int listener_fd)
{
	int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
			make_room_or_turn_away(server, listener_fd);
		return;
	}
	if (server->callers.count == MOST_CALLERS)
		hear_caller(server, 0);
	*ARRAY_APPEND(&server->callers) = fd;
	watch(server, fd);
}

static void part_from_client(struct server *server)
{
	epoll_ctl(server->family.poll_fd, EPOLL_CTL_DEL, CONTROL_FD, NULL);
	shutdown(CONTROL_FD, SHUT_RDWR);
	server->has_client = false;
}

static void hear_client(struct server *server)
{
	struct control_message message;
	if (!control_receive_packet(CONTROL_FD, &message, sizeof message, NULL)) {
		part_from_client(server);
		if (server->family.context->settings.attached)
			family_detach(&server->family);
		else
			family_lose_client(&server->family);
	} else if (message.kind == CONTROL_EXITED) {
		family_note_client_child_ended(&server->family, message.wait_status);
	} else {
		family_detach(&server->family);
	}
}

static void handle(struct server *server, int fd)
{
	struct signalfd_siginfo signal_info;
	eventfd_t finished;
	if (fd == CONTROL_FD) {
		hear_client(server);
	} else if (fd == CONTROL_ABSTRACT_LISTENER_FD || fd == CONTROL_FILE_LISTENER_FD) {
		accept_caller(server, fd);
	} else if (fd == server->signal_fd) {
		if (read(fd, &signal_info, sizeof signal_info) > 0)
			family_detach(&server->family);
	} else if (fd == server->family.context->finished_fd) {
		eventfd_read(fd, &finished);
		family_collect(&server->family);
	} else if (!family_note_death(&server->family, fd)) {
		for (size_t i = server->callers.count; i-- > 0;)
			if (server->callers.items[i] == fd)
				hear_caller(server, i);
	}
}

static void remove_socket_file(const struct control_settings *settings)
{
	if (settings->session[SESSION_PATH_AT])
		unlink(settings->session + SESSION_PATH_AT);
}

/* Returns how long to wait, with -1 for no limit and 0 once all is over. */
static int settle(struct server *server)
{
	struct family *family = &server->family;
	uint64_t now_ms = monotonic_ms();
	if (server->detach_ms && now_ms >= server->detach_ms) {
		server->detach_ms = 0;
		family_detach(family);
	}
	uint64_t wait_ms = server->detach_ms ? server->detach_ms - now_ms : UINT64_MAX;
	if (family->first_has_ended && !family_is_finishing(family)) {
		uint64_t child_ms = family_awaits_child_ms(family);
		bool over = !child_ms && !family->members.count;
		if (over)
			remove_socket_file(&family->context->settings);
		if (!child_ms && server->has_client) {
			family_report(family);
			part_from_client(server);
		}
		wait_ms = over ? 0 : MIN(wait_ms, child_ms ?: UINT64_MAX);
	}
	return wait_ms == UINT64_MAX ? -1 : (int)MIN(wait_ms, INT_MAX);
}

static int open_signal_fd(void)
{
	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGHUP);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	return signalfd(-1, &endings, SFD_CLOEXEC);
}

static bool serve(struct subject_context *context, int signal_fd, int output_fd, struct error *err)
{
	const struct control_settings *settings = &context->settings;
	AUTO_CLOSE int poll_fd = epoll_create1(EPOLL_CLOEXEC);
	int finished_fd = context->finished_fd;
	if (poll_fd < 0 || signal_fd < 0 || finished_fd < 0)
		return fail_errno(err, "cannot open its descriptors (see ulimit -n)");
	struct server server = { .family = { context, poll_fd, .output_fd = output_fd, .first_pid = settings->first_pid,
					     .client_tells_end = !settings->attached && settings->first_pid },
				 .signal_fd = signal_fd,
				 .spare_fd = eventfd(0, EFD_CLOEXEC),
				 .has_client = true };
	if (!watch(&server, signal_fd) || !watch(&server, finished_fd) || !watch(&server, CONTROL_FD) ||
	    !watch(&server, CONTROL_ABSTRACT_LISTENER_FD))
		return fail_errno(err, "cannot wait for processes");
	if (settings->session[SESSION_PATH_AT])
		watch(&server, CONTROL_FILE_LISTENER_FD);
	control_send_packet(CONTROL_FD, &(struct control_message){ .kind = CONTROL_READY },
			    sizeof(struct control_message), -1);
	/* One event at a time, since handling it may close a descriptor that the next would name. */
	struct epoll_event event;
	for (int wait_ms; (wait_ms = settle(&server)) != 0;)
		if (epoll_wait(poll_fd, &event, 1, wait_ms) == 1)
			handle(&server, event.data.fd);
	while (server.callers.count)
		close(take_caller(&server, 0));
	free(server.callers.items);
	cleanup_close(&server.spare_fd);
	family_deinit(&server.family);
	return true;
}

static size_t usable_processors(void)
{
	cpu_set_t allowed;
	return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

bool server_run(struct subject_context *context, int output_fd, struct error *err)
{
	/* The pools' threads inherit the blocked signals, and use the eventfd until they are joined. */
	AUTO_CLOSE int signal_fd = open_signal_fd();
	AUTO_CLOSE int finished_fd = context->finished_fd = eventfd(0, EFD_CLOEXEC);
	bool has_threads = thread_pool_init(&context->drain_pool, usable_processors() + 1, err);
	has_threads &= thread_pool_init(&context->write_pool, 0, err);
	outputs_init(&context->outputs, &context->settings);
	bool served = has_threads && serve(context, signal_fd, output_fd, err);
	thread_pool_deinit(&context->drain_pool);
	thread_pool_deinit(&context->write_pool);
	return served;
}
