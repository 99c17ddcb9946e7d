#include "analyze/fleet/listener.h"

#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/base/units.h"

enum { CONNECTION_LIMIT = 64, REQUEST_LIMIT_BYTES = 16384, REQUEST_LIMIT_MS = 2000, ANSWER_LIMIT_MS = 30000 };
/* Near the limit of connections, a new one pushes out the one that has least time left. */
enum { CROWDED_COUNT = CONNECTION_LIMIT - 16 };
/* A profile is served again for this many times as long as it took to make, which bounds what clients can cost. */
enum { REUSE_FACTOR = 4 };

/* libmicrohttpd's own timeout starts again with every byte, so it cannot stop a client that trickles. */
struct client {
	struct MHD_Connection *connection; /* NULL for a free place. */
	uint64_t deadline_ms;              /* 0 once it has been cut off. */
};

struct listener {
	struct MHD_Daemon *daemon;
	listener_source *source;
	void *context;
	char *address;
	struct client clients[CONNECTION_LIMIT];
	struct MHD_Response *profile;
	uint64_t profile_expires_ns;
};

struct host_and_port {
	char host[NI_MAXHOST];
	const char *port;
};

static bool split_address(const char *address, struct host_and_port *parts, struct error *err)
{
	const char *colon = strrchr(address, ':');
	int length = colon ? (int)(colon - address) : 0;
	int bracket = length > 2 && *address == '[' && colon[-1] == ']';
	snprintf(parts->host, sizeof parts->host, "%.*s", length - 2 * bracket, address + bracket);
	if (!length)
		snprintf(parts->host, sizeof parts->host, "127.0.0.1");
	parts->port = colon ? colon + 1 : address;
	uint64_t port;
	return (parse_number(parts->port, &port) && port <= UINT16_MAX &&
		!strpbrk(parts->host, bracket ? "/" : ":/")) ||
	       fail(err, "--listen takes PORT or HOST:PORT, such as 6060, 0.0.0.0:6060 or [::1]:6060, not '%s'",
		    address);
}

bool listener_check_address(const char *address, struct error *err)
{
	struct host_and_port parts;
	return split_address(address, &parts, err);
}

static int open_socket(const char *address, struct error *err)
{
	struct host_and_port parts;
	struct addrinfo *found, hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	if (!split_address(address, &parts, err))
		return -1;
	int error = getaddrinfo(parts.host, parts.port, &hints, &found);
	if (error) {
		error_set(err, "cannot listen on %s: %s", address, gai_strerror(error));
		return -1;
	}
	/* Like Go's servers, take the IPv4 address of a name that has both kinds. */
	const struct addrinfo *place = found;
	while (place->ai_family != AF_INET && place->ai_next)
		place = place->ai_next;
	AUTO_CLOSE int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool listens = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
		       bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0;
	if (!listens)
		error_set(err, "cannot listen on %s: %s; choose another address for --listen", address,
			  strerror(errno));
	freeaddrinfo(found);
	return listens ? take_fd(&fd) : -1;
}

static char *describe_socket(int fd)
{
	struct sockaddr_storage place = { 0 };
	socklen_t length = sizeof place;
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	if (getsockname(fd, (struct sockaddr *)&place, &length) == 0)
		getnameinfo((struct sockaddr *)&place, length, host, sizeof host, port, sizeof port,
			    NI_NUMERICHOST | NI_NUMERICSERV);
	return must_format(place.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static struct client *find_client(struct listener *listener, const struct MHD_Connection *connection)
{
	for (size_t i = 0; i < CONNECTION_LIMIT; i++)
		if (listener->clients[i].connection == connection)
			return &listener->clients[i];
	return NULL;
}

/* libmicrohttpd then finds the connection closed, and releases it. */
static void cut_off(struct client *client)
{
	shutdown(MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
	client->deadline_ms = 0;
}

/* Of the clients that have not been cut off: the one with the least time left or NULL, and their number. */
static struct client *most_urgent_client(struct listener *listener, size_t *count)
{
	struct client *urgent = NULL;
	*count = 0;
	for (struct client *client = listener->clients; client < listener->clients + CONNECTION_LIMIT; client++) {
		*count += client->deadline_ms != 0;
		if (client->deadline_ms && (!urgent || client->deadline_ms < urgent->deadline_ms))
			urgent = client;
	}
	return urgent;
}

static void note_connection(void *context, struct MHD_Connection *connection, UNUSED void **state,
			    enum MHD_ConnectionNotificationCode change)
{
	struct listener *listener = context;
	bool is_new = change == MHD_CONNECTION_NOTIFY_STARTED;
	size_t count;
	struct client *urgent = most_urgent_client(listener, &count);
	if (is_new && urgent && count >= CROWDED_COUNT)
		cut_off(urgent);
	struct client *client = find_client(listener, is_new ? NULL : connection);
	if (client)
		*client = is_new ? (struct client){ connection, monotonic_ms() + REQUEST_LIMIT_MS }
				 : (struct client){ 0 };
}

static struct MHD_Response *make_response(const char *bytes, size_t length, const char *type)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY);
	if (!response)
		out_of_memory();
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	return response;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *text)
{
	struct MHD_Response *response = make_response(text, strlen(text), "text/plain; charset=utf-8");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	/* With this, go tool pprof shows the text. */
	MHD_add_response_header(response, "X-Go-Pprof", "1");
	enum MHD_Result queued = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return queued;
}

static void renew_profile(struct listener *listener)
{
	uint64_t start_ns = monotonic_ns();
	AUTO(buffer_deinit) struct buffer body = { 0 };
	listener->source(listener->context, &body);
	if (listener->profile)
		MHD_destroy_response(listener->profile);
	listener->profile = make_response(body.bytes, body.length, "application/octet-stream");
	uint64_t spent_ns = monotonic_ns() - start_ns;
	listener->profile_expires_ns = start_ns + spent_ns * (1 + REUSE_FACTOR);
	/* That time was not the clients' doing. */
	for (size_t i = 0; i < CONNECTION_LIMIT; i++)
		if (listener->clients[i].deadline_ms)
			listener->clients[i].deadline_ms += spent_ns / 1000000;
}

static bool has_body(struct MHD_Connection *connection)
{
	const char *length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
	return (length && strcmp(length, "0") != 0) ||
	       MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

/* This is first called when the headers have come, so a refusal waits for no body. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path, const char *method,
			      UNUSED const char *version, UNUSED const char *body, UNUSED size_t *body_length,
			      UNUSED void **state)
{
	struct listener *listener = context;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (has_body(connection))
		return refuse(connection, MHD_HTTP_BAD_REQUEST, "A request has no body.\n");
	if (strcmp(path, "/debug/pprof/heap") != 0 && strcmp(path, "/debug/pprof/allocs") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND, "Ask for /debug/pprof/heap or /debug/pprof/allocs.\n");
	if (MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds"))
		return refuse(
			connection, MHD_HTTP_BAD_REQUEST,
			"Profiles are cumulative. Leave out seconds, and subtract one from another with -base.\n");
	if (monotonic_ns() >= listener->profile_expires_ns)
		renew_profile(listener);
	struct client *client = find_client(listener, connection);
	if (client && client->deadline_ms)
		client->deadline_ms = monotonic_ms() + ANSWER_LIMIT_MS;
	return MHD_queue_response(connection, MHD_HTTP_OK, listener->profile);
}

struct listener *listener_create(const char *address, listener_source *source, void *context, struct error *err)
{
	int fd = open_socket(address, err);
	if (fd < 0)
		return NULL;
	struct listener *listener = must_calloc(1, sizeof *listener);
	*listener = (struct listener){ .source = source, .context = context, .address = describe_socket(fd) };
	listener->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, listener, MHD_OPTION_LISTEN_SOCKET,
					    fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTION_LIMIT,
					    MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_LIMIT_BYTES,
					    MHD_OPTION_NOTIFY_CONNECTION, note_connection, listener, MHD_OPTION_END);
	if (listener->daemon)
		return listener;
	error_set_errno(err, "cannot serve on %s", address);
	listener_destroy(listener);
	return NULL;
}

void listener_destroy(struct listener *listener)
{
	if (!listener)
		return;
	if (listener->daemon)
		MHD_stop_daemon(listener->daemon);
	if (listener->profile)
		MHD_destroy_response(listener->profile);
	free(listener->address);
	free(listener);
}

const char *listener_address(const struct listener *listener)
{
	return listener->address;
}

int listener_fd(const struct listener *listener)
{
	return MHD_get_daemon_info(listener->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int listener_timeout_ms(struct listener *listener, int longest_ms)
{
	MHD_UNSIGNED_LONG_LONG ms;
	if (MHD_get_timeout(listener->daemon, &ms) != MHD_YES)
		ms = longest_ms;
	size_t count;
	const struct client *urgent = most_urgent_client(listener, &count);
	uint64_t now_ms = monotonic_ms();
	if (urgent)
		ms = MIN(ms, urgent->deadline_ms - MIN(urgent->deadline_ms, now_ms));
	return (int)MIN(ms, (unsigned)longest_ms);
}

void listener_run(struct listener *listener)
{
	MHD_run(listener->daemon);
	size_t count;
	for (struct client *client;
	     (client = most_urgent_client(listener, &count)) && client->deadline_ms <= monotonic_ms();)
		cut_off(client);
}
