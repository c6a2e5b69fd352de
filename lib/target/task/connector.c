#include "target/task/connector.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <string.h>

#include "base/cleanup.h"
#include "target/netlink.h"

/* The kernel doubles it, which makes room for some 10,000 events. It is only used while we lag. */
#define QUEUE_BYTES (4 << 20)

#define PAYLOAD (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define OFFSET(member) (PAYLOAD + offsetof(struct proc_event, member))

int task_event_look(struct task_event *event)
{
	if (!TAKE(event->looked, true))
		event->result = proc_stat_read(event->pid, event->tid, &event->stat);
	return event->result;
}

static int request(int fd, enum proc_cn_mcast_op operation, uint32_t cookie)
{
	char message[PAYLOAD + sizeof(operation)];
	const struct nlmsghdr header = { .nlmsg_len = sizeof(message), .nlmsg_type = NLMSG_DONE };
	const struct cn_msg envelope = { .id = { CN_IDX_PROC, CN_VAL_PROC },
		                         .ack = cookie,
		                         .len = sizeof(operation) };

	memcpy(message, &header, sizeof(header));
	memcpy(message + NLMSG_HDRLEN, &envelope, sizeof(envelope));
	memcpy(message + PAYLOAD, &operation, sizeof(operation));
	return send(fd, message, sizeof(message), 0) < 0 ? -errno : 0;
}

static int receive(int fd, struct proc_event *event, uint32_t *ack)
{
	char message[PAYLOAD + sizeof(*event)] = { 0 };
	ssize_t n = netlink_receive(fd, message, sizeof(message));

	if (n < 0)
		return (int)n;
	/* The payload is not aligned. */
	memcpy(event, message + PAYLOAD, sizeof(*event));
	memcpy(ack, message + NLMSG_HDRLEN + offsetof(struct cn_msg, ack), sizeof(*ack));
	return 0;
}

/*
 * The kernel answers before send() returns, or never: it ignores a request from another pid or user
 * namespace, where any events that others asked for would carry the wrong pids.
 */
static int subscribe(int fd)
{
	uint32_t cookie = (uint32_t)getpid(), ack = 0;
	struct proc_event event = { 0 };
	int r = request(fd, PROC_CN_MCAST_LISTEN, cookie);

	while (r == 0) {
		r = receive(fd, &event, &ack);
		if (r == 0 && event.what == PROC_EVENT_NONE && ack == cookie + 1)
			return -(int)event.event_data.ack.err;
	}
	return r == -EAGAIN ? -ECONNREFUSED : r;
}

int connector_open(void)
{
	AUTO_CLOSE int fd = netlink_open(NETLINK_CONNECTOR, CN_IDX_PROC);
	const int size = QUEUE_BYTES;
	int r;

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	r = subscribe(fd);
	return r < 0 ? r : TAKE_FD(fd);
}

void connector_leave(int fd)
{
	request(fd, PROC_CN_MCAST_IGNORE, 0);
}

void connector_want_threads(int fd, bool threads)
{
	const uint32_t wanted = PROC_EVENT_EXEC | PROC_EVENT_COMM | PROC_EVENT_EXIT;
	/* Loads are big-endian. Every event but a fork begins with the tid and the pid. */
	const struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, OFFSET(what)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, htonl(PROC_EVENT_FORK), 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, OFFSET(event_data.fork.child_pid)),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, OFFSET(event_data.fork.child_tgid)),
		BPF_STMT(BPF_JMP | BPF_JA, 4),
		BPF_JUMP(BPF_JMP | BPF_JSET, htonl(wanted), 0, 6),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, OFFSET(event_data.exit.process_pid)),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, OFFSET(event_data.exit.process_tgid)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1),
		BPF_STMT(BPF_RET, UINT32_MAX),
		BPF_STMT(BPF_RET, threads ? UINT32_MAX : 0),
		BPF_STMT(BPF_RET, 0),
	};

	/* With no filter there is only more to read, whereas the old one might hide something. */
	if (netlink_filter(fd, program, ARRAY_SIZE(program)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_DETACH_FILTER, &(int){ 0 }, sizeof(int));
}

static bool translate(const struct proc_event *in, struct task_event *out)
{
	*out = (struct task_event){
		.pid = in->event_data.exit.process_tgid,
		.tid = in->event_data.exit.process_pid,
	};
	switch (in->what) {
	case PROC_EVENT_FORK:
		out->change = TASK_FORKED;
		out->pid = in->event_data.fork.child_tgid;
		out->tid = in->event_data.fork.child_pid;
		out->parent = in->event_data.fork.parent_tgid;
		return true;
	case PROC_EVENT_EXEC:
		out->change = TASK_EXECED;
		return true;
	case PROC_EVENT_COMM:
		out->change = TASK_NAMED;
		return true;
	case PROC_EVENT_EXIT:
		out->change = TASK_EXITED;
		return true;
	default:
		return false;
	}
}

int connector_read(int fd, struct task_event *ret)
{
	struct proc_event event = { 0 };
	uint32_t ack;

	do {
		int r = receive(fd, &event, &ack);

		if (r < 0)
			return r;
	} while (!translate(&event, ret));
	return 0;
}
