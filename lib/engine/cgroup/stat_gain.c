#include "engine/cgroup/stat_gain.h"

/* The order seldom changes, so the search begins at the counter's index in the other list. */
static HOT const struct cgroup_counter *find(const struct counter_list *list,
                                             const struct counter_list *other, size_t index)
{
	const struct cgroup_counter *wanted = &other->counters[index];

	for (size_t i = 0; i < list->count; i++) {
		const struct cgroup_counter *counter = &list->counters[(index + i) % list->count];

		if (counter->stat == wanted->stat && counter->device == wanted->device &&
		    counter->inode == wanted->inode)
			return counter;
	}
	return NULL;
}

/* One that is new, or has gone back, began at 0. */
static HOT uint64_t gain_of(const struct counter_list *before, const struct counter_list *now,
                            size_t index)
{
	const struct cgroup_counter *old = find(before, now, index);
	uint64_t value = now->counters[index].value;

	return old && old->value <= value ? value - old->value : value;
}

/* Whether the cgroup also uses a device that lies on this one. */
static bool is_covered(const struct counter_list *before, const struct counter_list *now,
                       const struct cgroup_counter *lower, struct device_stack *devices,
                       bool *incomplete)
{
	uint64_t from_above = 0;
	bool covered = false;

	for (size_t i = 0; i < now->count; i++) {
		const struct cgroup_counter *upper = &now->counters[i];
		int r;

		if (upper == lower || upper->stat != lower->stat)
			continue;
		r = device_stack_lies_on(devices, upper->device, lower->device);
		*incomplete |= r < 0;
		from_above += r != 0 ? gain_of(before, now, i) : 0;
		covered |= r != 0;
	}
	/* Bytes that did not come from above may have come through another partition. */
	*incomplete |=
	        covered && gain_of(before, now, (size_t)(lower - now->counters)) > from_above;
	return covered;
}

static bool is_stacked(dev_t device, struct device_stack *devices, bool *incomplete)
{
	int r = device_stack_lies_on(devices, device, 0);

	*incomplete |= r < 0;
	return r != 0;
}

HOT struct stat_gain stat_gain_between(const struct counter_list *before,
                                       const struct counter_list *now, enum cgroup_stat stat,
                                       bool is_root, struct device_stack *devices)
{
	struct stat_gain gain = { 0 };

	for (size_t i = 0; i < before->count; i++) {
		const struct cgroup_counter *old = &before->counters[i], *counter;

		if (old->stat != stat)
			continue;
		counter = find(now, before, i);
		gain.incomplete |= !counter || counter->value < old->value;
	}
	for (size_t i = 0; i < now->count; i++) {
		const struct cgroup_counter *counter = &now->counters[i];
		uint64_t amount = counter->stat == stat ? gain_of(before, now, i) : 0;

		if (amount > 0 && counter->device &&
		    (is_root ? is_stacked(counter->device, devices, &gain.incomplete)
		             : is_covered(before, now, counter, devices, &gain.incomplete)))
			continue;
		gain.amount += amount;
	}
	return gain;
}
