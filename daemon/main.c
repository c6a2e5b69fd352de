#include <getopt.h>
#include <jansson.h>
#include <malloc.h>
#include <signal.h>

#include "api/api.h"
#include "api/socket.h"
#include "base/loop.h"
#include "build-config.h"
#include "event/tracefs.h"
#include "problem_log.h"
#include "prometheus/prometheus.h"
#include "service/activation.h"
#include "service/log.h"
#include "service/privileges.h"
#include "service/service.h"

#define EXIT_USAGE 2

struct arguments {
	const char *config;
	const char *socket;
};

static const char usage[] =
        "usage: counterd [--config FILE] [--socket PATH]\n"
        "\n"
        "Keeps perf_event counters open and serves them. SIGHUP reloads the config.\n"
        "\n"
        "  --config FILE   read this file alone, not " CONFIG_DIR "/counterd.conf and conf.d\n"
        "  --socket PATH   listen here, not on " DEFAULT_SOCKET "\n"
        "  --help          show this\n"
        "  --version       show the version\n";

static void parse_arguments(int argc, char **argv, struct arguments *arguments)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "socket", required_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		switch (option) {
		case 'c':
			arguments->config = optarg;
			break;
		case 's':
			arguments->socket = optarg;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			puts("counterd " COUNTERD_VERSION);
			exit(EXIT_SUCCESS);
		default:
			fputs(usage, stderr);
			exit(EXIT_USAGE);
		}
	}
	if (optind < argc) {
		log_error("unexpected argument \"%s\"; name a config file with --config",
		          argv[optind]);
		exit(EXIT_USAGE);
	}
}

static void on_stop(UNUSED evutil_socket_t signal, UNUSED short what, void *userdata)
{
	event_base_loopbreak(userdata);
}

static void on_reload(UNUSED evutil_socket_t signal, UNUSED short what, void *userdata)
{
	manager_reload(userdata, NULL);
}

/*
 * Signals wait while there is no loop to take them: a SIGHUP must not end a daemon that is
 * starting.
 */
static void hold_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(how, &signals, NULL);
}

static int loop(struct event_base *base, struct manager *manager)
{
	struct event *signals[] = {
		evsignal_new(base, SIGTERM, on_stop, base),
		evsignal_new(base, SIGINT, on_stop, base),
		evsignal_new(base, SIGHUP, on_reload, manager),
	};
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (!signals[i] || event_add(signals[i], NULL) < 0)
			r = -ENOMEM;
	hold_signals(SIG_UNBLOCK);
	if (r == 0 && event_base_dispatch(base) < 0)
		r = -EIO;
	hold_signals(SIG_BLOCK);
	manager_stop(manager);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		loop_event_free(signals[i]);
	return r;
}

static int load_config(const char *path, int tracefs_fd, struct config **ret, struct error *error)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	int r = config_load(path, tracefs_fd, ret, &problems);

	problem_log(&problems);
	if (r < 0 && problems.count > 0)
		error_format(error, "not starting: the config is wrong");
	return r;
}

static int run(const struct arguments *arguments, struct error *error)
{
	/* Freed in the reverse order. */
	AUTO(config) config = NULL;
	AUTO_CLOSE int listen_fd = activation_take_socket(error);
	AUTO_CLOSE int tracefs_fd = tracefs_mount_privately();
	AUTO(poller) poller = NULL;
	AUTO(store) store = NULL;
	AUTO(manager) manager = NULL;
	AUTO(api) api = NULL;
	AUTO(prometheus) prometheus = NULL;
	AUTO(service) service = NULL;
	const char *socket_path = listen_fd < 0 ? arguments->socket : NULL;
	int r;

	if (listen_fd < 0 && listen_fd != -ENOENT)
		return listen_fd;
	r = load_config(arguments->config, tracefs_fd, &config, error);
	if (r == 0 && socket_path)
		r = listen_fd = api_listen(socket_path, error);
	if (r >= 0)
		r = privileges_drop(config);
	if (r >= 0)
		r = poller_new(&poller);
	if (r >= 0)
		r = store_new(poller, &store);
	if (r >= 0)
		r = manager_new(poller, arguments->config, TAKE_PTR(config), store, &manager);
	if (r >= 0)
		r = api_new(manager, TAKE_FD(listen_fd), socket_path, &api);
	if (r >= 0)
		r = prometheus_new(manager, api, store, &prometheus, error);
	if (r >= 0)
		r = service_new(manager, &service);
	return r < 0 ? r : loop(poller->base, manager);
}

/* The files that name containers hold their environments too, which no core dump should. */
static void wipe_and_free(void *memory)
{
	if (memory)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

int main(int argc, char **argv)
{
	struct arguments arguments = { .socket = DEFAULT_SOCKET };
	struct error error = { "" };
	int r;

	parse_arguments(argc, argv, &arguments);
	json_set_alloc_funcs(malloc, wipe_and_free);
	hold_signals(SIG_BLOCK);
	signal(SIGPIPE, SIG_IGN);
	r = run(&arguments, &error);
	if (r < 0)
		log_error("%s%s", error.message[0] ? "" : "cannot run: ",
		          error.message[0] ? error.message : strerror(-r));
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
