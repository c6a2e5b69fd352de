#include "engine/vigil.h"

#include "base/clock.h"
#include "base/loop.h"

#define LOOK_INTERVAL_USEC (100 * USEC_PER_MSEC)

/* For ten seconds: a fork takes some 10 ms for each gigabyte. */
#define LOOK_LIMIT 100

struct vigil {
	struct source *source;
	struct vigil *prev, *next;
	struct births *births;
	struct event *timer;
	unsigned n_looks;
};

static void vigil_free(struct vigil *vigil)
{
	DL_DELETE(vigil->source->vigils, vigil);
	loop_event_free(vigil->timer);
	births_free(vigil->births);
	free(vigil);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct vigil *vigil = userdata;
	struct source *source = vigil->source;
	enum births_verdict verdict = births_look(vigil->births);

	if (verdict != BIRTHS_UNDECIDED || ++vigil->n_looks == LOOK_LIMIT)
		vigil_free(vigil);
	else
		loop_schedule(vigil->timer, LOOK_INTERVAL_USEC);
	if (verdict == BIRTHS_DOUBTFUL)
		source_reopen(source);
}

int vigil_start(struct source *source, struct births *births)
{
	struct vigil *vigil = malloc(sizeof(*vigil));

	if (!vigil) {
		births_free(births);
		return -ENOMEM;
	}
	*vigil = (struct vigil){ .source = source, .births = births };
	DL_APPEND(source->vigils, vigil);
	vigil->timer = evtimer_new(source->engine->host->poller->base, on_timer, vigil);
	if (!vigil->timer) {
		vigil_free(vigil);
		return -ENOMEM;
	}
	loop_schedule(vigil->timer, LOOK_INTERVAL_USEC);
	return 0;
}

bool vigil_has_doubts(const struct source *source)
{
	const struct vigil *vigil;

	DL_FOREACH (source->vigils, vigil)
		if (births_look(vigil->births) == BIRTHS_DOUBTFUL)
			return true;
	return false;
}

void vigil_cancel_all(struct source *source)
{
	struct vigil *vigil, *next;

	DL_FOREACH_SAFE (source->vigils, vigil, next)
		vigil_free(vigil);
}
