#include "trial.h"

#include <sched.h>

#include "counter/evgroup.h"

static int open_once(const struct perf_event_attr *attr, int cpu, int target, bool cgroup)
{
	struct evsel *evsel = evsel_new(attr, 0);
	int r = evsel ? evsel_alloc_slots(evsel, 1, 1) : -ENOMEM;

	if (r == 0)
		r = evsel_open_slot(evsel, 0, cpu, target, cgroup, -1);
	evsel_free(evsel);
	return r;
}

int trial_open(const struct perf_event_attr *attr)
{
	return open_once(attr, CPU_ANY, 0, false);
}

static const struct perf_event_attr page_faults = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_PAGE_FAULTS,
};

int trial_scope(enum trial_scope scope)
{
	struct perf_event_attr attr = page_faults;

	if (scope == TRIAL_MACHINE)
		return open_once(&attr, sched_getcpu(), THREAD_ANY, false);
	attr.exclude_kernel = attr.exclude_hv = scope == TRIAL_OWN_USER_MODE;
	return trial_open(&attr);
}

int trial_cgroup(int cgroup_fd)
{
	return open_once(&page_faults, sched_getcpu(), cgroup_fd, true);
}

/* In assembly, so that the number of instructions is not the compiler's choice. */
static int spin(uint64_t turns)
{
#if defined(__x86_64__)
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
	return 0;
#elif defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
	return 0;
#else
	(void)turns;
	return -ENOSYS;
#endif
}

static int run_group(struct evgroup *group, const struct event_part *part, size_t size,
                     uint64_t turns)
{
	pid_t self = gettid();
	int r;

	for (size_t i = 0; i < size; i++)
		if (!evgroup_add(group, &part->attr, 0))
			return -ENOMEM;
	r = evgroup_open(group, &(struct thread_map){ .tids = &self, .count = 1 }, -1);
	if (r == 0)
		r = evgroup_set_enabled(group, true);
	if (r == 0)
		r = spin(turns);
	if (r == 0)
		evgroup_read(group);
	return r;
}

/* Room for every CPU number. */
struct affinity {
	cpu_set_t sets[CPU_LIMIT / CPU_SETSIZE];
};

static int move_to(const struct cpu_map *cpus, struct affinity *before)
{
	struct affinity wanted = { 0 };

	for (size_t i = 0; i < cpus->count; i++)
		CPU_SET_S(cpus->cpus[i], sizeof(wanted), wanted.sets);
	if (sched_getaffinity(0, sizeof(*before), before->sets) < 0 ||
	    sched_setaffinity(0, sizeof(wanted), wanted.sets) < 0)
		return -EXDEV;
	return 0;
}

int trial_run(const struct event_part *part, size_t size, uint64_t turns, struct counts *ret)
{
	struct evgroup *group;
	struct affinity before;
	int r = part->cpus ? move_to(part->cpus, &before) : 0;

	if (r < 0)
		return r;
	group = evgroup_new((int[]){ CPU_ANY }, 1);
	r = group ? run_group(group, part, size, turns) : -ENOMEM;
	if (r == 0)
		*ret = evsel_sum(group->members);
	evgroup_free(group);
	if (part->cpus)
		sched_setaffinity(0, sizeof(before), before.sets);
	return r;
}
