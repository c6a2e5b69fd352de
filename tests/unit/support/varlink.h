/* A Varlink server on a socket of its own, with its loop turned by the test. */
#pragma once

#include <sys/un.h>

#include "varlink/server.h"

struct test_server {
	struct event_base *base;
	struct varlink_server *server;
	char directory[32];
	struct sockaddr_un address;
};

/* The quota is small in bytes and connections, and sets no limit on time. */
void test_server_start(struct test_server *test, const struct varlink_interface *interface,
                       void *userdata);
void test_server_stop(struct test_server *test);

/* Turns the loop until nothing is left to do. */
void test_server_settle(const struct test_server *test);

#define TEST_CONNECTIONS 16
#define TEST_QUEUED_BYTES ((size_t)1024 * 1024)
