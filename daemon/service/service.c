#include "service/service.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "counter/timer.h"
#include "service/alert_log.h"
#include "service/log.h"
#include "service/privileges.h"

/* How often the status text is brought up to date when there is no watchdog to feed. */
#define STATUS_PERIOD_USEC (10 * USEC_PER_SEC)
/* How many sets it names for each state. */
#define STATUS_NAMES_MAX 3

struct service {
	struct manager_listener listener;
	struct manager *manager;
	struct alert_log *alert_log;
	/* NULL when nobody listens to notices. */
	struct timer *heartbeat;
	bool watchdog;
	bool ready;
};

/* Appends "; failed: web, db" for the sets in that state, if there are any. */
static void add_sets_in_state(struct buffer *out, const struct manager *manager, const char *state)
{
	size_t count = 0;

	for (size_t i = 0; i < manager_n_sets(manager); i++) {
		struct set *set = manager_set_at(manager, i);

		if (strcmp(set_status(set).state, state) != 0 || ++count > STATUS_NAMES_MAX)
			continue;
		if (count == 1)
			buffer_printf(out, "; %s: %s", state, set_config(set)->name);
		else
			buffer_printf(out, ", %s", set_config(set)->name);
	}
	if (count > STATUS_NAMES_MAX)
		buffer_printf(out, " and %zu more", count - STATUS_NAMES_MAX);
}

/* "Counting 2 of 4 sets; failed: web; unmatched: db" */
static void add_status(struct buffer *out, const struct manager *manager)
{
	size_t n_sets = manager_n_sets(manager), n_counting = 0;

	for (size_t i = 0; i < n_sets; i++)
		n_counting += strcmp(set_status(manager_set_at(manager, i)).state, "counting") == 0;
	buffer_printf(out, "STATUS=Counting %zu of %zu set%s", n_counting, n_sets,
	              n_sets == 1 ? "" : "s");
	add_sets_in_state(out, manager, "failed");
	add_sets_in_state(out, manager, "unmatched");
}

/* Sends the assignments, each with its newline, and the status text if there is one yet. */
static void notify(struct service *service, const char *assignments)
{
	AUTO_CLEAR(buffer) message = { 0 };
	int r;

	if (!service->heartbeat)
		return;
	buffer_add_string(&message, assignments);
	if (service->ready)
		add_status(&message, service->manager);
	if (message.size == 0 && !message.failed)
		return;
	r = sd_notify(false, buffer_string(&message) ?: assignments);
	if (r < 0)
		log_warning("cannot notify systemd: %s", strerror(-r));
}

static void on_heartbeat(void *userdata, UNUSED uint64_t expiries)
{
	struct service *service = userdata;

	notify(service, service->watchdog ? "WATCHDOG=1\n" : "");
}

static void on_ready(struct manager_listener *listener)
{
	struct service *service = (struct service *)listener;

	service->ready = true;
	notify(service, "READY=1\n");
}

static int on_prepare(struct manager_listener *listener, const struct config *config,
                      struct problem_list *problems)
{
	struct service *service = (struct service *)listener;

	if (TAKE(service->ready, false))
		sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64 "\nSTATUS=Reloading",
		           clock_usec(CLOCK_MONOTONIC));
	return privileges_check(config, problems);
}

static void on_decided(struct manager_listener *listener, bool committed)
{
	if (!committed)
		on_ready(listener);
}

static int start_heartbeat(struct service *service)
{
	struct poller *poller = manager_host(service->manager)->env.poller;
	int r = timer_new(poller, on_heartbeat, service, &service->heartbeat);
	uint64_t timeout, period;

	if (r < 0)
		return r;
	service->watchdog = sd_watchdog_enabled(false, &timeout) > 0;
	period = service->watchdog ? timeout / 3 : STATUS_PERIOD_USEC;
	timer_set_after(service->heartbeat, period, period);
	return 0;
}

int service_new(struct manager *manager, struct service **ret)
{
	AUTO(service) service = malloc(sizeof(*service));
	int r;

	if (!service)
		return -ENOMEM;
	*service = (struct service){
		.listener = { .ready = on_ready, .prepare = on_prepare, .decided = on_decided },
		.manager = manager,
	};
	manager_listen(manager, &service->listener);
	r = alert_log_new(manager, &service->alert_log);
	if (r == 0 && getenv("NOTIFY_SOCKET"))
		r = start_heartbeat(service);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(service);
	return 0;
}

void service_free(struct service *service)
{
	if (!service)
		return;
	sd_notify(false, "STOPPING=1\nSTATUS=");
	timer_free(service->heartbeat);
	alert_log_free(service->alert_log);
	manager_unlisten(service->manager, &service->listener);
	free(service);
}
