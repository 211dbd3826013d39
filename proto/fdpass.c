#include "proto/fdpass.h"

#include <string.h>
#include <sys/socket.h>

union attachment {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

ssize_t fdpass_send(int fd, struct span bytes, int passed)
{
	union attachment attached = { .room = { 0 } };
	struct iovec part = { (void *)bytes.data, bytes.len };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (passed >= 0) {
		attached.header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&attached.header), &passed, sizeof(int));
		message.msg_control = &attached;
		message.msg_controllen = sizeof(attached);
	}
	return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static ssize_t receive(int fd, void *room, size_t size, int flags, int *passed)
{
	union attachment attached;
	struct iovec part = { room, size };
	/* With room for exactly one, the kernel closes any more. */
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &attached,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC | flags);

	*passed = -1;
	if (got >= 0 && message.msg_controllen >= CMSG_LEN(sizeof(int)) &&
	    attached.header.cmsg_type == SCM_RIGHTS)
		memcpy(passed, CMSG_DATA(&attached.header), sizeof(int));
	return got;
}

ssize_t fdpass_receive(int fd, void *room, size_t size, int *passed)
{
	return receive(fd, room, size, 0, passed);
}

ssize_t fdpass_peek(int fd, int *passed)
{
	char byte;

	return receive(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT, passed);
}
