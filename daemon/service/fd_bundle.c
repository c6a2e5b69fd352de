#include "service/fd_bundle.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "state/format.h"

#define MAGIC "cntrfds"

/* The kernel's SCM_MAX_FD. */
#define FDS_PER_MESSAGE 253

/* Sent with as many tokens as it has fds. */
struct message {
	char magic[8];
	uint64_t version;
	/* The fds in the whole bundle. systemd drops what exceeds its limit without a word. */
	uint64_t total;
	uint64_t tokens[FDS_PER_MESSAGE];
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(FDS_PER_MESSAGE * sizeof(int))];
};

static size_t message_size(size_t n_fds)
{
	return offsetof(struct message, tokens) + n_fds * sizeof(uint64_t);
}

static int send_entries(int sender, const struct fdbag_entry *entries, size_t count, size_t total)
{
	struct message message = { .magic = MAGIC, .version = STATE_VERSION, .total = total };
	union control control = { .bytes = { 0 } };
	struct iovec payload = { .iov_base = &message, .iov_len = message_size(count) };
	struct msghdr header = { .msg_iov = &payload,
		                 .msg_iovlen = 1,
		                 .msg_control = &control,
		                 .msg_controllen = CMSG_SPACE(count * sizeof(int)) };

	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
	for (size_t i = 0; i < count; i++) {
		message.tokens[i] = entries[i].token;
		memcpy(control.bytes + CMSG_LEN(i * sizeof(int)), &entries[i].fd, sizeof(int));
	}
	return sendmsg(sender, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/*
 * A larger send buffer would take CAP_NET_ADMIN. Sockets inside a socket would make the kernel run
 * its garbage collector whenever any unix socket on the machine is closed.
 */
static int add_socket(struct fd_bundle *bundle, int *sender)
{
	int pair[2];

	if (bundle->n_sockets == FD_BUNDLE_MAX_SOCKETS)
		return -ENOBUFS;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	bundle->sockets[bundle->n_sockets++] = pair[0];
	auto_close(sender);
	*sender = pair[1];
	return 0;
}

int fd_bundle_pack(struct fd_bundle *bundle, const struct fdbag *const *bags, size_t n_bags)
{
	AUTO_CLOSE int sender = -1;
	size_t total = 0;
	int r = add_socket(bundle, &sender);

	for (size_t i = 0; i < n_bags; i++) {
		if (bags[i]->failed)
			return -ENOMEM;
		total += bags[i]->count;
	}
	for (size_t i = 0; i < n_bags; i++) {
		for (size_t sent = 0; r == 0 && sent < bags[i]->count;) {
			size_t count = MIN(bags[i]->count - sent, FDS_PER_MESSAGE);

			r = send_entries(sender, bags[i]->entries + sent, count, total);
			if (r == -EAGAIN)
				r = add_socket(bundle, &sender);
			else
				sent += count;
		}
	}
	return r;
}

/* Returns 1 for a message, and 0 at the end. */
static int peek_message(int socket, struct fdbag *bag, uint64_t *total)
{
	struct message message = { 0 };
	union control control;
	struct iovec payload = { .iov_base = &message, .iov_len = sizeof(message) };
	struct msghdr header = { .msg_iov = &payload,
		                 .msg_iovlen = 1,
		                 .msg_control = &control,
		                 .msg_controllen = sizeof(control) };
	ssize_t size = recvmsg(socket, &header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	size_t count = 0;

	if (size <= 0)
		return size == 0 || errno == EAGAIN ? 0 : -errno;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	for (size_t i = 0; i < MIN(count, FDS_PER_MESSAGE); i++) {
		int fd;

		memcpy(&fd, control.bytes + CMSG_LEN(i * sizeof(int)), sizeof(fd));
		fdbag_add(bag, message.tokens[i], fd);
	}

	if (memcmp(message.magic, MAGIC, sizeof(message.magic)) != 0)
		return -EBADMSG;
	if (!state_version_is_known(message.version))
		return -EPROTONOSUPPORT;
	if (header.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	if ((size_t)size != message_size(count))
		return -EBADMSG;
	*total = message.total;
	return bag->failed ? -ENOMEM : 1;
}

int fd_bundle_unpack(const struct fd_bundle *bundle, struct fdbag *bag)
{
	size_t before = bag->count;
	uint64_t total = 0;

	for (size_t i = 0; i < bundle->n_sockets; i++) {
		int r, start = 0;

		/* The offset is the socket's, and stands where the last process left it. */
		if (setsockopt(bundle->sockets[i], SOL_SOCKET, SO_PEEK_OFF, &start, sizeof(start)) <
		    0)
			return -EBADMSG;
		do
			r = peek_message(bundle->sockets[i], bag, &total);
		while (r > 0);
		if (r < 0)
			return r;
	}
	return bag->count - before == total ? 0 : -EBADMSG;
}

void fd_bundle_close(struct fd_bundle *bundle, struct poller *poller)
{
	while (bundle->n_sockets > 0)
		poller_close_later(poller, bundle->sockets[--bundle->n_sockets]);
}
