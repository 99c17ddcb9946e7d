#include "common/protocol/control.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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
	ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC));
	const struct cmsghdr *rights = fd && length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(rights), sizeof *fd);
	return length == (ssize_t)bytes;
}
