#include "target/hub.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/loop.h"

/* Between scans without the connector. */
#define POLL_USEC (150 * USEC_PER_MSEC)

/* Before a scan that a death or a loss asks for: so long, and so many times what the last took. */
#define HURRIED_USEC (30 * USEC_PER_MSEC)
#define HURRIED_FACTOR 9

/*
 * A name written to /proc/PID/comm, as pthread_setname_np() does for another thread, makes no
 * event, nor does a kernel thread's. Most are set at once, so new tasks get a second look; a slow
 * scan finds the rest.
 */
#define SECOND_LOOK_USEC (100 * USEC_PER_MSEC)
#define SECOND_LOOKS 1024
#define NAME_SCAN_USEC (10 * USEC_PER_SEC)

#define LOSS_NOTE_USEC USEC_PER_MINUTE
#define PIDFD_SHARE 32
#define NEVER UINT64_MAX

struct second_look {
	pid_t pid, tid;
	uint64_t due_usec;
};

struct watch_hub {
	struct poller *poller;
	struct hub_listener *listeners;
	struct event *timer;
	bool wants_names;
	size_t n_pidfds;

	struct poller_item connector;
	/* Events are missing behind those that are queued. */
	bool lost;
	uint64_t lost_usec;
	const char *note;

	/* A scan takes the census, if anyone wants it, and then tells of it. */
	bool scanning;
	bool taking_census;
	struct census census;
	const struct census_entry *to_tell;
	uint64_t scan_due_usec;
	uint64_t scan_began_usec;
	uint64_t scan_ended_usec;
	uint64_t rest_usec;

	/* A ring. */
	struct second_look looks[SECOND_LOOKS];
	size_t first_look, n_looks;
};

static bool is_polling(const struct watch_hub *hub)
{
	return hub->connector.fd < 0;
}

static void scan_by(struct watch_hub *hub, uint64_t usec)
{
	if (usec < hub->scan_due_usec)
		hub->scan_due_usec = usec;
}

static void check(struct watch_hub *hub, struct hub_listener *listener, int result)
{
	if (result >= 0)
		return;
	listener->blind = true;
	listener->in_scan = false;
	scan_by(hub, boot_usec() + POLL_USEC);
}

static void advance(struct watch_hub *hub, uint64_t usec, bool caught_up)
{
	for (struct hub_listener *l = hub->listeners; l; l = l->next) {
		l->caught_up = caught_up && !l->blind;
		if (!l->blind && usec > l->horizon_usec)
			l->horizon_usec = usec;
	}
}

static void tell(struct watch_hub *hub, struct task_event *event)
{
	for (struct hub_listener *l = hub->listeners; l; l = l->next)
		check(hub, l, l->event(l, event));
}

static void plan_second_look(struct watch_hub *hub, const struct task_event *event)
{
	if (!hub->wants_names || (event->change != TASK_FORKED && event->change != TASK_EXECED))
		return;
	if (hub->n_looks < SECOND_LOOKS)
		hub->looks[(hub->first_look + hub->n_looks++) % SECOND_LOOKS] =
		        (struct second_look){ event->pid, event->tid,
			                      boot_usec() + SECOND_LOOK_USEC };
}

static void take_second_looks(struct watch_hub *hub, struct slice slice)
{
	while (hub->n_looks > 0 && !slice_is_over(slice)) {
		const struct second_look *look = &hub->looks[hub->first_look];
		struct task_event event = { .change = TASK_NAMED,
			                    .pid = look->pid,
			                    .tid = look->tid,
			                    .usec = boot_usec() };

		if (look->due_usec > event.usec)
			return;
		hub->first_look = (hub->first_look + 1) % SECOND_LOOKS;
		hub->n_looks--;
		tell(hub, &event);
	}
}

static void note_loss(struct watch_hub *hub)
{
	hub->lost = true;
	hub->lost_usec = boot_usec();
	for (struct hub_listener *l = hub->listeners; l; l = l->next)
		l->blind = true;
	scan_by(hub, hub->scan_ended_usec + hub->rest_usec);
}

/* Returns whether it read them all. */
static bool read_events(struct watch_hub *hub, struct slice slice)
{
	for (uint64_t now; (now = boot_usec()) < slice.end_usec;) {
		struct task_event event;
		int r = connector_read(hub->connector.fd, &event);

		if (r == 0) {
			tell(hub, &event);
			plan_second_look(hub, &event);
			advance(hub, event.usec < now ? event.usec : now, false);
		} else if (r == -EAGAIN) {
			/* An overflowed socket takes no more events until it has been emptied. */
			hub->lost = false;
			advance(hub, now, true);
			return true;
		} else {
			note_loss(hub);
		}
	}
	return false;
}

static void scan_begin(struct watch_hub *hub)
{
	hub->scanning = true;
	hub->taking_census = false;
	hub->to_tell = NULL;
	hub->scan_began_usec = boot_usec();
	hub->scan_due_usec = NEVER;
	for (struct hub_listener *l = hub->listeners; l; l = l->next) {
		l->in_scan = true;
		l->caught_up = false;
		if (l->found)
			hub->taking_census = true;
		if (l->blind || !l->has_scanned)
			census_clear(&hub->census);
		if (is_polling(hub) && l->has_scanned)
			l->blind = true;
	}
	if (hub->taking_census)
		census_begin(&hub->census);
	else
		census_clear(&hub->census);
}

static void scan_end(struct watch_hub *hub)
{
	uint64_t now = boot_usec(), took = now - hub->scan_began_usec;

	for (struct hub_listener *l = hub->listeners; l; l = l->next) {
		if (l->in_scan)
			check(hub, l, l->scanned(l));
		if (!TAKE(l->in_scan, false))
			continue;
		/* Events that waited are still to come, and move the horizon on. */
		if (is_polling(hub) || l->blind)
			l->horizon_usec = hub->scan_began_usec;
		l->caught_up = is_polling(hub);
		l->has_scanned = true;
		l->blind = false;
	}
	hub->scanning = false;
	hub->scan_ended_usec = now;
	hub->rest_usec = MAX(HURRIED_USEC, MIN(took * HURRIED_FACTOR, POLL_USEC));
	/* However many processes there are, leave half of the time to other work. */
	if (is_polling(hub))
		scan_by(hub, took < POLL_USEC / 2 ? hub->scan_began_usec + POLL_USEC : now + took);
	else if (hub->wants_names)
		scan_by(hub, now + NAME_SCAN_USEC);
}

static void scan_continue(struct watch_hub *hub, struct slice slice)
{
	if (hub->taking_census) {
		int r = census_read(&hub->census, slice);

		if (r == 0)
			return;
		for (struct hub_listener *l = hub->listeners; l; l = l->next)
			check(hub, l, r);
		hub->taking_census = false;
		hub->to_tell = r > 0 ? hub->census.processes : NULL;
	}
	while (hub->to_tell) {
		const struct census_entry *entry = TAKE(hub->to_tell, hub->to_tell->next);

		for (struct hub_listener *l = hub->listeners; l; l = l->next)
			if (l->in_scan && l->found && !proc_stat_has_ended(&entry->stat))
				check(hub, l, l->found(l, entry));
		if (slice_is_over(slice))
			return;
	}
	scan_end(hub);
}

/* Returns whether there is more to do. */
static bool settle(struct watch_hub *hub)
{
	struct slice slice = slice_begin();
	bool more = false;

	/* Each does something even if the slice is over, so none can starve another. */
	for (struct hub_listener *l = hub->listeners; l; l = l->next) {
		int r = l->has_scanned ? l->settle(l, slice) : 0;

		check(hub, l, r);
		more |= r > 0;
	}
	return more;
}

static void sleep_until_due(struct watch_hub *hub)
{
	uint64_t due = hub->scan_due_usec, now = boot_usec();

	if (hub->n_looks > 0 && hub->looks[hub->first_look].due_usec < due)
		due = hub->looks[hub->first_look].due_usec;
	/* libevent's clock is coarse: without the margin it would wake us early, over and over. */
	if (due != NEVER)
		loop_schedule(hub->timer, due > now ? due - now + SLICE_USEC : 0);
}

static void on_work(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct watch_hub *hub = userdata;
	struct slice slice = slice_begin();
	bool more = false;

	evtimer_del(hub->timer);
	if (!hub->scanning && !hub->lost && boot_usec() >= hub->scan_due_usec)
		scan_begin(hub);
	if (hub->scanning)
		scan_continue(hub, slice);
	if (hub->scanning) {
		loop_schedule(hub->timer, 0);
		return;
	}
	if (!is_polling(hub)) {
		take_second_looks(hub, slice);
		more = !read_events(hub, slice_begin());
	}
	if (settle(hub) || more)
		loop_schedule(hub->timer, 0);
	else if (!evtimer_pending(hub->timer, NULL))
		sleep_until_due(hub);
}

static void open_connector(struct watch_hub *hub)
{
	int r = connector_open();

	hub->note = NULL;
	if (r >= 0) {
		hub->connector.fd = r;
		r = poller_add(hub->poller, &hub->connector, EV_ET, on_work, hub);
	}
	if (r < 0) {
		poller_item_close(&hub->connector);
		hub->note = r == -EPERM
		                    ? "processes are found by scanning /proc: the kernel's "
		                      "notifications need CAP_NET_ADMIN"
		                    : "processes are found by scanning /proc: the kernel's "
		                      "notifications are unavailable, as they are in a container";
	}
	if (access("/proc/1/stat", R_OK) < 0)
		hub->note = "the processes of other users cannot be seen: /proc is mounted with "
		            "hidepid";
}

static void go_idle(struct watch_hub *hub)
{
	if (!is_polling(hub))
		connector_leave(hub->connector.fd);
	poller_item_close(&hub->connector);
	census_clear(&hub->census);
	evtimer_del(hub->timer);
	hub->scanning = hub->lost = false;
	hub->lost_usec = hub->n_looks = 0;
}

void hub_update(struct watch_hub *hub)
{
	bool threads = false;

	hub->wants_names = false;
	for (const struct hub_listener *l = hub->listeners; l; l = l->next) {
		threads |= l->wants_threads;
		hub->wants_names |= l->wants_names;
	}
	if (!is_polling(hub))
		connector_want_threads(hub->connector.fd, threads);
}

void hub_listen(struct watch_hub *hub, struct hub_listener *listener)
{
	if (!hub->listeners)
		open_connector(hub);
	DL_APPEND(hub->listeners, listener);
	hub_update(hub);
	scan_by(hub, 0);
	loop_schedule(hub->timer, 0);
}

void hub_unlisten(struct watch_hub *hub, struct hub_listener *listener)
{
	if (!listener->prev)
		return;
	DL_DELETE(hub->listeners, listener);
	if (hub->listeners)
		hub_update(hub);
	else
		go_idle(hub);
}

void hub_wake(struct watch_hub *hub)
{
	if (is_polling(hub))
		scan_by(hub, (hub->scanning ? boot_usec() : hub->scan_ended_usec) + hub->rest_usec);
	loop_schedule(hub->timer, 0);
}

bool hub_has_told_all(const struct watch_hub *hub, const struct hub_listener *listener)
{
	struct pollfd queue = { .fd = hub->connector.fd, .events = POLLIN };

	return !is_polling(hub) && listener->caught_up && poll(&queue, 1, 0) == 0;
}

const char *hub_note(const struct watch_hub *hub)
{
	if (hub->lost_usec > 0 && boot_usec() - hub->lost_usec < LOSS_NOTE_USEC)
		return "the kernel's process notifications overflowed in the last minute; "
		       "/proc was scanned instead";
	return hub->note;
}

bool hub_charge_pidfd(struct watch_hub *hub)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || hub->n_pidfds >= limit.rlim_cur / PIDFD_SHARE)
		return false;
	hub->n_pidfds++;
	return true;
}

void hub_refund_pidfd(struct watch_hub *hub)
{
	hub->n_pidfds--;
}

struct poller *hub_poller(const struct watch_hub *hub)
{
	return hub->poller;
}

int watch_hub_new(struct poller *poller, struct watch_hub **ret)
{
	AUTO_FREE struct watch_hub *hub = calloc(1, sizeof(*hub));

	if (!hub)
		return -ENOMEM;
	hub->poller = poller;
	hub->connector.fd = -1;
	hub->timer = evtimer_new(poller->base, on_work, hub);
	if (!hub->timer)
		return -ENOMEM;
	*ret = TAKE_PTR(hub);
	return 0;
}

void watch_hub_free(struct watch_hub *hub)
{
	if (!hub)
		return;
	go_idle(hub);
	event_free(hub->timer);
	free(hub);
}
