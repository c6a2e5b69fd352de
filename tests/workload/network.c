/* Packets, which never leave the loopback device of a network namespace that `netns` has made. */
#include "workload.h"

#include <errno.h>
#include <linux/filter.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_DATAGRAM 60000

static bool has_namespace;

static struct sockaddr_in loopback(uint64_t port)
{
	errno = EPERM;
	if (!has_namespace)
		die("netns must come first");
	return (struct sockaddr_in){ .sin_family = AF_INET,
		                     .sin_port = htons((uint16_t)port),
		                     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int bound_socket(int type, uint64_t port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		die("bind");
	return fd;
}

static void drop_all(int fd)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog program = { 1, &drop };

	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0)
		die("SO_ATTACH_FILTER");
}

uint64_t do_netns(char **words)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd;

	(void)words;
	if (unshare(CLONE_NEWNET) < 0)
		die("unshare");
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		die("lo");
	close(fd);
	has_namespace = true;
	return 0;
}

uint64_t do_udp_socket(char **words)
{
	return (uint64_t)bound_socket(SOCK_DGRAM, number(words[0]));
}

uint64_t do_drop_all(char **words)
{
	drop_all((int)number(words[0]));
	return 0;
}

uint64_t do_datagrams(char **words)
{
	static char data[MAX_DATAGRAM];
	struct sockaddr_in address = loopback(number(words[3]));
	uint64_t size = number(words[1]);
	int fd = (int)number(words[2]);

	errno = EMSGSIZE;
	for (uint64_t n = number(words[0]); n > 0; n--)
		if (size > sizeof(data) ||
		    sendto(fd, data, size, 0, (struct sockaddr *)&address, sizeof(address)) < 0)
			die("datagrams");
	return 0;
}

static struct tcp_info tcp_info_of(int fd)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0)
		die("TCP_INFO");
	return info;
}

/* The peer drops a byte until it has been sent again N times, by timers, while this task sleeps. */
uint64_t do_retransmits(char **words)
{
	uint64_t n = number(words[0]), port = number(words[1]);
	struct sockaddr_in address = loopback(port);
	int listener = bound_socket(SOCK_STREAM, port), sender = bound_socket(SOCK_STREAM, 0);
	int receiver, none = 0;

	if (listen(listener, 1) < 0 ||
	    connect(sender, (struct sockaddr *)&address, sizeof(address)) < 0)
		die("connect");
	receiver = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	drop_all(receiver);
	if (send(sender, "x", 1, 0) < 0)
		die("send");
	while (tcp_info_of(sender).tcpi_total_retrans < n)
		usleep(20000);
	if (setsockopt(receiver, SOL_SOCKET, SO_DETACH_FILTER, &none, sizeof(none)) < 0)
		die("SO_DETACH_FILTER");
	while (tcp_info_of(sender).tcpi_unacked > 0)
		usleep(20000);
	/* The sockets stay open: closing them would send more. */
	return tcp_info_of(sender).tcpi_total_retrans;
}
