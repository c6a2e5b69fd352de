#include "varlink/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/loop.h"

#define READ_BYTES 4096

static void schedule(struct varlink_connection *connection, struct varlink_task *task)
{
	varlink_scheduler_add(connection->pool->scheduler, task);
}

void varlink_connection_close(struct varlink_connection *connection)
{
	connection->closed = true;
	connection->call.open = false;
	schedule(connection, &connection->upkeep);
}

static void hang_up(struct varlink_connection *connection)
{
	connection->hung_up = true;
	connection->call.open = false;
	varlink_outbox_clear(&connection->outbox);
}

static void wait_for_client(struct varlink_connection *connection)
{
	if (connection->blocked)
		return;
	connection->blocked = true;
	if (event_add(connection->write_event, NULL) < 0)
		varlink_connection_close(connection);
}

HOT void varlink_connection_update(struct varlink_connection *connection)
{
	const struct varlink_call *call = &connection->call;
	bool queued = varlink_outbox_queued(&connection->outbox) > 0;

	if (connection->closed)
		return;
	if (queued && connection->outbox.stalled)
		wait_for_client(connection);
	else if (queued)
		schedule(connection, &connection->output);
	if (call->open) {
		if (call->paced)
			schedule(connection, &connection->work);
	} else if (call->ops) {
		schedule(connection, &connection->upkeep);
	} else if (connection->input_ended) {
		if (!queued)
			varlink_connection_close(connection);
	} else if (connection->readable) {
		schedule(connection, &connection->work);
	}
}

static HOT void check_output(struct varlink_connection *connection, int result)
{
	if (result == -EPIPE || result == -ECONNRESET)
		hang_up(connection);
	else if (result < 0)
		varlink_connection_close(connection);
}

HOT void varlink_connection_send(struct varlink_connection *connection, const char *data,
                                 size_t size, struct varlink_broadcast *broadcast)
{
	check_output(connection, varlink_outbox_send(&connection->outbox, data, size, broadcast));
	varlink_connection_update(connection);
}

static void release_call(struct varlink_call *call)
{
	if (call->ops)
		TAKE_PTR(call->ops)->release(call->userdata);
}

/* read() gives 0 after a half-close and a close alike. Only the latter is POLLHUP. */
static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0;
}

/* A changed registration repeats the socket's edge, so dropping it early would spin. */
static void stop_waiting_if_room(struct varlink_connection *connection)
{
	if (connection->blocked && varlink_outbox_queued(&connection->outbox) == 0 &&
	    varlink_outbox_has_room(&connection->outbox)) {
		event_del(connection->write_event);
		connection->blocked = false;
	}
}

static bool run_upkeep(void *userdata)
{
	struct varlink_connection *connection = userdata;

	if (connection->closed) {
		varlink_connection_free(connection);
		return false;
	}
	if (has_hung_up(connection->fd))
		hang_up(connection);
	stop_waiting_if_room(connection);
	if (!connection->call.open)
		release_call(&connection->call);
	varlink_connection_update(connection);
	return false;
}

static bool run_output(void *userdata)
{
	struct varlink_connection *connection = userdata;

	if (connection->closed)
		return false;
	check_output(connection, varlink_outbox_flush(&connection->outbox));
	stop_waiting_if_room(connection);
	varlink_connection_update(connection);
	return false;
}

static void begin_call(struct varlink_connection *connection, const struct varlink_request *request)
{
	connection->call = (struct varlink_call){
		.connection = connection,
		.parameters = request->parameters,
		.open = true,
		.more = request->more && !connection->hung_up,
		.silent = request->oneway || connection->hung_up,
	};
}

/* The client still gets the replies to its earlier calls. */
static void stop_reading(struct varlink_connection *connection, const char *why)
{
	const struct varlink_config *config = &connection->pool->config;

	connection->input_ended = true;
	buffer_clear(&connection->input);
	connection->consumed = 0;
	if (why && config->client_dropped)
		config->client_dropped(config->userdata, connection->user->uid, why);
}

static void refuse_request(struct varlink_connection *connection, const char *limit, uint64_t value,
                           const char *why)
{
	stop_reading(connection, why);
	begin_call(connection, &(struct varlink_request){ 0 });
	connection->pool->exceeded(&connection->call, limit, value);
}

/* As the newline that echo adds. */
static bool is_blank(struct buffer *input)
{
	const char *text = input->size > 0 ? buffer_string(input) : NULL;

	return !text || text[strspn(text, " \t\r\n")] == '\0';
}

static void receive(struct varlink_connection *connection)
{
	struct buffer *input = &connection->input;
	char data[READ_BYTES];
	ssize_t size = recv(connection->fd, data, sizeof(data), MSG_DONTWAIT);

	if (connection->consumed > 0) {
		input->size -= connection->consumed;
		memmove(input->data, input->data + TAKE(connection->consumed, 0), input->size);
	}
	if (size > 0)
		buffer_add(input, data, (size_t)size);
	else if (size < 0 && errno == EAGAIN)
		connection->readable = false;
	else
		stop_reading(connection, is_blank(input)
		                                 ? NULL
		                                 : "the last request does not end with a NUL byte");
	if (input->failed)
		varlink_connection_close(connection);
}

static void serve(struct varlink_connection *connection, const char *text, size_t size)
{
	AUTO_CLEAR(varlink_request) request = { 0 };
	struct error error;
	int r = varlink_request_parse(text, size, &request, &error);

	connection->consumed += size + 1;
	if (connection->consumed == connection->input.size) {
		buffer_clear(&connection->input);
		connection->consumed = 0;
	}
	if (r == -ELOOP) {
		refuse_request(connection, "requestDepth", VARLINK_MAX_REQUEST_DEPTH,
		               error.message);
	} else if (r < 0) {
		stop_reading(connection, error.message);
	} else {
		begin_call(connection, &request);
		connection->pool->dispatch(&connection->call, &request);
		connection->call.parameters = NULL;
		/* Otherwise a flood would go on costing its user long after it was killed. */
		if (connection->hung_up && !request.oneway)
			stop_reading(connection, NULL);
	}
}

/* Serves the next request if it is whole, and otherwise reads more of it. */
static bool take_request(struct varlink_connection *connection)
{
	size_t available = connection->input.size - connection->consumed;
	const char *text = available > 0 ? connection->input.data + connection->consumed : "";
	size_t size = strnlen(text, available);

	if (size > VARLINK_MAX_REQUEST_BYTES) {
		refuse_request(connection, "requestBytes", VARLINK_MAX_REQUEST_BYTES,
		               "the request is too long");
	} else if (size < available) {
		serve(connection, text, size);
	} else {
		receive(connection);
		return false;
	}
	return true;
}

static bool run_work(void *userdata)
{
	struct varlink_connection *connection = userdata;
	const struct varlink_call *call = &connection->call;
	bool request = false;

	if (connection->closed)
		return false;
	if (!connection->hung_up && !varlink_outbox_has_room(&connection->outbox)) {
		wait_for_client(connection);
		return false;
	}
	if (call->open && call->paced)
		call->ops->produce(call->userdata);
	else if (!call->open && !call->ops && !connection->input_ended)
		request = take_request(connection);
	varlink_connection_update(connection);
	return request;
}

static void on_socket(UNUSED evutil_socket_t fd, short what, void *userdata)
{
	struct varlink_connection *connection = userdata;

	if (what & EV_READ)
		connection->readable = true;
	if (what & EV_WRITE)
		connection->outbox.stalled = false;
	schedule(connection, &connection->upkeep);
}

int varlink_connection_new(struct varlink_pool *pool, int fd, struct varlink_user *user, pid_t pid)
{
	struct varlink_connection *connection = malloc(sizeof(*connection));

	if (!connection) {
		close(fd);
		return -ENOMEM;
	}
	*connection = (struct varlink_connection){
		.pool = pool,
		.user = user,
		.pid = pid,
		.fd = fd,
		.upkeep = { .run = run_upkeep, .userdata = connection },
		.output = { .run = run_output,
		            .userdata = connection,
		            .user = user,
		            .is_output = true },
		.work = { .run = run_work, .userdata = connection, .user = user },
		.call = { .connection = connection },
	};
	varlink_outbox_init(&connection->outbox, fd, user);
	DL_APPEND(pool->connections, connection);
	pool->n_connections++;
	user->connections++;

	connection->read_event =
	        event_new(pool->base, fd, EV_READ | EV_ET | EV_PERSIST, on_socket, connection);
	connection->write_event =
	        event_new(pool->base, fd, EV_WRITE | EV_ET | EV_PERSIST, on_socket, connection);
	if (connection->read_event && connection->write_event &&
	    event_add(connection->read_event, NULL) == 0)
		return 0;
	varlink_connection_free(connection);
	return -ENOMEM;
}

void varlink_connection_free(struct varlink_connection *connection)
{
	struct varlink_pool *pool = connection->pool;

	connection->call.open = false;
	release_call(&connection->call);
	varlink_scheduler_remove(pool->scheduler, &connection->upkeep);
	varlink_scheduler_remove(pool->scheduler, &connection->output);
	varlink_scheduler_remove(pool->scheduler, &connection->work);
	loop_event_free(connection->read_event);
	loop_event_free(connection->write_event);
	varlink_outbox_clear(&connection->outbox);
	buffer_clear(&connection->input);
	close(connection->fd);

	connection->user->connections--;
	pool->n_connections--;
	DL_DELETE(pool->connections, connection);
	free(connection);
}
