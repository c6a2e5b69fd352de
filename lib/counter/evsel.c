#include "counter/evsel.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

struct evsel *evsel_new(const struct perf_event_attr *attr, int tag)
{
	struct evsel *evsel = calloc(1, sizeof(*evsel));

	if (!evsel)
		return NULL;
	evsel->attr = *attr;
	evsel->attr.size = sizeof(*attr);
	evsel->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	evsel->tag = tag;
	return evsel;
}

void evsel_free(struct evsel *evsel)
{
	if (!evsel)
		return;
	evsel_close(evsel, NULL);
	xyarray_free(evsel->slots);
	free(evsel);
}

int evsel_alloc_slots(struct evsel *evsel, size_t n_cpus, size_t n_threads)
{
	struct xyarray *slots;
	int r = xyarray_new(n_cpus, n_threads, sizeof(struct slot), &slots);

	if (r < 0)
		return r;
	evsel_close(evsel, NULL);
	xyarray_free(evsel->slots);
	evsel->slots = slots;
	EVSEL_FOR_EACH_SLOT (evsel, slot)
		slot->item.fd = -1;
	return 0;
}

int evsel_open_slot(struct evsel *evsel, size_t index, int cpu, int target, bool cgroup,
                    int leader_fd)
{
	unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup ? PERF_FLAG_PID_CGROUP : 0);
	struct slot *slot = evsel_slot(evsel, index);
	struct perf_event_attr attr = evsel->attr;
	AUTO_CLOSE int fd = -1;
	uint64_t id;

	if (!slot || slot->item.fd >= 0)
		return -EBADSLT;
	if (evsel->probe_path)
		attr.uprobe_path = (uintptr_t)evsel->probe_path;
	fd = (int)syscall(SYS_perf_event_open, &attr, target, cpu, leader_fd, flags);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return -errno;
	*slot = (struct slot){ .item.fd = TAKE_FD(fd), .id = id };
	return 0;
}

void slot_close(struct slot *slot, struct poller *poller)
{
	if (poller)
		poller_item_close_later(poller, &slot->item);
	else
		poller_item_close(&slot->item);
}

void evsel_close(struct evsel *evsel, struct poller *poller)
{
	EVSEL_FOR_EACH_SLOT (evsel, slot)
		slot_close(slot, poller);
}

size_t evsel_n_open(const struct evsel *evsel)
{
	size_t count = 0;

	EVSEL_FOR_EACH_SLOT (evsel, slot)
		count += slot->item.fd >= 0;
	return count;
}

/* On failure, runs `undo` on the slots that were done, or closes them all if it is 0. */
static int run_ioctl(struct evsel *evsel, unsigned long request, const void *argument,
                     unsigned long undo)
{
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		int r;

		if (slot->item.fd < 0 || ioctl(slot->item.fd, request, argument) == 0)
			continue;
		r = -errno;
		if (undo == 0)
			evsel_close(evsel, NULL);
		for (const struct slot *done = evsel_slot(evsel, 0); done < slot; done++)
			if (done->item.fd >= 0)
				ioctl(done->item.fd, undo, NULL);
		return r;
	}
	return 0;
}

int evsel_enable(struct evsel *evsel)
{
	return run_ioctl(evsel, PERF_EVENT_IOC_ENABLE, NULL, PERF_EVENT_IOC_DISABLE);
}

int evsel_disable(struct evsel *evsel)
{
	return run_ioctl(evsel, PERF_EVENT_IOC_DISABLE, NULL, PERF_EVENT_IOC_ENABLE);
}

int evsel_set_filter(struct evsel *evsel, const char *filter)
{
	return run_ioctl(evsel, PERF_EVENT_IOC_SET_FILTER, filter, 0);
}

HOT int slot_read(struct slot *slot)
{
	struct counts counts;
	ssize_t n = read(slot->item.fd, &counts, sizeof(counts));

	if (n < 0)
		return -errno;
	if (n != sizeof(counts))
		return -ENODATA;
	slot->now = counts;
	return 0;
}

HOT struct counts evsel_sum(const struct evsel *evsel)
{
	struct counts sum = { 0 };

	EVSEL_FOR_EACH_SLOT (evsel, slot)
		counts_add(&sum, counts_since(slot->now, slot->base));
	return sum;
}
