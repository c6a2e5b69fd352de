/* Sockets that hear the kernel's broadcasts. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <sys/types.h>

/* Returns a non-blocking fd. */
int netlink_open(int protocol, unsigned groups);

/*
 * Has the kernel drop what the program refuses, so that it wakes nobody. Replaces any earlier one.
 */
int netlink_filter(int fd, const struct sock_filter *program, size_t length);

/* The size of the kernel's next message; -EAGAIN if there is none, -ENOBUFS if some were lost. */
ssize_t netlink_receive(int fd, void *data, size_t size);
