#include "engine/vigil.h"

#include "base/clock.h"
#include "base/loop.h"

#define LOOK_INTERVAL_USEC (100 * USEC_PER_MSEC)

/* For ten seconds: a fork takes some 10 ms for each gigabyte. */
#define LOOK_LIMIT 100

struct vigil {
	struct job job;
	/* NULL once it is cancelled. */
	struct source *source;
	struct vigil *prev, *next;
	struct event *timer;
	bool on_opener;

	struct roster *roster;
	struct births *births;
	int verdict;
	unsigned n_looks;
};

static void vigil_end(struct vigil *vigil)
{
	if (vigil->source)
		DL_DELETE(vigil->source->vigils, vigil);
	vigil->source = NULL;
	if (vigil->on_opener)
		return;
	loop_event_free(vigil->timer);
	births_free(vigil->births);
	roster_free(vigil->roster);
	free(vigil);
}

static int look_later(struct vigil *vigil)
{
	struct timeval interval = timeval_from_usec(LOOK_INTERVAL_USEC);

	return vigil->timer && evtimer_add(vigil->timer, &interval) == 0 ? 0 : -ENOMEM;
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct vigil *vigil = userdata;

	vigil->on_opener = true;
	worker_submit(vigil->source->engine->host->poller->opener, &vigil->job);
}

static void look(struct job *job)
{
	struct vigil *vigil = (struct vigil *)job;

	vigil->verdict = births_look(vigil->births);
}

static void on_looked(struct job *job)
{
	struct vigil *vigil = (struct vigil *)job;
	struct source *source = vigil->source;
	int verdict = vigil->verdict;

	vigil->on_opener = false;
	if (source && (verdict == BIRTHS_UNDECIDED || verdict < 0) &&
	    ++vigil->n_looks < LOOK_LIMIT && look_later(vigil) == 0)
		return;
	vigil_end(vigil);
	if (source && verdict == BIRTHS_DOUBTFUL) {
		source->had_doubtful_birth = true;
		source_reopen(source);
	}
}

int vigil_start(struct source *source, struct births **births, struct roster **roster)
{
	struct vigil *vigil = calloc(1, sizeof(*vigil));

	if (!vigil)
		return -ENOMEM;
	vigil->job = (struct job){ .run = look, .finish = on_looked };
	vigil->timer = evtimer_new(source->engine->host->poller->base, on_timer, vigil);
	if (look_later(vigil) < 0) {
		vigil_end(vigil);
		return -ENOMEM;
	}
	vigil->source = source;
	vigil->births = TAKE_PTR(*births);
	vigil->roster = TAKE_PTR(*roster);
	DL_APPEND(source->vigils, vigil);
	return 0;
}

void vigil_cancel_all(struct source *source)
{
	struct vigil *vigil, *next;

	DL_FOREACH_SAFE (source->vigils, vigil, next)
		vigil_end(vigil);
}
