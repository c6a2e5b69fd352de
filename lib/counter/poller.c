#include "counter/poller.h"

#include <errno.h>

#include "base/hash.h"
#include "base/loop.h"

/* Taking an fd out of epoll costs a few microseconds, so a batch is about a millisecond. */
#define BATCH_SIZE 256

struct registration {
	/* NULL while it waits to be taken out of the loop. */
	event_callback_fn callback;
	void *userdata;
	/* A struct event, whose size only libevent knows. */
	max_align_t event[];
};

/* What is on its way out: first of the loop, and then to the closer. */
struct batch {
	struct job job;
	struct poller *poller;
	size_t count;
	struct poller_item items[BATCH_SIZE];
	struct batch *prev, *next;
};

static void batch_close(struct job *job)
{
	const struct batch *batch = (struct batch *)job;

	for (size_t i = 0; i < batch->count; i++) {
		if (batch->items[i].fd < 0)
			continue;
		close(batch->items[i].fd);
		batch->poller->n_closing--;
	}
}

static void batch_free(struct job *job)
{
	free(job);
}

static void flush_one(struct poller *poller)
{
	struct batch *batch = poller->batches;

	DL_DELETE(poller->batches, batch);
	for (size_t i = 0; i < batch->count; i++)
		poller_remove(&batch->items[i]);
	worker_submit(poller->closer, &batch->job);
}

static void flush_all(struct poller *poller)
{
	while (poller->batches)
		flush_one(poller);
}

static void flush_soon(struct poller *poller)
{
	if (poller->batches)
		loop_schedule(poller->flush, 0);
}

static void on_flush(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct poller *poller = userdata;

	if (poller->batches)
		flush_one(poller);
	flush_soon(poller);
}

static void dispose(struct poller *poller, struct poller_item item)
{
	struct batch *batch;

	if (!poller->batches || poller->batches->prev->count == BATCH_SIZE) {
		batch = malloc(sizeof(*batch));
		if (!batch) {
			/* An earlier batch may hold a registration of this fd. */
			flush_all(poller);
			poller_item_close(&item);
			return;
		}
		*batch = (struct batch){ .job = { .run = batch_close, .finish = batch_free },
			                 .poller = poller };
		DL_APPEND(poller->batches, batch);
		flush_soon(poller);
	}
	if (item.registration)
		item.registration->callback = NULL;
	poller->n_closing += item.fd >= 0;
	batch = poller->batches->prev;
	batch->items[batch->count++] = item;
}

void poller_remove_later(struct poller *poller, struct poller_item *item)
{
	if (item->registration)
		dispose(poller, (struct poller_item){ -1, TAKE_PTR(item->registration) });
}

void poller_item_close_later(struct poller *poller, struct poller_item *item)
{
	if (item->fd >= 0)
		dispose(poller, TAKE(*item, (struct poller_item){ .fd = -1 }));
}

void poller_close_later(struct poller *poller, int fd)
{
	dispose(poller, (struct poller_item){ .fd = fd });
}

static void on_yield(void *userdata)
{
	loop_schedule(((struct poller *)userdata)->resume_ticks, 0);
}

static void on_resume_ticks(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	pacer_resume(&((struct poller *)userdata)->pacer);
}

static struct event_base *base_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	event_config_require_features(config, EV_FEATURE_ET);
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
	                                      EVENT_BASE_FLAG_NO_CACHE_TIME);
	base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

int poller_new(struct poller **ret)
{
	AUTO(poller) poller = calloc(1, sizeof(*poller));
	int r;

	if (!poller)
		return -ENOMEM;
	poller->base = base_new();
	if (!poller->base)
		return -ENOMEM;
	poller->flush = evtimer_new(poller->base, on_flush, poller);
	poller->resume_ticks = evtimer_new(poller->base, on_resume_ticks, poller);
	if (!poller->flush || !poller->resume_ticks)
		return -ENOMEM;
	poller->pacer = (struct pacer){ clock_usec, on_yield, poller };
	/* libevent allocates for its first timeout, which a tick must not. */
	on_yield(poller);
	event_del(poller->resume_ticks);
	r = worker_new(poller->base, "opener", &poller->opener);
	if (r < 0)
		return r;
	r = worker_new(poller->base, "closer", &poller->closer);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(poller);
	return 0;
}

void poller_free(struct poller *poller)
{
	if (!poller)
		return;
	worker_free(poller->opener);
	flush_all(poller);
	worker_free(poller->closer);
	loop_event_free(poller->flush);
	loop_event_free(poller->resume_ticks);
	if (poller->base)
		event_base_free(poller->base);
	free(poller);
}

static struct event *event_of(struct registration *registration)
{
	return (struct event *)registration->event;
}

static HOT void on_event(evutil_socket_t fd, short what, void *userdata)
{
	const struct registration *registration = userdata;

	if (registration->callback)
		registration->callback(fd, what, registration->userdata);
}

int poller_add(struct poller *poller, struct poller_item *item, short flags,
               event_callback_fn callback, void *userdata)
{
	struct registration *added = malloc(sizeof(*added) + event_get_struct_event_size());

	if (!added)
		return -ENOMEM;
	*added = (struct registration){ .callback = callback, .userdata = userdata };
	item->registration = added;
	event_assign(event_of(added), poller->base, item->fd, (short)(EV_READ | EV_PERSIST | flags),
	             on_event, added);
	if (event_add(event_of(added), NULL) == 0)
		return 0;
	poller_remove(item);
	return -ENOMEM;
}

void poller_remove(struct poller_item *item)
{
	if (item->registration)
		event_del(event_of(item->registration));
	free(TAKE_PTR(item->registration));
}

void poller_item_close(struct poller_item *item)
{
	poller_remove(item);
	if (item->fd >= 0)
		close(TAKE_FD(item->fd));
}
