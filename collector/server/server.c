#include "collector/server/server.h"

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "collector/server/client.h"
#include "collector/server/entry_plans.h"
#include "collector/server/process_tree.h"
#include "common/base/cleanup.h"
#include "common/base/processors.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"

/* Anyone can connect to an abstract socket, so silent connections must not pile up. */
enum { MOST_CONNECTIONS = 512 };

/* A service manager signals the program and us together. The program's shutdown is still recorded for this long. */
enum { SHUTDOWN_GRACE_MS = 5000 };

struct server {
	struct process_tree tree;
	int signal_fd;
	int spare_fd;           /* Given up for a moment, to turn a process away when no descriptor is left. */
	ARRAY(int) connections; /* Those that have not sent their greeting yet, the oldest first. */
	ARRAY(int) listeners;   /* In the further network namespaces of a group. */
	bool is_signalled;
	bool has_client, can_share_memory;
	uint64_t detach_ms; /* 0 for never. */
};

static int take_connection(struct server *server, size_t index)
{
	int fd = server->connections.items[index];
	epoll_ctl(server->tree.poll_fd, EPOLL_CTL_DEL, fd, NULL);
	memmove(&server->connections.items[index], &server->connections.items[index + 1],
		(--server->connections.count - index) * sizeof fd);
	return fd;
}

static bool has_password(const struct server *server, const struct wire_hello *hello)
{
	const char *password = server->tree.run->settings.session_id + SESSION_PROCESS_PASSWORD_AT;
	return memcmp(hello->password, password, sizeof hello->password) == 0;
}

static void take_greeting(struct server *server, const struct wire_hello *hello, struct greeting greeting)
{
	const struct control_settings *settings = &server->tree.run->settings;
	if (hello->version != WIRE_VERSION || (!greeting.fifo && !server->can_share_memory)) {
		process_tree_refuse(&server->tree, greeting,
				    hello->version != WIRE_VERSION ? ATTACH_OTHER_VERSION : ATTACH_NO_SHARED_FILE);
		return;
	}
	if (settings->duration_ms && !server->tree.first_has_joined)
		server->detach_ms = monotonic_ms() + settings->duration_ms;
	greeting.plans = hello->plans;
	process_tree_admit(&server->tree, greeting);
}

static void read_greeting(struct server *server, size_t index)
{
	AUTO_CLOSE int fd = take_connection(server, index);
	struct wire_hello hello;
	struct ucred peer;
	if (control_receive_packet(fd, &hello, sizeof hello, NULL) && has_password(server, &hello) &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0)
		take_greeting(server, &hello, (struct greeting){ peer.pid, take_fd(&fd), .fifo = NULL });
}

static void read_fifo_greeting(struct server *server)
{
	struct fifo_hello hello;
	if (read(CONTROL_GREETING_FD, &hello, sizeof hello) != sizeof hello || !has_password(server, &hello.hello))
		return;
	struct fifo_reader *fifo = fifo_reader_create(CONTROL_FOLDER_FD, &hello);
	if (fifo)
		take_greeting(server, &hello.hello, (struct greeting){ fifo->pid, -1, .fifo = fifo });
	else if (errno == EMFILE)
		client_say(CONTROL_WARNING, "some processes are not recorded: %s (see ulimit -n)", strerror(errno));
}

/* A process that stayed in the backlog would wait for us, and epoll would report it again at once. */
static void make_room_or_turn_away(struct server *server, int listener_fd)
{
	enum { PAUSE_US = 10000 };
	if (server->connections.count) {
		read_greeting(server, 0);
		return;
	}
	client_say(CONTROL_WARNING, "some processes are not recorded: %s (see ulimit -n)", strerror(errno));
	cleanup_close(&server->spare_fd);
	int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
	cleanup_close(&fd);
	server->spare_fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0)
		usleep(PAUSE_US);
}

static void accept_connection(struct server *server, int listener_fd)
{
	int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
			make_room_or_turn_away(server, listener_fd);
		return;
	}
	if (server->connections.count == MOST_CONNECTIONS)
		read_greeting(server, 0);
	*ARRAY_APPEND(&server->connections) = fd;
	process_tree_watch(&server->tree, fd);
}

static void disconnect_client(struct server *server)
{
	epoll_ctl(server->tree.poll_fd, EPOLL_CTL_DEL, CONTROL_FD, NULL);
	shutdown(CONTROL_FD, SHUT_RDWR);
	server->has_client = false;
}

static void answer_client(bool is_recorded)
{
	control_send(CONTROL_FD, &(struct control_message){ CONTROL_ANSWER, .is_recorded = is_recorded });
}

static void read_client_message(struct server *server)
{
	struct control_message message;
	int listener_fd = -1;
	if (!control_receive_packet(CONTROL_FD, &message, sizeof message, &listener_fd)) {
		disconnect_client(server);
		if (server->tree.run->settings.attached)
			process_tree_detach(&server->tree);
		else
			process_tree_lose_client(&server->tree);
	} else if (message.type == CONTROL_EXITED) {
		process_tree_note_exit_status(&server->tree, message.wait_status);
		if (message.ends_run)
			process_tree_detach(&server->tree);
	} else if (message.type == CONTROL_ROTATE) {
		server->tree.run->folder.extra_rotations++;
	} else if (message.type == CONTROL_SEARCH) {
		process_tree_search_first(&server->tree);
	} else if (message.type == CONTROL_EXPECT) {
		if (listener_fd >= 0)
			process_tree_watch(&server->tree, *ARRAY_APPEND(&server->listeners) = listener_fd);
		entry_plans_prepare(&server->tree.run->settings, pid_in_proc(message.pid));
		answer_client(process_tree_expect(&server->tree, message.pid));
	} else if (message.type == CONTROL_TRIED) {
		answer_client(process_tree_note_attach(&server->tree, message.pid, message.is_recorded));
	} else if (message.type == CONTROL_NOTE) {
		process_tree_add_note(&server->tree, message.text);
	} else if (message.type == CONTROL_GATHERED) {
		server->tree.is_gathering = false;
	} else {
		process_tree_detach(&server->tree);
	}
}

static bool is_listener(const struct server *server, int fd)
{
	for (size_t i = 0; i < server->listeners.count; i++)
		if (server->listeners.items[i] == fd)
			return true;
	return fd == CONTROL_ABSTRACT_LISTENER_FD || fd == CONTROL_FILE_LISTENER_FD;
}

static void end_for_signal(struct server *server, int number)
{
	/* To a service, this one means that it should reload. */
	if (server->tree.run->settings.in_place && number == SIGHUP)
		return;
	if (server->tree.run->settings.in_place && !server->is_signalled)
		server->detach_ms = MIN(server->detach_ms ?: UINT64_MAX, monotonic_ms() + SHUTDOWN_GRACE_MS);
	else
		process_tree_detach(&server->tree);
	server->is_signalled = true;
}

static void handle(struct server *server, int fd)
{
	struct signalfd_siginfo signal_info;
	eventfd_t finished;
	if (fd == CONTROL_FD) {
		read_client_message(server);
	} else if (is_listener(server, fd)) {
		accept_connection(server, fd);
	} else if (fd == CONTROL_GREETING_FD) {
		read_fifo_greeting(server);
	} else if (fd == server->signal_fd) {
		bool has_signal = read(fd, &signal_info, sizeof signal_info) > 0;
		if (has_signal && signal_info.ssi_signo == SIGUSR1)
			server->tree.run->folder.extra_rotations++;
		else if (has_signal)
			end_for_signal(server, (int)signal_info.ssi_signo);
	} else if (fd == server->tree.run->finished_fd) {
		eventfd_read(fd, &finished);
		process_tree_collect(&server->tree);
	} else if (!process_tree_handle(&server->tree, fd)) {
		for (size_t i = server->connections.count; i-- > 0;)
			if (server->connections.items[i] == fd)
				read_greeting(server, i);
	}
}

/* Acts on deadlines and on the end of the run. Returns how long to wait for the next event, with -1 for no limit and 0
 * once all is over. */
static int advance(struct server *server)
{
	struct process_tree *tree = &server->tree;
	uint64_t now_ms = monotonic_ms();
	if (server->detach_ms && now_ms >= server->detach_ms) {
		server->detach_ms = 0;
		process_tree_detach(tree);
	}
	uint64_t wait_ms = server->detach_ms ? server->detach_ms - now_ms : UINT64_MAX;
	if (server->has_client && !process_tree_keeps_client(tree) && !process_tree_is_finishing(tree))
		process_tree_look_for_ends(tree);
	if (!process_tree_keeps_client(tree) && !process_tree_is_finishing(tree)) {
		uint64_t child_ms = process_tree_child_wait_ms(tree);
		bool over = !child_ms && !tree->processes.count;
		if (over)
			control_remove_files(tree->run->settings.session_id, CONTROL_FOLDER_FD);
		if (!child_ms && server->has_client) {
			process_tree_report(tree);
			disconnect_client(server);
		}
		wait_ms = over ? 0 : MIN(wait_ms, child_ms ?: UINT64_MAX);
	}
	process_tree_free_collected(tree);
	return wait_ms == UINT64_MAX ? -1 : (int)MIN(wait_ms, INT_MAX);
}

static int open_signal_fd(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool serve(struct run *run, int signal_fd, int output_fd, struct error *err)
{
	const struct control_settings *settings = &run->settings;
	AUTO_CLOSE int poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (poll_fd < 0 || signal_fd < 0 || run->finished_fd < 0)
		return fail_errno(err, "cannot open its descriptors (see ulimit -n)");
	struct server server = { .tree = { run, poll_fd, .output_fd = output_fd, .first_pid = settings->first_pid,
					   .client_reports_exit = !settings->attached && settings->first_pid,
					   .is_gathering = settings->is_group },
				 .signal_fd = signal_fd,
				 .spare_fd = eventfd(0, EFD_CLOEXEC),
				 .has_client = true,
				 .can_share_memory = shared_file_is_possible() };
	if (!process_tree_watch(&server.tree, signal_fd) || !process_tree_watch(&server.tree, run->finished_fd) ||
	    !process_tree_watch(&server.tree, CONTROL_FD))
		return fail_errno(err, "cannot wait for processes");
	/* Any of these that heaptrack could not make is /dev/null, which cannot be watched. */
	for (int fd = CONTROL_ABSTRACT_LISTENER_FD; fd <= CONTROL_GREETING_FD; fd++)
		process_tree_watch(&server.tree, fd);
	run->poll_fd = poll_fd;
	if (settings->attached && settings->first_pid)
		entry_plans_prepare(settings, pid_in_proc(settings->first_pid));
	control_send(CONTROL_FD, &(struct control_message){ .type = CONTROL_READY, .run_id = run->id });
	/* One event at a time, since handling it may close a descriptor that the next would name. */
	struct epoll_event event;
	for (int wait_ms; (wait_ms = advance(&server)) != 0;)
		if (epoll_wait(poll_fd, &event, 1, wait_ms) == 1)
			handle(&server, event.data.fd);
	while (server.connections.count)
		close(take_connection(&server, 0));
	free(server.connections.items);
	free(server.listeners.items);
	cleanup_close(&server.spare_fd);
	process_tree_deinit(&server.tree);
	return true;
}

static uint64_t make_run_id(void)
{
	uint64_t bits;
	if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
		bits = monotonic_ns() ^ (uint64_t)getpid() << 24;
	return bits % (RUN_ID_LIMIT - 1) + 1;
}

bool server_run(struct run *run, int output_fd, struct error *err)
{
	/* The pools' threads inherit the blocked signals, and use the eventfd until they are joined. */
	AUTO_CLOSE int signal_fd = open_signal_fd();
	run->finished_fd = eventfd(0, EFD_CLOEXEC);
	bool has_threads = thread_pool_init(&run->drain_pool, usable_processors() + 1, err);
	has_threads &= thread_pool_init(&run->write_pool, 0, err);
	run_clock_init(&run->clock);
	run->id = make_run_id();
	output_files_init(&run->files, &run->settings);
	part_folder_init(&run->folder, &run->settings);
	bool served = has_threads && serve(run, signal_fd, output_fd, err);
	thread_pool_deinit(&run->drain_pool);
	thread_pool_deinit(&run->write_pool);
	cleanup_close(&run->finished_fd);
	return served;
}
