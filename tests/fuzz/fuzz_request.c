/*
 * The whole request path: an input is what one client sends to a real manager's socket. Whatever
 * comes back must be whole, well-formed replies, and the connection must be freed afterwards.
 */
#include <jansson.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "api/api.h"
#include "api/socket.h"
#include "fuzz.h"

/* A stream does not end by itself. The set's ticks keep the loop turning. */
#define MAX_TURNS 48

static struct poller *poller;
static struct manager *manager;
static struct api *api;
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static char directory[] = "/tmp/counterd-fuzz-XXXXXX";

/* Where the kernel lets nothing be counted, the set fails and the methods still run. */
static const char *write_config(void)
{
	static char path[32];
	int fd = memfd_create("config", MFD_CLOEXEC);

	require(dprintf(fd,
	                "[set a]\npid = %d\nevents = page-faults:u\ninterval = 1ms\nhistory = "
	                "20ms\n"
	                "metric.m = \"page-faults:u\" / seconds\nalert.any = m > 0\n",
	                getpid()) > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return path;
}

static void stop_daemon(void)
{
	api_free(api);
	manager_free(manager);
	poller_free(poller);
	rmdir(directory);
}

static void start_daemon(void)
{
	const char *path = write_config();
	struct problem_list problems = { 0 };
	struct config *config;
	int fd;

	require(mkdtemp(directory));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", directory);
	fd = api_listen(address.sun_path, NULL);
	require(fd >= 0);
	require(poller_new(&poller) == 0);
	require(config_load(path, -1, &config, &problems) == 0);
	require(manager_new(poller, path, config, NULL, &manager) == 0);
	require(api_new(manager, fd, address.sun_path, &api) == 0);
	atexit(stop_daemon);
}

static void turn(void)
{
	require(event_base_loop(poller->base, EVLOOP_ONCE) == 0);
}

static void check_reply(const char *text)
{
	json_t *reply = json_loads(text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
	const char *error = NULL;
	json_t *parameters;
	int continues = 0;

	require(json_unpack(reply, "{s:o,s?b,s?s!}", "parameters", &parameters, "continues",
	                    &continues, "error", &error) == 0);
	require(json_is_object(parameters));
	require(!(error && continues));
	json_decref(reply);
}

/* Returns whether the server has closed the connection. */
static bool receive(int fd, struct buffer *replies)
{
	char data[4096];
	ssize_t size;

	while ((size = recv(fd, data, sizeof(data), MSG_DONTWAIT)) > 0)
		buffer_add(replies, data, (size_t)size);
	return size == 0 || errno != EAGAIN;
}

static void check_replies(const struct buffer *replies, bool closed)
{
	size_t start = 0;

	for (size_t i = 0; i < replies->size; i++) {
		if (replies->data[i] == '\0') {
			check_reply(replies->data + start);
			start = i + 1;
		}
	}
	require(!closed || start == replies->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLEAR(buffer) replies = { 0 };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool closed = false;

	if (!api)
		start_daemon();
	require(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	while (api_n_clients(api) == 0)
		turn();
	send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

	/* The size picks one of the ways to leave: at once, or after a half-close. */
	if (size % 8 != 0) {
		shutdown(fd, SHUT_WR);
		for (int i = 0; i < MAX_TURNS && !closed; i++) {
			turn();
			closed = receive(fd, &replies);
		}
	}
	check_replies(&replies, closed);
	close(fd);
	while (api_n_clients(api) > 0)
		turn();
	return 0;
}
