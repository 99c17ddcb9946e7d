#include "common/protocol/control.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/protocol/fifo.h"

void control_remove_files(const char *session, int folder_fd)
{
	unlink(session + SESSION_PATH_AT);
	/* By descriptor, since the folder may be under another process's root. */
	int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		unlinkat(fd, entry->d_name, 0);
	char name[SESSION_MAX_BYTES];
	snprintf(name, sizeof name, "../%.*s" FIFO_FOLDER_SUFFIX, SESSION_TOKEN_LENGTH, session);
	unlinkat(fd, name, AT_REMOVEDIR);
	closedir(folder);
}

bool control_send_packet(int socket_fd, const void *packet, size_t bytes, int fd)
{
	struct iovec part = { (void *)packet, bytes };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = "";
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof control;
		struct cmsghdr *rights = (struct cmsghdr *)control;
		*rights = (struct cmsghdr){ CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &fd, sizeof fd);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) == (ssize_t)bytes;
}

void control_send(int socket_fd, const struct control_message *message)
{
	control_send_packet(socket_fd, message, sizeof *message, -1);
}

bool control_receive_packet(int socket_fd, void *packet, size_t bytes, int *fd)
{
	struct iovec part = { packet, bytes };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = fd ? sizeof control : 0
	};
	/* If the other end has gone without reading all, that is reported once, ahead of what it had sent. */
	ssize_t length;
	do
		length = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
	while (length < 0 && (errno == EINTR || errno == ECONNRESET));
	const struct cmsghdr *rights = fd && length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(rights), sizeof *fd);
	return length == (ssize_t)bytes;
}
