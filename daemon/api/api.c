#include "api/api.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "api/alert_feed.h"
#include "api/alert_history_call.h"
#include "api/control.h"
#include "api/export_call.h"
#include "api/history_call.h"
#include "api/open.h"
#include "api/query.h"
#include "api/subscribe.h"
#include "build-config.h"
#include "history/call.h"
#include "service/log.h"

#define MIB ((size_t)1024 * 1024)

/* Of the fds that counters may not take: for the loop, the watchers, Prometheus and files. */
#define OWN_FDS 40
#define MIN_CONNECTIONS 8

struct api {
	/* First, so that a listener is its api. */
	struct manager_listener listener;
	struct manager *manager;
	struct varlink_server *server;
	/* The socket file to remove at the end, if it is still the same file. */
	char *path;
	struct stat file;

	struct channel_table channels;
	struct paced_jobs paced_jobs;
	struct alert_feed *alerts;
	struct sample_encoder read_encoder;
	struct buffer read_reply;
};

static void method_list(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	query_list(call, api->manager, &api->paced_jobs);
}

static void method_read(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	query_read(call, api->manager, &api->read_encoder, &api->read_reply);
}

static void method_subscribe(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	subscribe_live(call, api->manager, &api->channels);
}

static void method_history(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	history_call(call, api->manager, &api->paced_jobs);
}

static void method_alert_history(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	alert_history_call(call, api->manager, &api->paced_jobs);
}

static void method_export(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	export_call(call, api->manager, &api->paced_jobs);
}

static void method_open(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	open_set(call, api->manager, &api->channels);
}

static void method_alerts(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	alert_feed_watch(api->alerts, call, api->manager);
}

static void method_enable(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	control_switch(call, api->manager, true);
}

static void method_disable(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	control_switch(call, api->manager, false);
}

static void method_pause(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	control_pause(call, api->manager);
}

static void method_reload(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	control_reload(call, api->manager);
}

static void method_status(struct varlink_call *call, void *userdata)
{
	struct api *api = userdata;

	query_status(call, api->manager, api_n_clients(api));
}

static const struct varlink_field set_fields[] = {
	{ "set", JSON_STRING, .required = true },
	{ 0 },
};

static const struct varlink_field subscribe_fields[] = {
	{ "set", JSON_STRING, .required = true },
	{ "count", JSON_INTEGER, .minimum = 1 },
	{ "intervalUsec", JSON_INTEGER },
	{ "epoch", JSON_STRING },
	{ "afterSeq", JSON_INTEGER },
	{ "changedOnly", JSON_TRUE },
	{ 0 },
};

static const struct varlink_field open_fields[] = {
	{ "config", JSON_STRING, .required = true },
	{ "count", JSON_INTEGER, .minimum = 1 },
	{ "like", JSON_STRING },
	{ "row", JSON_STRING },
	{ "firstAfterUsec", JSON_INTEGER, .minimum = 1 },
	{ "changedOnly", JSON_TRUE },
	{ 0 },
};

static const struct varlink_method methods[] = {
	{ "List", method_list },
	{ "Read", method_read, set_fields },
	{ "Subscribe", method_subscribe, subscribe_fields, .streams = true },
	{ "History", method_history, history_fields, .streams = true },
	{ "Export", method_export, export_fields, .streams = true },
	{ "Open", method_open, open_fields, .streams = true },
	{ "Alerts", method_alerts, .streams = true },
	{ "AlertHistory", method_alert_history, alert_history_fields, .streams = true },
	{ "Enable", method_enable, set_fields, .privileged = true },
	{ "Disable", method_disable, set_fields, .privileged = true },
	{ "Pause", method_pause, .streams = true, .privileged = true },
	{ "Reload", method_reload, .privileged = true },
	{ "Status", method_status },
	{ 0 },
};

static const struct varlink_interface interface = {
	.name = "io.counterd", .methods = methods, .description =
#include "api/io.counterd.varlink.h"
};

static size_t max_connections(const struct manager *manager)
{
	const struct host *host = manager_host(manager);
	size_t taken = host->env.fd_budget + OWN_FDS + VARLINK_EXTRA_FDS +
	               (disk_status(manager_disk(manager)).folder ? DISK_MAX_FDS : 0);

	return MAX(host->env.fd_limit, taken + MIN_CONNECTIONS) - taken;
}

static struct varlink_quota quota_for(const struct manager *manager)
{
	return (struct varlink_quota){
		.connections = max_connections(manager),
		.user_connections = 1024,
		.user_queued_bytes = 64 * MIB,
		.user_socket_bytes = 512 * MIB,
		.user_requests_per_second = 10000,
		.user_loop_percent = 25,
		.user_pushes_per_second = 50000,
		.user_pushed_bytes_per_second = 1000000000,
		.burst_seconds = 2,
	};
}

static void on_client_dropped(UNUSED void *userdata, uid_t uid, const char *why)
{
	log_warning("closing a connection of uid %u: %s", (unsigned)uid, why);
}

static void on_accept_failed(UNUSED void *userdata, int error)
{
	log_warning("cannot accept connections: %s; new clients wait until that passes",
	            strerror(-error));
}

static HOT void on_sample(struct manager_listener *listener, UNUSED struct set *set,
                          const struct sample *sample)
{
	const struct api *api = (struct api *)listener;
	struct channel *channel = channel_find(&api->channels, sample->layout->set);

	if (channel)
		channel_publish(channel, sample);
}

static void on_alert(struct manager_listener *listener, const struct alert *alert)
{
	alert_feed_add(((struct api *)listener)->alerts, alert);
}

static void on_set_removed(struct manager_listener *listener, const char *name)
{
	const struct api *api = (struct api *)listener;
	struct channel *channel = channel_find(&api->channels, name);

	if (channel)
		channel_end(channel);
}

static void on_ready(struct manager_listener *listener)
{
	varlink_server_start(((struct api *)listener)->server);
}

static void on_reload_decided(struct manager_listener *listener, UNUSED bool committed)
{
	const struct api *api = (struct api *)listener;

	varlink_server_limit_connections(api->server, max_connections(api->manager));
}

static int serve(struct api *api, int listen_fd)
{
	const struct host *host = manager_host(api->manager);
	const struct varlink_config config = {
		.vendor = "counterd",
		.product = "counterd",
		.version = COUNTERD_VERSION,
		.url = "man:counterd(8)",
		.interface = &interface,
		.quota = quota_for(api->manager),
		.limit_error = API_ERROR("LimitExceeded"),
		.stop_error = API_ERROR("ShuttingDown"),
		.client_dropped = on_client_dropped,
		.accept_failed = on_accept_failed,
		.userdata = api,
	};

	return varlink_server_new(host->env.poller->base, listen_fd, &config, &api->server);
}

int api_new(struct manager *manager, int listen_fd, const char *path, struct api **ret)
{
	AUTO_CLOSE int fd = listen_fd;
	AUTO(api) api = calloc(1, sizeof(*api));
	int r;

	if (!api)
		return -ENOMEM;
	api->manager = manager;
	api->listener = (struct manager_listener){ .sample = on_sample,
		                                   .alert = on_alert,
		                                   .set_removed = on_set_removed,
		                                   .ready = on_ready,
		                                   .decided = on_reload_decided };
	manager_listen(manager, &api->listener);
	if (path && lstat(path, &api->file) == 0) {
		api->path = strdup(path);
		if (!api->path)
			return -ENOMEM;
	}
	r = alert_feed_new(manager_host(manager)->env.poller->base, &api->alerts);
	if (r < 0)
		return r;
	r = serve(api, TAKE_FD(fd));
	if (r < 0)
		return r;
	*ret = TAKE_PTR(api);
	return 0;
}

/* Someone may have removed it, and started another daemon on the path. */
static void remove_socket_file(const struct api *api)
{
	struct stat now;

	if (api->path && lstat(api->path, &now) == 0 && now.st_dev == api->file.st_dev &&
	    now.st_ino == api->file.st_ino)
		unlink(api->path);
}

void api_free(struct api *api)
{
	if (!api)
		return;
	manager_unlisten(api->manager, &api->listener);
	remove_socket_file(api);
	channel_table_flush(&api->channels);
	if (api->alerts)
		alert_feed_flush(api->alerts);
	varlink_server_free(api->server);
	alert_feed_free(api->alerts);
	sample_encoder_clear(&api->read_encoder);
	buffer_clear(&api->read_reply);
	channel_table_clear(&api->channels);
	free(api->path);
	free(api);
}

size_t api_n_clients(const struct api *api)
{
	return varlink_server_n_connections(api->server);
}
