/* Sockets and packets. A socket belongs to the cgroup in which it was made. */
#pragma once

#include "cells.bpf.h"

/* In these states a socket is only its common part. */
#define TCP_TIME_WAIT 6
#define TCP_NEW_SYN_RECV 12

#define TCP_DATA_OFFSET_BYTE 12

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpadded"
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock_common {
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	struct sock *skc_listener;
};

struct sock_cgroup_data {
	struct cgroup *cgroup;
};

struct sock {
	struct sock_cgroup_data sk_cgrp_data;
};

struct sk_buff {
	struct sock *sk;
	unsigned len;
	__be16 protocol;
	unsigned char *data;
};

#pragma clang attribute pop
#pragma clang diagnostic pop

/* `socket` may be 0. */
static __always_inline __u64 owner_of_socket(__u64 socket)
{
	__u8 state = READ_AS(sock_common, socket, skc_state);

	if (state == TCP_TIME_WAIT)
		return owner_of_cgroup(0);
	if (state == TCP_NEW_SYN_RECV)
		socket = (__u64)READ_AS(sock_common, socket, skc_listener);
	return owner_of_cgroup((__u64)READ_AS(sock, socket, sk_cgrp_data.cgroup));
}

/* `segment` is 0, or a packet whose data begins with its TCP header. */
static __always_inline void describe_socket(struct raw_record *record, __u64 segment)
{
	__u64 socket = record->subject;
	__u8 data_offset = 0;

	record->numbers[0] = READ_AS(sock_common, socket, skc_family);
	record->numbers[1] = READ_AS(sock_common, socket, skc_state);
	record->numbers[2] = __builtin_bswap16(READ_AS(sock_common, socket, skc_dport));
	if (!segment)
		return;
	bpf_probe_read_kernel(&data_offset, sizeof(data_offset),
	                      READ_AS(sk_buff, segment, data) + TCP_DATA_OFFSET_BYTE);
	record->numbers[3] = READ_AS(sk_buff, segment, len) - (data_offset >> 4) * 4;
}
