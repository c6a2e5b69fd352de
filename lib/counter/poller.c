#include "counter/poller.h"

#include <errno.h>

#define CLOSE_BATCH 256

struct close_job {
	struct job job;
	struct poller *poller;
	size_t count;
	int fds[CLOSE_BATCH];
};

static void close_run(struct job *job)
{
	const struct close_job *batch = (struct close_job *)job;

	for (size_t i = 0; i < batch->count; i++) {
		close(batch->fds[i]);
		batch->poller->n_closing--;
	}
}

static void close_finish(struct job *job)
{
	free(job);
}

static void flush_closes(struct poller *poller)
{
	if (poller->closing)
		worker_submit(poller->closer, &TAKE_PTR(poller->closing)->job);
}

static void on_flush(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	flush_closes(userdata);
}

void poller_close_later(struct poller *poller, int fd)
{
	if (!poller->closing) {
		poller->closing = malloc(sizeof(*poller->closing));
		if (!poller->closing) {
			close(fd);
			return;
		}
		*poller->closing = (struct close_job){
			.job = { .run = close_run, .finish = close_finish },
			.poller = poller,
		};
		event_active(poller->flush, 0, 0);
	}
	poller->closing->fds[poller->closing->count++] = fd;
	poller->n_closing++;
	if (poller->closing->count == CLOSE_BATCH)
		flush_closes(poller);
}

static struct event_base *base_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	event_config_require_features(config, EV_FEATURE_ET);
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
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
	poller->flush = event_new(poller->base, -1, 0, on_flush, poller);
	if (!poller->flush)
		return -ENOMEM;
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
	flush_closes(poller);
	worker_free(poller->closer);
	if (poller->flush)
		event_free(poller->flush);
	if (poller->base)
		event_base_free(poller->base);
	free(poller);
}

int poller_add(struct poller *poller, struct poller_item *item, short flags,
               event_callback_fn callback, void *userdata)
{
	item->event = event_new(poller->base, item->fd, (short)(EV_READ | EV_PERSIST | flags),
	                        callback, userdata);
	if (item->event && event_add(item->event, NULL) == 0)
		return 0;
	poller_remove(item);
	return -ENOMEM;
}

void poller_remove(struct poller_item *item)
{
	if (item->event)
		event_free(TAKE_PTR(item->event));
}

void poller_item_close(struct poller_item *item)
{
	poller_remove(item);
	if (item->fd >= 0)
		close(TAKE_FD(item->fd));
}
