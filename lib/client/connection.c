#include "client/connection.h"

#include <errno.h>
#include <jansson.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "build-config.h"
#include "client/reply.h"

/* Well within an empty socket buffer, so that sending never has to wait. */
#define REQUEST_MAX ((size_t)64 * 1024)
#define REPLY_MAX ((size_t)16 * 1024 * 1024)
#define READ_SIZE ((size_t)64 * 1024)

struct counterd {
	int fd;
	bool calling;
	int failure;
	bool wants_changed_only;
	/* The present call has changedOnly. */
	bool rebuilds;
	struct client_rebuild rebuild;
	struct buffer input;
	/* Offsets in input: the next message begins at `start`, and has no end before `scanned`. */
	size_t start;
	size_t scanned;
};

const char *counterd_default_socket(void)
{
	const char *path = secure_getenv("COUNTERD_SOCKET");

	return path && *path ? path : DEFAULT_SOCKET;
}

int client_adopt(int fd, struct counterd **ret)
{
	struct counterd *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		close(fd);
		return -ENOMEM;
	}
	connection->fd = fd;
	*ret = connection;
	return 0;
}

int counterd_connect(const char *path, struct counterd **ret)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = -1;

	path = path ?: counterd_default_socket();
	if (!*path)
		return -ENOENT;
	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return client_adopt(TAKE_FD(fd), ret);
}

void counterd_close(struct counterd *connection)
{
	if (!connection)
		return;
	close(connection->fd);
	buffer_clear(&connection->input);
	client_rebuild_clear(&connection->rebuild);
	free(connection);
}

int counterd_fd(const struct counterd *connection)
{
	return connection->fd;
}

void counterd_use_changed_only(struct counterd *connection, bool on)
{
	connection->wants_changed_only = on;
}

static int send_call(struct counterd *connection, const char *method, json_t *parameters, bool more)
{
	json_auto_t *call = NULL;
	AUTO_FREE char *text = NULL;
	ssize_t sent;
	size_t size;

	if (connection->failure)
		return connection->failure;
	if (connection->calling)
		return -EBUSY;
	call = json_pack("{s:s, s:O*, s:o*}", "method", method, "parameters", parameters, "more",
	                 more ? json_true() : NULL);
	if (!call)
		return -EINVAL;
	text = json_dumps(call, JSON_COMPACT);
	if (!text)
		return -ENOMEM;
	size = strlen(text) + 1;
	if (size > REQUEST_MAX)
		return -EMSGSIZE;

	sent = send(connection->fd, text, size, MSG_NOSIGNAL);
	/* A daemon that has turned us away may have said why: leave it to be read. */
	if (sent < 0 && errno != EPIPE && errno != ECONNRESET)
		return -errno;
	if (sent >= 0 && (size_t)sent < size)
		return connection->failure = -ENOBUFS;
	connection->calling = true;
	connection->rebuilds = json_is_true(json_object_get(parameters, "changedOnly"));
	client_rebuild_clear(&connection->rebuild);
	return 0;
}

static int call_for_samples(struct counterd *connection, const char *method, json_t *parameters)
{
	if (connection->wants_changed_only &&
	    json_object_set_new(parameters, "changedOnly", json_true()) < 0)
		return -ENOMEM;
	return send_call(connection, method, parameters, true);
}

int counterd_call(struct counterd *connection, const char *method, const char *parameters,
                  unsigned flags)
{
	json_auto_t *object = parameters ? json_loads(parameters, 0, NULL) : NULL;

	if ((flags & ~COUNTERD_MORE) || (parameters && !json_is_object(object)))
		return -EINVAL;
	return send_call(connection, method, object, flags & COUNTERD_MORE);
}

/* Leaves out a 0. */
static int add_number(json_t *object, const char *key, uint64_t value)
{
	if (value > INT64_MAX)
		return -ERANGE;
	if (value > 0 && json_object_set_new(object, key, json_integer((json_int_t)value)) < 0)
		return -ENOMEM;
	return 0;
}

int counterd_read(struct counterd *connection, const char *set)
{
	json_auto_t *object = json_pack("{s:s}", "set", set);

	return object ? send_call(connection, "io.counterd.Read", object, false) : -EINVAL;
}

int counterd_subscribe(struct counterd *connection, const char *set, uint64_t interval_usec,
                       const char *epoch, uint64_t after_seq)
{
	json_auto_t *object = epoch ? json_pack("{s:s, s:s, s:I}", "set", set, "epoch", epoch,
	                                        "afterSeq", (json_int_t)after_seq)
	                            : json_pack("{s:s}", "set", set);

	if (!object)
		return -EINVAL;
	return add_number(object, "intervalUsec", interval_usec)
	               ?: call_for_samples(connection, "io.counterd.Subscribe", object);
}

int counterd_open_set(struct counterd *connection, const char *config, const char *like,
                      const char *row)
{
	json_auto_t *object = json_pack("{s:s}", "config", config);

	/* jansson refuses text that is not UTF-8, which s* would take for an absent member. */
	if (!object || (like && json_object_set_new(object, "like", json_string(like)) < 0) ||
	    (row && json_object_set_new(object, "row", json_string(row)) < 0))
		return -EINVAL;
	return call_for_samples(connection, "io.counterd.Open", object);
}

int counterd_history(struct counterd *connection, const char *set, uint64_t since_usec,
                     uint64_t until_usec, uint64_t step_usec)
{
	json_auto_t *object = json_pack("{s:s}", "set", set);
	int r = object ? add_number(object, "sinceUsec", since_usec) : -EINVAL;

	if (r == 0)
		r = add_number(object, "untilUsec", until_usec);
	if (r == 0)
		r = add_number(object, "stepUsec", step_usec);
	return r ?: call_for_samples(connection, "io.counterd.History", object);
}

/* 1 if there is more input now, 0 if not yet. */
static int fill(struct counterd *connection)
{
	struct buffer *input = &connection->input;
	ssize_t size;
	char *room;

	if (connection->start > 0) {
		input->size -= connection->start;
		memmove(input->data, input->data + connection->start, input->size);
		connection->start = 0;
	}
	connection->scanned = input->size;
	if (input->size > REPLY_MAX)
		return -EMSGSIZE;
	room = buffer_reserve(input, READ_SIZE);
	if (!room)
		return -ENOMEM;
	size = recv(connection->fd, room, READ_SIZE, 0);
	if (size < 0)
		return errno == EAGAIN ? 0 : -errno;
	input->size += (size_t)size;
	return size > 0 ? 1 : -ECONNRESET;
}

static int receive(struct counterd *connection, struct counterd_reply **ret)
{
	const struct buffer *input = &connection->input;
	const char *start, *end = NULL;
	int r;

	while (connection->scanned == input->size ||
	       !(end = memchr(input->data + connection->scanned, '\0',
	                      input->size - connection->scanned))) {
		r = fill(connection);
		if (r <= 0)
			return r;
	}
	start = input->data + connection->start;
	connection->start = connection->scanned = (size_t)(end + 1 - input->data);
	r = client_reply_parse(start, (size_t)(end - start),
	                       connection->rebuilds ? &connection->rebuild : NULL, ret);
	if (r < 0)
		return r;
	connection->calling = counterd_reply_continues(*ret);
	return 1;
}

int counterd_receive(struct counterd *connection, struct counterd_reply **ret)
{
	int r = connection->failure ?: receive(connection, ret);

	if (r < 0)
		connection->failure = r;
	return r;
}

int counterd_wait(struct counterd *connection, int timeout_msec, struct counterd_reply **ret)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	int r;

	while ((r = counterd_receive(connection, ret)) == 0) {
		struct pollfd readable = { .fd = connection->fd, .events = POLLIN };
		uint64_t passed = (clock_usec(CLOCK_MONOTONIC) - start) / USEC_PER_MSEC;

		if (timeout_msec >= 0 && passed >= (uint64_t)timeout_msec)
			return 0;
		if (poll(&readable, 1, timeout_msec < 0 ? -1 : timeout_msec - (int)passed) < 0)
			return -errno;
	}
	return r;
}
