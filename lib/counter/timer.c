#include "counter/timer.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "base/clock.h"

struct timer {
	struct poller_item item;
	timer_fn callback;
	void *userdata;
};

static HOT void on_expiry(evutil_socket_t fd, UNUSED short what, void *userdata)
{
	const struct timer *timer = userdata;
	uint64_t expiries;

	if (read(fd, &expiries, sizeof(expiries)) == sizeof(expiries))
		timer->callback(timer->userdata, expiries);
}

int timer_new(struct poller *poller, timer_fn callback, void *userdata, struct timer **ret)
{
	struct timer *timer = malloc(sizeof(*timer));
	int r;

	if (!timer)
		return -ENOMEM;
	*timer = (struct timer){ .callback = callback, .userdata = userdata };
	timer->item.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	r = timer->item.fd < 0 ? -errno : poller_add(poller, &timer->item, EV_ET, on_expiry, timer);
	if (r < 0) {
		timer_free(timer);
		return r;
	}
	*ret = timer;
	return 0;
}

void timer_free(struct timer *timer)
{
	if (timer)
		poller_item_close(&timer->item);
	free(timer);
}

void timer_set(struct timer *timer, uint64_t deadline_usec, uint64_t period_usec)
{
	struct itimerspec setting = { .it_value = timespec_from_usec(deadline_usec),
		                      .it_interval = timespec_from_usec(period_usec) };

	timerfd_settime(timer->item.fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void timer_set_after(struct timer *timer, uint64_t delay_usec, uint64_t period_usec)
{
	timer_set(timer, clock_usec(CLOCK_MONOTONIC) + delay_usec, period_usec);
}
