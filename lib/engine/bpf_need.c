#include "engine/bpf_need.h"

#include "build-config.h"
#include "engine/bpf/tracepoint_program.h"

static bool has_kind(const struct set_config *config, enum event_kind kind)
{
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].kind == kind)
			return true;
	return false;
}

/* Another tool can hide a tracepoint from perf events, and they can count a uprobe twice. */
static bool has_event_for_program(const struct set_config *config)
{
	for (size_t i = 0; HAVE_BPF && config->slots == 0 && i < config->events.count; i++)
		if (tracepoint_program_suits(&config->events.events[i]))
			return true;
	return false;
}

static bool has_measure(const struct set_config *config)
{
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].measure && !config->events.events[i].unavailable)
			return true;
	return false;
}

const char *bpf_need_obstacle(const struct set_config *config)
{
	if (config->engine == ENGINE_PERF)
		return "the set has engine = perf; remove that line";
	if (has_kind(config, EVENT_UNCORE))
		return "BPF cannot count the set's uncore events; give them a set of their own";
	/* For an address in one process, BPF would take one of the four registers from all others.
	 */
	if ((config->scope == SCOPE_PID || config->scope == SCOPE_TID) &&
	    has_kind(config, EVENT_BREAKPOINT))
		return "a set with a breakpoint on a task uses perf events; give the breakpoint a "
		       "set of its own";
	return NULL;
}

enum bpf_need bpf_need_of(const struct set_config *config)
{
	if (config->engine == ENGINE_BPF ||
	    (by_is_tasks(config->by) && !scope_is_tasks(config->scope)))
		return BPF_REQUIRED;
	if (bpf_need_obstacle(config))
		return BPF_UNNEEDED;
	if (config->scope == SCOPE_MACHINE && config->engine != ENGINE_PREFER_BPF &&
	    !has_measure(config) && !has_event_for_program(config))
		return BPF_UNNEEDED;
	return BPF_WANTED;
}
