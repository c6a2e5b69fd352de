#include "target/task/task_monitor.h"

#include <poll.h>
#include <sys/param.h>

#include "base/loop.h"

/* Between scans without the connector. */
#define POLL_USEC (150 * USEC_PER_MSEC)

/* Before a scan that a death or a loss asks for: so long, and so many times what the last took. */
#define HURRIED_USEC (30 * USEC_PER_MSEC)
#define HURRIED_FACTOR 9

/* A name written to /proc/PID/comm makes no event, and its record may not be had or read soon. */
#define NAME_SCAN_USEC (10 * USEC_PER_SEC)

#define LOSS_NOTE_USEC USEC_PER_MINUTE
#define RECORD_BATCH 10000
#define NEVER UINT64_MAX

struct task_monitor {
	struct poller *poller;
	struct task_listener *listeners;
	struct event *timer;
	bool wants_names;
	struct fd_share fd_share;

	struct side_band *side_band;
	/* When it was opened, or last told of lost counters or records. */
	uint64_t last_detach_usec;

	struct poller_item connector;
	/* Events are missing behind those that are queued. */
	bool overflowed;
	uint64_t lost_usec;
	/* When the connector was opened, or an event was last told or lost. */
	uint64_t last_event_usec;
	const char *note;

	/* A scan reads /proc, if anyone wants that, and then tells of it. */
	bool in_scan;
	bool reading_proc;
	struct proc_scan scan;
	const struct proc_scan_entry *to_tell;
	uint64_t scan_due_usec;
	uint64_t scan_began_usec;
	uint64_t scan_ended_usec;
	uint64_t rest_usec;
};

bool task_monitor_is_scanning(const struct task_monitor *monitor)
{
	return monitor->connector.fd < 0;
}

static void scan_by(struct task_monitor *monitor, uint64_t usec)
{
	if (usec < monitor->scan_due_usec)
		monitor->scan_due_usec = usec;
}

static void check(struct task_monitor *monitor, struct task_listener *listener, int result)
{
	if (result >= 0)
		return;
	listener->events_lost = true;
	listener->in_scan = false;
	scan_by(monitor, boot_usec() + POLL_USEC);
	loop_schedule(monitor->timer, 0);
}

static void tell(struct task_monitor *monitor, struct task_event *event)
{
	for (struct task_listener *l = monitor->listeners; l; l = l->next)
		check(monitor, l, l->event(l, event));
}

static void note_loss(struct task_monitor *monitor)
{
	monitor->overflowed = true;
	monitor->lost_usec = monitor->last_event_usec = boot_usec();
	for (struct task_listener *l = monitor->listeners; l; l = l->next) {
		l->events_lost = true;
		l->in_scan = false;
	}
	scan_by(monitor, monitor->scan_ended_usec + monitor->rest_usec);
}

/* After a loss, an event could be about a process that only the scan will show to be in a set. */
static bool events_must_wait(const struct task_monitor *monitor)
{
	if (task_monitor_is_scanning(monitor))
		return true;
	for (const struct task_listener *l = monitor->listeners; l; l = l->next)
		if (l->events_lost && !monitor->overflowed)
			return true;
	return false;
}

/* Returns whether it read them all. */
static bool read_events(struct task_monitor *monitor, struct slice slice)
{
	while (!events_must_wait(monitor)) {
		uint64_t now = boot_usec();
		struct task_event event;
		int r = connector_read(monitor->connector.fd, &event);

		if (r == -EAGAIN) {
			/* An overflowed socket takes no more events until it has been emptied. */
			monitor->overflowed = false;
			for (struct task_listener *l = monitor->listeners; l; l = l->next)
				if (!l->events_lost && (l->has_scanned || l->synced_until_usec > 0))
					l->synced_until_usec = now;
			return true;
		}
		if (r == 0) {
			monitor->last_event_usec = now;
			tell(monitor, &event);
		} else {
			note_loss(monitor);
		}
		if (now >= slice.end_usec)
			break;
	}
	return false;
}

static void scan_begin(struct task_monitor *monitor)
{
	monitor->in_scan = true;
	monitor->reading_proc = false;
	monitor->to_tell = NULL;
	monitor->scan.read_all = false;
	monitor->scan_began_usec = boot_usec();
	monitor->scan_due_usec = NEVER;
	for (struct task_listener *l = monitor->listeners; l; l = l->next) {
		l->in_scan = true;
		if (l->found)
			monitor->reading_proc = true;
		/* After a loss or a failure, what has not run since the last scan may be news too.
		 */
		monitor->scan.read_all |= l->events_lost;
		if (task_monitor_is_scanning(monitor) && l->has_scanned)
			l->events_lost = true;
	}
	if (monitor->reading_proc)
		proc_scan_begin(&monitor->scan);
	else
		proc_scan_clear(&monitor->scan);
}

static void scan_end(struct task_monitor *monitor)
{
	uint64_t now = boot_usec(), took = now - monitor->scan_began_usec;

	for (struct task_listener *l = monitor->listeners; l; l = l->next) {
		if (l->in_scan)
			check(monitor, l, l->scanned(l));
		if (!TAKE(l->in_scan, false))
			continue;
		if (task_monitor_is_scanning(monitor) || l->events_lost ||
		    l->synced_until_usec == 0)
			l->synced_until_usec = monitor->scan_began_usec;
		l->has_scanned = true;
		l->events_lost = l->records_lost = false;
	}
	monitor->in_scan = false;
	monitor->scan_ended_usec = now;
	monitor->rest_usec = MAX(HURRIED_USEC, MIN(took * HURRIED_FACTOR, POLL_USEC));
	/* However many processes there are, leave half of the time to other work. */
	if (task_monitor_is_scanning(monitor))
		scan_by(monitor,
		        took < POLL_USEC / 2 ? monitor->scan_began_usec + POLL_USEC : now + took);
	else if (monitor->wants_names)
		scan_by(monitor, now + NAME_SCAN_USEC);
}

static void scan_continue(struct task_monitor *monitor, struct slice slice)
{
	if (monitor->reading_proc) {
		int r = proc_scan_read(&monitor->scan, slice);

		if (r == 0)
			return;
		for (struct task_listener *l = monitor->listeners; l; l = l->next)
			check(monitor, l, r);
		if (r < 0)
			proc_scan_clear(&monitor->scan);
		monitor->reading_proc = false;
		monitor->to_tell = r > 0 ? monitor->scan.processes : NULL;
	}
	while (monitor->to_tell) {
		const struct proc_scan_entry *entry =
		        TAKE(monitor->to_tell, monitor->to_tell->next);

		for (struct task_listener *l = monitor->listeners; l; l = l->next)
			if (l->in_scan && l->found && !proc_stat_has_ended(&entry->stat))
				check(monitor, l, l->found(l, entry));
		if (slice_is_over(slice))
			return;
	}
	scan_end(monitor);
}

static void tell_record(struct task_monitor *monitor, const struct side_band_record *record)
{
	if (record->kind == SIDE_BAND_DETACH || record->kind == SIDE_BAND_LOST)
		monitor->last_detach_usec = boot_usec();
	for (struct task_listener *l = monitor->listeners; l; l = l->next) {
		int r = record->kind == SIDE_BAND_LOST ? -ENOBUFS : l->record(l, record);

		l->records_lost |= r < 0;
		check(monitor, l, r);
	}
}

/* Records can come faster than they are told. The rest are then as good as lost. */
static HOT void read_records(struct task_monitor *monitor)
{
	struct side_band_record record;

	for (size_t i = 0; side_band_read(monitor->side_band, &record); i++) {
		tell_record(monitor, &record);
		if (i == RECORD_BATCH) {
			tell_record(monitor, &(struct side_band_record){ SIDE_BAND_LOST });
			loop_schedule(monitor->timer, 0);
			return;
		}
	}
}

/* Returns whether there is more to do. */
static bool settle(struct task_monitor *monitor)
{
	struct slice slice = slice_begin();
	bool more = false;

	read_records(monitor);
	/* Each does something even if the slice is over, so none can starve another. */
	for (struct task_listener *l = monitor->listeners; l; l = l->next) {
		int r;

		l->wake_usec = NEVER;
		r = l->has_scanned && !l->events_lost ? l->settle(l, slice) : 0;
		check(monitor, l, r);
		more |= r > 0;
	}
	return more;
}

static void sleep_until_due(struct task_monitor *monitor)
{
	uint64_t due = monitor->scan_due_usec, now = boot_usec();

	for (const struct task_listener *l = monitor->listeners; l; l = l->next)
		due = MIN(due, l->wake_usec);
	/* libevent's clock is coarse: without the margin it would wake us early, over and over. */
	if (due != NEVER)
		loop_schedule(monitor->timer, due > now ? due - now + SLICE_USEC : 0);
}

static void on_work(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct task_monitor *monitor = userdata;
	struct slice slice = slice_begin();
	bool more = false;

	evtimer_del(monitor->timer);
	if (events_must_wait(monitor))
		read_records(monitor);
	if (!monitor->in_scan && !monitor->overflowed && boot_usec() >= monitor->scan_due_usec)
		scan_begin(monitor);
	if (monitor->in_scan)
		scan_continue(monitor, slice);
	if (!events_must_wait(monitor))
		more = !read_events(monitor, slice_begin());
	if (settle(monitor) || more || monitor->in_scan)
		loop_schedule(monitor->timer, 0);
	else if (!evtimer_pending(monitor->timer, NULL))
		sleep_until_due(monitor);
}

HOT bool task_monitor_sync(struct task_monitor *monitor, const struct task_listener *listener)
{
	uint64_t last_event_usec = monitor->last_event_usec;
	bool emptied;

	if (events_must_wait(monitor)) {
		read_records(monitor);
		return false;
	}
	emptied = read_events(monitor, slice_begin());
	if (settle(monitor) || monitor->last_event_usec != last_event_usec)
		loop_schedule(monitor->timer, 0);
	return emptied && listener->synced_until_usec > 0 && !listener->events_lost;
}

static void open_connector(struct task_monitor *monitor)
{
	int r = connector_open();

	monitor->note = NULL;
	monitor->last_event_usec = boot_usec();
	if (r >= 0) {
		monitor->connector.fd = r;
		r = poller_add(monitor->poller, &monitor->connector, EV_ET, on_work, monitor);
	}
	if (r < 0) {
		poller_item_close(&monitor->connector);
		monitor->note =
		        r == -EPERM ? "processes are found by scanning /proc: the kernel's "
		                      "notifications need CAP_NET_ADMIN"
		                    : "processes are found by scanning /proc: the kernel's "
		                      "notifications are unavailable, as they are in a container";
	}
	if (access("/proc/1/stat", R_OK) < 0)
		monitor->note =
		        "the processes of other users cannot be seen: /proc is mounted with "
		        "hidepid";
}

static void go_idle(struct task_monitor *monitor)
{
	if (!task_monitor_is_scanning(monitor))
		connector_leave(monitor->connector.fd);
	poller_item_close(&monitor->connector);
	side_band_free(TAKE_PTR(monitor->side_band));
	proc_scan_clear(&monitor->scan);
	evtimer_del(monitor->timer);
	monitor->in_scan = monitor->overflowed = false;
	monitor->lost_usec = 0;
}

void task_monitor_update(struct task_monitor *monitor)
{
	bool threads = false;

	monitor->wants_names = false;
	for (const struct task_listener *l = monitor->listeners; l; l = l->next) {
		threads |= l->wants_threads;
		monitor->wants_names |= l->wants_names;
	}
	if (!task_monitor_is_scanning(monitor))
		connector_want_threads(monitor->connector.fd, threads);
}

int task_monitor_listen(struct task_monitor *monitor, struct task_listener *listener)
{
	if (!monitor->listeners) {
		monitor->side_band =
		        side_band_new(monitor->poller, &monitor->fd_share, on_work, monitor);
		if (!monitor->side_band)
			return -ENOMEM;
		monitor->last_detach_usec = boot_usec();
		open_connector(monitor);
	}
	DL_APPEND(monitor->listeners, listener);
	task_monitor_update(monitor);
	scan_by(monitor, 0);
	loop_schedule(monitor->timer, 0);
	return 0;
}

void task_monitor_unlisten(struct task_monitor *monitor, struct task_listener *listener)
{
	if (!listener->prev)
		return;
	DL_DELETE(monitor->listeners, listener);
	if (monitor->listeners)
		task_monitor_update(monitor);
	else
		go_idle(monitor);
}

void task_monitor_wake(struct task_monitor *monitor)
{
	if (task_monitor_is_scanning(monitor))
		scan_by(monitor, (monitor->in_scan ? boot_usec() : monitor->scan_ended_usec) +
		                         monitor->rest_usec);
	loop_schedule(monitor->timer, 0);
}

bool task_monitor_has_told_all(const struct task_monitor *monitor,
                               const struct task_listener *listener)
{
	struct pollfd queue = { .fd = monitor->connector.fd, .events = POLLIN };

	return !task_monitor_is_scanning(monitor) && !listener->events_lost &&
	       poll(&queue, 1, 0) == 0;
}

const char *task_monitor_note(const struct task_monitor *monitor)
{
	if (task_monitor_lacks_records(monitor))
		return "not every thread can be watched for a setuid exec: that takes CAP_PERFMON, "
		       "or else threads of one's own and an fd for each on each CPU";
	if (monitor->lost_usec > 0 && boot_usec() - monitor->lost_usec < LOSS_NOTE_USEC)
		return "the kernel's process notifications overflowed in the last minute; "
		       "/proc was scanned instead";
	return monitor->note;
}

void task_monitor_add_cpu(struct task_monitor *monitor)
{
	if (monitor->side_band)
		side_band_add_cpu(monitor->side_band);
}

HOT bool task_monitor_lacks_records(const struct task_monitor *monitor)
{
	return side_band_has_failed(monitor->side_band);
}

bool task_monitor_needs_followers(const struct task_monitor *monitor)
{
	return !side_band_has_every_task(monitor->side_band);
}

void task_monitor_follow(struct task_monitor *monitor, const struct open_request *request,
                         struct side_band_follower *follower)
{
	side_band_follow(monitor->side_band, request, follower);
}

struct poller *task_monitor_poller(const struct task_monitor *monitor)
{
	return monitor->poller;
}

struct fd_share *task_monitor_fd_share(struct task_monitor *monitor)
{
	return &monitor->fd_share;
}

void task_monitor_resume(const struct task_monitor *monitor, struct task_listener *listener,
                         uint64_t usec)
{
	listener->synced_until_usec = usec;
	/* Followers end with their watch, and the next watch's begin only a moment later. */
	listener->records_lost =
	        task_monitor_needs_followers(monitor) || usec < monitor->last_detach_usec;
	listener->events_lost = listener->records_lost || task_monitor_is_scanning(monitor) ||
	                        usec < monitor->last_event_usec;
}

int task_monitor_new(struct poller *poller, struct task_monitor **ret)
{
	AUTO_FREE struct task_monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return -ENOMEM;
	monitor->poller = poller;
	monitor->connector.fd = -1;
	monitor->timer = evtimer_new(poller->base, on_work, monitor);
	if (!monitor->timer)
		return -ENOMEM;
	*ret = TAKE_PTR(monitor);
	return 0;
}

void task_monitor_free(struct task_monitor *monitor)
{
	if (!monitor)
		return;
	go_idle(monitor);
	event_free(monitor->timer);
	free(monitor);
}
