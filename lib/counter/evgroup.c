#include "counter/evgroup.h"

#include "base/hash.h"

/* The values come in the order that the members were opened. */
struct group_reading {
	uint64_t count;
	uint64_t enabled;
	uint64_t running;
	uint64_t values[EVGROUP_LIMIT];
};

struct evgroup *evgroup_new(const int *cpus, size_t n_cpus)
{
	struct evgroup *group = calloc(1, sizeof(*group));

	if (!group)
		return NULL;
	group->cpus = cpu_map_new(cpus, n_cpus);
	if (!group->cpus)
		free(TAKE_PTR(group));
	return group;
}

void evgroup_free(struct evgroup *group)
{
	struct evsel *evsel, *next;

	if (!group)
		return;
	evgroup_close(group, NULL);
	DL_CONCAT(group->members, group->refused);
	DL_FOREACH_SAFE (group->members, evsel, next)
		evsel_free(evsel);
	cpu_map_free(group->cpus);
	free(group);
}

struct evsel *evgroup_add(struct evgroup *group, const struct perf_event_attr *attr, int tag)
{
	struct evsel *evsel = evsel_new(attr, tag);

	if (evsel)
		DL_APPEND(group->members, evsel);
	return evsel;
}

void evgroup_close(struct evgroup *group, struct poller *poller)
{
	if (!group->members)
		return;
	/* The close may come later, or not be the last one, and the counters are to be free now. */
	if (group->hardware && group->enabled)
		evsel_disable(group->members);
	/*
	 * The leader goes last: without it, each member would be scheduled as a group of its own.
	 */
	for (struct evsel *evsel = group->members->next; evsel; evsel = evsel->next)
		evsel_close(evsel, poller);
	evsel_close(group->members, poller);
	group->enabled = false;
}

static int prepare(struct evgroup *group, size_t n_threads)
{
	struct evsel *evsel;

	DL_FOREACH (group->members, evsel) {
		int r = evsel_alloc_slots(evsel, group->cpus->count, n_threads);

		if (r < 0)
			return r;
		if (evsel == group->members) {
			evsel->attr.disabled = 1;
			evsel->attr.pinned |= group->pinned;
			evsel->attr.exclusive |= group->exclusive;
			evsel->attr.read_format |= group->read_together ? PERF_FORMAT_GROUP : 0;
		} else {
			evsel->attr.disabled = evsel->attr.pinned = evsel->attr.exclusive = 0;
		}
	}
	return 0;
}

/*
 * A task that has forked may be running on its child's copy of the events, as the kernel swaps the
 * two to save a switch. It then refuses to let anything join the group, with a plain EINVAL.
 */
static bool is_invalid_alone(struct evsel *evsel, size_t index, int cpu, int target)
{
	int r = evsel_open_slot(evsel, index, cpu, target, false, -1);

	slot_close(evsel_slot(evsel, index), NULL);
	return r == -EINVAL;
}

/* Moves an optional member out of the group if the error is the event's own. */
static bool refuse(struct evgroup *group, struct evsel *evsel, int error)
{
	if (!evsel->optional || error == -EMFILE || error == -ENFILE || error == -ENOMEM ||
	    error == -EAGAIN)
		return false;
	evsel_close(evsel, NULL);
	evsel->error = error;
	DL_DELETE(group->members, evsel);
	DL_APPEND(group->refused, evsel);
	return true;
}

/* These three return -ERESTART when the leader was refused, and the next must take its place. */
static int open_members(struct evgroup *group, size_t index, int cpu, int target, bool cgroup)
{
	struct evsel *leader = group->members, *evsel, *next;
	int leader_fd = -1;

	DL_FOREACH_SAFE (group->members, evsel, next) {
		int r = evsel_open_slot(evsel, index, cpu, target, cgroup, leader_fd);

		/*
		 * ENODEV is an offline CPU to a leader, and to a member a thread that has just
		 * exited.
		 */
		if (r == -ESRCH || (r == -ENODEV && (evsel == leader) == (cpu != CPU_ANY)))
			return 0;
		if (r == -EINVAL && evsel != leader && evsel->attr.inherit &&
		    (evsel->needs_leader || !is_invalid_alone(evsel, index, cpu, target)))
			return -EAGAIN;
		if (r < 0 && !refuse(group, evsel, r))
			return r;
		if (r < 0 && evsel == leader)
			return -ERESTART;
		leader_fd = evsel_slot(leader, index)->item.fd;
	}
	return 0;
}

static int set_filters(struct evgroup *group)
{
	struct evsel *leader = group->members, *evsel, *next;

	DL_FOREACH_SAFE (group->members, evsel, next) {
		int r = evsel->filter ? evsel_set_filter(evsel, evsel->filter) : 0;

		if (r == 0)
			continue;
		if (!refuse(group, evsel, r))
			return r;
		evsel->filter_refused = true;
		if (evsel == leader)
			return -ERESTART;
	}
	return 0;
}

/* A whole group at a time, which leaves a thread the least room to fork with half of one. */
static int open_slots(struct evgroup *group, const struct thread_map *threads, int cgroup_fd)
{
	struct evsel *leader = group->members;
	size_t n_slots = group->cpus->count * threads->count;
	int r = prepare(group, threads->count);

	for (size_t i = 0; r == 0 && i < n_slots; i++)
		r = open_members(group, i, group->cpus->cpus[i / threads->count],
		                 cgroup_fd >= 0 ? cgroup_fd : threads->tids[i % threads->count],
		                 cgroup_fd >= 0);
	if (r < 0)
		return r;
	/* ENODEV on every CPU is not about CPUs. */
	if (evsel_n_open(leader) == 0 && !cpu_map_has(group->cpus, CPU_ANY))
		return refuse(group, leader, -ENODEV) ? -ERESTART : -ENODEV;
	return set_filters(group);
}

int evgroup_open(struct evgroup *group, const struct thread_map *threads, int cgroup_fd)
{
	while (group->members) {
		int r = open_slots(group, threads, cgroup_fd);

		if (r < 0)
			evgroup_close(group, NULL);
		if (r != -ERESTART)
			return r;
	}
	return 0;
}

int evgroup_set_enabled(struct evgroup *group, bool enabled)
{
	int r = 0;

	if (group->members)
		r = enabled ? evsel_enable(group->members) : evsel_disable(group->members);
	if (r == 0)
		group->enabled = enabled;
	return r;
}

static void read_members(const struct evgroup *group, size_t index)
{
	for (const struct evsel *evsel = group->members->next; evsel; evsel = evsel->next)
		if (evsel_slot(evsel, index)->item.fd >= 0)
			slot_read(evsel_slot(evsel, index));
}

/*
 * Members' own fds serve whenever the group's reading does not match them: it fails with ECHILD
 * while inheriting threads come and go, shrinks to the leader when its CPU goes offline, and still
 * holds a member that we have let go of until its last close.
 */
static HOT int read_together(const struct evgroup *group, size_t index, struct slot *leader)
{
	const struct evsel *members = group->members->next, *evsel;
	struct group_reading reading;
	const uint64_t *value = reading.values;
	struct counts before = { 0 };
	size_t count = 1;
	ssize_t n;

	/* The slots are cold, and can be on their way while the kernel works. */
	for (evsel = members; evsel; evsel = evsel->next) {
		__builtin_prefetch(evsel_slot(evsel, index), 1);
		__builtin_prefetch(&evsel_slot(evsel, index)->owed, 1);
	}
	n = read(leader->item.fd, &reading, sizeof(reading));
	if (n == 0)
		return -ENODATA;
	leader->asleep = false;
	if (n > 0)
		before = TAKE(leader->now,
		              ((struct counts){ *value, reading.enabled, reading.running }));
	for (evsel = members; evsel; evsel = evsel->next)
		count += evsel_slot(evsel, index)->item.fd >= 0;
	if (n < 0 || reading.count != count)
		return -ECHILD;
	leader->asleep = group->follows_run_time && reading.enabled == before.enabled;
	for (evsel = members; evsel; evsel = evsel->next)
		if (evsel_slot(evsel, index)->item.fd >= 0)
			evsel_slot(evsel, index)->now =
			        (struct counts){ *++value, reading.enabled, reading.running };
	return 0;
}

/*
 * Most threads of most processes sleep. A task's times stand still while it does, and one member's
 * own fd tells them for less than the group costs.
 */
static bool is_still_asleep(const struct evgroup *group, size_t index, const struct slot *leader)
{
	struct slot member = { .item.fd = -1 };

	if (leader->asleep && group->members->next)
		member.item.fd = evsel_slot(group->members->next, index)->item.fd;
	return member.item.fd >= 0 && slot_read(&member) == 0 &&
	       member.now.enabled == leader->now.enabled;
}

/* Returns false if the group has been evicted. */
static HOT bool read_slots(const struct evgroup *group, size_t index)
{
	struct slot *leader = evsel_slot(group->members, index);
	int r;

	if (leader->item.fd < 0 || is_still_asleep(group, index, leader))
		return true;
	r = group->read_together ? read_together(group, index, leader) : slot_read(leader);
	if (r == -ENODATA)
		return false;
	if (r < 0 || !group->read_together)
		read_members(group, index);
	return true;
}

HOT void evgroup_read(struct evgroup *group)
{
	bool evicted = false;

	if (!group->members)
		return;
	for (size_t i = 0; i < xyarray_count(group->members->slots); i++)
		evicted |= !read_slots(group, i);

	/* A pinned group that lost its counters reads as empty until it is enabled again. */
	if (evicted && group->enabled) {
		group->interrupted = true;
		evsel_enable(group->members);
	}
}
