#include "target/netlink.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/cleanup.h"

int netlink_open(int protocol, unsigned groups)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return TAKE_FD(fd);
}

int netlink_filter(int fd, const struct sock_filter *program, size_t length)
{
	struct sock_fprog filter = { .len = length, .filter = (struct sock_filter *)program };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ? -errno
	                                                                                 : 0;
}

ssize_t netlink_receive(int fd, void *data, size_t size)
{
	for (;;) {
		struct sockaddr_nl sender = { 0 };
		socklen_t length = sizeof(sender);
		ssize_t n = recvfrom(fd, data, size, 0, (struct sockaddr *)&sender, &length);

		if (n < 0)
			return -errno;
		if (sender.nl_pid == 0)
			return n;
	}
}
