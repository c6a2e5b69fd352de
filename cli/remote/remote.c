#include "remote/remote.h"

#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/suggest.h"
#include "file/source.h"
#include "output/output.h"

#define TIMEOUT_SEC 60
#define NAMES_SHOWN 8

static int connect_to_daemon(const char *socket, struct counterd **ret, struct error *error)
{
	int r = counterd_connect(socket, ret);

	switch (-r) {
	case 0:
		return 0;
	case ENOENT:
	case ECONNREFUSED:
		return error_set(error, r,
		                 "counterd is not running at %s; start it with \"systemctl start "
		                 "counterd\", or name its socket with --socket",
		                 socket);
	case EACCES:
	case EPERM:
		return error_set(error, r,
		                 "no permission to use %s; run as root, or join the group counterd "
		                 "(\"usermod -aG counterd USER\") and log in again",
		                 socket);
	case EAGAIN:
		return error_set(error, r, "counterd at %s is taking no new clients; try again",
		                 socket);
	default:
		return error_set(error, r, "cannot connect to %.200s: %s", socket, strerror(-r));
	}
}

int remote_connect(const char *socket, struct counterd **ret, struct error *error)
{
	return file_source_is_chosen() ? file_source_connect(ret, error)
	                               : connect_to_daemon(socket, ret, error);
}

int remote_check(int result, const char *socket, struct error *error)
{
	if (result >= 0)
		return result;
	if (file_source_is_chosen())
		return error_set(error, result, "cannot read %.300s: %s", socket,
		                 result == -EBADMSG ? "it is damaged" : strerror(-result));
	if (result == -ECONNRESET)
		return error_set(error, result, "counterd at %s closed the connection", socket);
	if (result == -EBADMSG || result == -EMSGSIZE)
		return error_set(error, result,
		                 "%s does not answer as counterd does; check the socket's path",
		                 socket);
	return error_set(error, result, "cannot talk to counterd at %s: %s", socket,
	                 strerror(-result));
}

bool remote_is_error(const struct counterd_reply *reply, const char *name)
{
	return strcmp(counterd_reply_error(reply) ?: "", name) == 0;
}

static int describe_error(const struct counterd_reply *reply, json_t *details, struct error *error)
{
	AUTO_FREE char *text = NULL;

	if (remote_is_error(reply, "io.counterd.SetRemoved"))
		return error_set(error, -ENOENT, "a reload has removed the set \"%s\"",
		                 remote_text(details, "set"));
	if (remote_is_error(reply, "org.varlink.service.PermissionDenied"))
		return error_set(error, -EPERM,
		                 "only root and the daemon's own user may do that; try sudo");
	if (remote_is_error(reply, "io.counterd.NotCovered"))
		return error_set(error, -EPERM, "%s", remote_text(details, "message"));
	if (remote_is_error(reply, "io.counterd.NoSuchRow"))
		return error_set(error, -ENOENT, "the set \"%s\" has no row \"%s\" now",
		                 remote_text(details, "set"), remote_text(details, "row"));
	if (remote_is_error(reply, "io.counterd.LimitExceeded"))
		return error_set(error, -EDQUOT,
		                 "the daemon's limit \"%s\" of %" PRIu64
		                 " is reached; close other clients, or try again later",
		                 remote_text(details, "limit"), remote_number(details, "value"));
	if (remote_is_error(reply, "io.counterd.ShuttingDown"))
		return error_set(error, -ESHUTDOWN, "the daemon is shutting down; try again");
	if (remote_is_error(reply, "io.counterd.Failed"))
		return error_set(error, -EREMOTEIO, "%s", remote_text(details, "message"));
	if (remote_is_error(reply, "org.varlink.service.MethodNotFound"))
		return error_set(error, -EOPNOTSUPP, "%s (it lacks %.64s)",
		                 file_source_is_chosen()
		                         ? "that needs a running daemon, and not a file"
		                         : "the daemon is older than this counterctl; restart it",
		                 remote_text(details, "method"));
	if (remote_is_error(reply, "org.varlink.service.InvalidParameter") &&
	    strcmp(remote_text(details, "parameter"), "changedOnly") == 0)
		return error_set(error, -EOPNOTSUPP,
		                 "the daemon is older than this counterctl; restart it (it lacks "
		                 "changedOnly)");
	text = json_dumps(details, JSON_COMPACT);
	return error_set(error, -EREMOTEIO, "the daemon answered %s %s",
	                 counterd_reply_error(reply), text ?: "");
}

int remote_no_such_set(const json_t *sets, const char *name, struct error *error)
{
	struct suggestion suggestion = { .word = name };
	AUTO_CLEAR(buffer) names = { 0 };
	bool has_services = false;

	for (size_t i = 0; i < json_array_size(sets); i++) {
		const char *other = remote_text(json_array_get(sets, i), "name");

		has_services |= strcmp(remote_text(json_array_get(sets, i), "by"), "cgroup") == 0;
		suggestion_offer(&suggestion, other);
		if (json_array_size(sets) <= NAMES_SHOWN)
			buffer_printf(&names, "%s%s", i ? ", " : "; there are: ", other);
	}
	if (names.size == 0)
		buffer_add_string(&names, "; see counterctl list");
	if (has_services)
		buffer_add_string(&names,
		                  " (for one service, use top --unit, or history SET --row)");
	return error_set(error, -ENOENT, "there is no set \"%.128s\"%s", name,
	                 *suggestion.hint ? suggestion.hint : buffer_string(&names) ?: "");
}

int remote_check_reply(const struct counterd_reply *reply, const char *socket, struct error *error)
{
	json_auto_t *details = NULL;

	if (!counterd_reply_error(reply))
		return 0;
	details = remote_parameters(reply);
	if (remote_is_error(reply, "io.counterd.NoSuchSet")) {
		AUTO(counterd_reply) list = NULL;
		json_auto_t *listed = NULL;

		/* Without the list, the message only lacks its suggestion. */
		if (remote_ask(socket, "io.counterd.List", NULL, &list, NULL) == 0)
			listed = remote_parameters(list);
		return remote_no_such_set(json_object_get(listed, "sets"),
		                          remote_text(details, "set"), error);
	}
	return describe_error(reply, details, error);
}

int remote_wait(struct counterd *connection, const char *socket, struct counterd_reply **ret,
                struct error *error)
{
	int r;

	do
		r = counterd_wait(connection, TIMEOUT_SEC * 1000, ret);
	while (r == -EINTR);
	if (r == 0 && file_source_is_chosen())
		r = -ETIMEDOUT;
	if (r == 0)
		return error_set(error, -ETIMEDOUT,
		                 "counterd at %s has not answered for %d s; see \"systemctl status "
		                 "counterd\"",
		                 socket, TIMEOUT_SEC);
	return r > 0 ? 0 : remote_check(r, socket, error);
}

int remote_ask(const char *socket, const char *method, const char *set, struct counterd_reply **ret,
               struct error *error)
{
	json_auto_t *object =
	        set ? json_pack("{s:o}", "set", output_json_text(set)) : json_object();
	AUTO_FREE char *parameters = json_dumps(object, JSON_COMPACT);
	AUTO(counterd) connection = NULL;
	int r;

	if (!parameters)
		return error_no_memory(error);
	r = remote_connect(socket, &connection, error);
	if (r == 0)
		r = remote_check(counterd_call(connection, method, parameters, 0), socket, error);
	return r ?: remote_wait(connection, socket, ret, error);
}

int remote_call(const char *socket, const char *method, const char *set, json_t **ret,
                struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	json_t *parameters;
	int r;

	r = remote_ask(socket, method, set, &reply, error)
	            ?: remote_check_reply(reply, socket, error);
	if (r < 0 || !ret)
		return r;
	parameters = remote_parameters(reply);
	if (!parameters)
		return remote_check(-EBADMSG, socket, error);
	*ret = parameters;
	return 0;
}

json_t *remote_parameters(const struct counterd_reply *reply)
{
	json_auto_t *message = json_loads(counterd_reply_json(reply), 0, NULL);

	return json_incref(json_object_get(message, "parameters"));
}

const char *remote_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t remote_number(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}
