#include "nohz.h"

#include "engine/bpf_need.h"

int nohz_read(struct nohz *nohz)
{
	int r = cpu_map_read("/sys", "nohz_full", &nohz->cpus);

	/* Without any, the file is missing, is empty, or says "(null)". */
	if (r == -ENOENT || r == -EINVAL || (r == 0 && nohz->cpus->count == 0)) {
		nohz_clear(nohz);
		return 0;
	}
	return r ?: cpu_map_read("/sys", "present", &nohz->present);
}

void nohz_clear(struct nohz *nohz)
{
	cpu_map_free(TAKE_PTR(nohz->cpus));
	cpu_map_free(TAKE_PTR(nohz->present));
}

static bool has_kind(const struct set_config *config, enum event_kind kind)
{
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].kind == kind)
			return true;
	return false;
}

static bool has_counter_on(const struct set_config *config, int cpu, bool uncore)
{
	for (size_t i = 0; i < config->events.count; i++) {
		const struct event_spec *event = &config->events.events[i];

		for (size_t j = 0; (event->kind == EVENT_UNCORE) == uncore && j < event->n_parts;
		     j++)
			if (!event->parts[j].cpus || cpu_map_has(event->parts[j].cpus, cpu))
				return true;
	}
	return false;
}

/* On BPF a tick ends the slice of a busy CPU, whatever the set's events are. */
static bool is_read_on(const struct set_config *config, int cpu)
{
	return bpf_need_of(config) != BPF_UNNEEDED || has_counter_on(config, cpu, false) ||
	       has_counter_on(config, cpu, true);
}

/* The set's CPUs as text: those of nohz_full that it interrupts, or else all its others. */
static int list_cpus(const struct nohz *nohz, const struct set_config *config, bool interrupted,
                     struct buffer *out)
{
	AUTO(cpu_map) cpus = cpu_map_copy(nohz->present);

	if (!cpus)
		return -ENOMEM;
	cpus->count = 0;
	for (size_t i = 0; i < nohz->present->count; i++) {
		int cpu = nohz->present->cpus[i];

		if (set_config_wants_cpu(config, cpu) &&
		    cpu_map_has(nohz->cpus, cpu) == interrupted &&
		    (!interrupted || is_read_on(config, cpu)))
			cpus->cpus[cpus->count++] = cpu;
	}
	cpu_map_format(cpus, out);
	return buffer_string(out) ? 0 : -ENOMEM;
}

static bool has_uncore_on_nohz(const struct nohz *nohz, const struct set_config *config)
{
	for (size_t i = 0; i < nohz->cpus->count; i++)
		if (has_counter_on(config, nohz->cpus->cpus[i], true))
			return true;
	return false;
}

/* Neither uncore nor cgroup-* events go with `cpus`. */
static void advise(const struct nohz *nohz, const struct set_config *config, const char *others,
                   struct error *fix)
{
	if (scope_is_tasks(config->scope))
		error_format(fix, "count their cgroup instead, with \"cpus = %s\"", others);
	else if (!*others || has_uncore_on_nohz(nohz, config))
		error_format(fix, "raise interval, or remove %s",
		             *others ? "the uncore events, which the kernel reads there"
		                     : "the set, which has no other CPU");
	else if (has_kind(config, EVENT_UNCORE) || has_kind(config, EVENT_CGROUP))
		error_format(fix,
		             "move the %s events to a set of their own with \"engine = perf\", and "
		             "give any others \"cpus = %s\"",
		             has_kind(config, EVENT_UNCORE) ? "uncore" : "cgroup-*", others);
	else
		error_format(fix, "write \"cpus = %s\" in the set", others);
}

int nohz_check_set(const struct nohz *nohz, const struct set_config *config, struct error *why)
{
	AUTO_CLEAR(buffer) interrupted = { 0 };
	AUTO_CLEAR(buffer) others = { 0 };
	struct error fix;
	int r;

	if (!nohz->cpus)
		return 0;
	r = list_cpus(nohz, config, true, &interrupted) ?: list_cpus(nohz, config, false, &others);
	if (r < 0 || interrupted.size == 0)
		return r;
	advise(nohz, config, buffer_string(&others), &fix);
	error_format(why, "its ticks interrupt the nohz_full CPU%s %.100s%s; %s",
	             strpbrk(interrupted.data, ",-") ? "s" : "", interrupted.data,
	             scope_is_tasks(config->scope) ? " while counted tasks run there" : "",
	             fix.message);
	return 1;
}
