#include "engine/uprobe_watch.h"

#include "base/clock.h"
#include "base/loop.h"
#include "engine/source.h"
#include "event/uprobe.h"

#define LOOK_USEC USEC_PER_SEC

struct sighting {
	size_t column;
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
	struct engine *engine;
	struct set_config *config;
	struct event *timer;
	bool looking;
	size_t count;
	struct sighting sightings[];
};

static void look(struct job *job)
{
	struct uprobe_watch *watch = (struct uprobe_watch *)job;

	for (size_t i = 0; i < watch->count; i++) {
		struct sighting *sighting = &watch->sightings[i];
		const struct event_spec *event = &watch->config->events.events[sighting->column];
		uint64_t version = uprobe_file_version(event->probe_file);

		sighting->changed = !sighting->seen || version != sighting->version;
		if (!sighting->changed)
			continue;
		sighting->error = uprobe_resolve(event->probe_file, event->probe_symbol,
		                                 &sighting->offset, &sighting->why);
		sighting->version = version;
		sighting->seen = sighting->error != -ENOMEM && sighting->error != -EMFILE;
	}
}

static void reattach(struct engine *engine, const struct sighting *sighting)
{
	struct column *column = &engine->plan.columns[sighting->column];
	struct source *source;

	if (column->opened) {
		engine_mark_gap(engine, NULL, sighting->column);
		column_set_note(
		        column, REASON_NONE,
		        "attached again after %s was replaced; processes that still run the old "
		        "file are not counted",
		        column->event->probe_file);
	} else {
		free(TAKE_PTR(column->note));
		column->refusal = REASON_NONE;
	}
	if (sighting->error < 0)
		column_set_note(column, sighting->error == -EACCES ? REASON_DENIED : REASON_FAILED,
		                "%s", sighting->why.message);
	column->blocked = sighting->error < 0;
	column->probe_offset = sighting->offset;
	column->probe_version = column->blocked ? 0 : sighting->version;

	DL_FOREACH (engine->sources, source) {
		if (source->evlists || source->attach)
			source_close(source, (int)sighting->column, -1);
		source_retry(source);
	}
}

static void looked(struct job *job)
{
	struct uprobe_watch *watch = (struct uprobe_watch *)job;

	watch->looking = false;
	if (!watch->engine) {
		uprobe_watch_free(watch);
		return;
	}
	for (size_t i = 0; i < watch->count; i++)
		if (watch->sightings[i].changed)
			reattach(watch->engine, &watch->sightings[i]);
	loop_schedule(watch->timer, LOOK_USEC);
}

void uprobe_watch_start(struct uprobe_watch *watch)
{
	watch->looking = true;
	worker_submit(watch->engine->host->poller->opener, &watch->job);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	uprobe_watch_start(userdata);
}

static bool is_uprobe(const struct column *column)
{
	return column->event->kind == EVENT_UPROBE && !column->event->unavailable;
}

int uprobe_watch_new(struct engine *engine, struct uprobe_watch **ret)
{
	const struct plan *plan = &engine->plan;
	struct uprobe_watch *watch;
	size_t count = 0;

	for (size_t i = 0; i < plan->n_columns; i++)
		count += is_uprobe(&plan->columns[i]);
	*ret = NULL;
	if (count == 0)
		return 0;
	watch = calloc(1, sizeof(*watch) + count * sizeof(struct sighting));
	if (!watch)
		return -ENOMEM;
	watch->job = (struct job){ .run = look, .finish = looked };
	watch->engine = engine;
	watch->config = set_config_ref(engine->config);
	for (size_t i = 0; i < plan->n_columns; i++)
		if (is_uprobe(&plan->columns[i]))
			watch->sightings[watch->count++] = (struct sighting){
				.column = i,
				.version = plan->columns[i].probe_version,
				.seen = plan->columns[i].probe_version != 0,
			};
	watch->timer = evtimer_new(engine->host->poller->base, on_timer, watch);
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
	watch->engine = NULL;
	if (watch->looking)
		return;
	loop_event_free(watch->timer);
	set_config_unref(watch->config);
	free(watch);
}
