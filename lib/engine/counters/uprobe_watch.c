#include "engine/counters/uprobe_watch.h"

#include "base/clock.h"
#include "base/loop.h"
#include "event/uprobe.h"

#define LOOK_USEC USEC_PER_SEC

struct probed_file {
	size_t column;
	const struct event_spec *event;
	uint64_t version;
	bool seen;

	/* The outcome of the last look. */
	bool changed;
	int error;
	uint64_t offset;
	struct error why;
};

/* The files may be on a slow file system, so even the stat() is the opener's. */
struct uprobe_watch {
	struct job job;
	/* NULL once it is only waiting for its job to end. */
	struct plan *plan;
	struct poller *poller;
	uprobe_watch_fn changed;
	void *userdata;
	struct set_config *config;
	struct event *timer;
	bool looking;
	size_t count;
	struct probed_file files[];
};

static void look(struct job *job)
{
	struct uprobe_watch *watch = (struct uprobe_watch *)job;

	for (size_t i = 0; i < watch->count; i++) {
		struct probed_file *file = &watch->files[i];
		const struct event_spec *event = file->event;
		uint64_t version = uprobe_file_version(event->probe_file);

		file->changed = !file->seen || version != file->version;
		if (!file->changed)
			continue;
		file->error = uprobe_resolve(event, &file->offset, &file->why);
		file->version = version;
		file->seen = file->error != -ENOMEM && file->error != -EMFILE;
	}
}

static void update_column(struct plan *plan, const struct probed_file *file)
{
	struct column *column = &plan->columns[file->column];

	if (column->opened) {
		column_set_note(
		        column, REASON_NONE,
		        "attached again after %s was replaced; processes that still run the old "
		        "file are not counted",
		        column->event->probe_file);
	} else {
		free(TAKE_PTR(column->note));
		column->refusal = REASON_NONE;
	}
	if (file->error < 0)
		column_set_note(column, file->error == -EACCES ? REASON_DENIED : REASON_FAILED,
		                "%s", file->why.message);
	column->blocked = file->error < 0;
	column->probe_offset = file->offset;
	column->probe_version = column->blocked ? 0 : file->version;
}

static void looked(struct job *job)
{
	struct uprobe_watch *watch = (struct uprobe_watch *)job;

	for (size_t i = 0; watch->plan && i < watch->count; i++) {
		if (!watch->files[i].changed)
			continue;
		update_column(watch->plan, &watch->files[i]);
		watch->changed(watch->userdata, watch->files[i].column);
	}
	watch->looking = false;
	if (watch->plan)
		loop_schedule(watch->timer, LOOK_USEC);
	else
		uprobe_watch_free(watch);
}

void uprobe_watch_start(struct uprobe_watch *watch)
{
	watch->looking = true;
	worker_submit(watch->poller->opener, &watch->job);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	uprobe_watch_start(userdata);
}

static bool is_uprobe(const struct column *column)
{
	return column->event->kind == EVENT_UPROBE && !column->event->unavailable;
}

int uprobe_watch_new(struct poller *poller, struct plan *plan, uprobe_watch_fn changed,
                     void *userdata, struct uprobe_watch **ret)
{
	struct uprobe_watch *watch;
	size_t count = 0;

	for (size_t i = 0; i < plan->n_columns; i++)
		count += is_uprobe(&plan->columns[i]);
	*ret = NULL;
	if (count == 0)
		return 0;
	watch = calloc(1, sizeof(*watch) + count * sizeof(struct probed_file));
	if (!watch)
		return -ENOMEM;
	watch->job = (struct job){ .run = look, .finish = looked };
	watch->plan = plan;
	watch->poller = poller;
	watch->changed = changed;
	watch->userdata = userdata;
	watch->config = set_config_ref(plan->config);
	for (size_t i = 0; i < plan->n_columns; i++)
		if (is_uprobe(&plan->columns[i]))
			watch->files[watch->count++] = (struct probed_file){
				.column = i,
				.event = plan->columns[i].event,
				.version = plan->columns[i].probe_version,
				.seen = plan->columns[i].probe_version != 0,
			};
	watch->timer = evtimer_new(poller->base, on_timer, watch);
	if (!watch->timer) {
		uprobe_watch_free(watch);
		return -ENOMEM;
	}
	*ret = watch;
	return 0;
}

void uprobe_watch_free(struct uprobe_watch *watch)
{
	if (!watch)
		return;
	watch->plan = NULL;
	if (watch->looking)
		return;
	loop_event_free(watch->timer);
	set_config_unref(watch->config);
	free(watch);
}
