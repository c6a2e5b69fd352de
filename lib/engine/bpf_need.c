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

/* Another tool can hide a tracepoint from perf events, but not from a program of ours. */
static bool has_tracepoint_for_program(const struct set_config *config)
{
	for (size_t i = 0; HAVE_BPF && config->slots == 0 && i < config->events.count; i++)
		if (tracepoint_program_suits(&config->events.events[i]))
			return true;
	return false;
}

enum bpf_need bpf_need_of(const struct set_config *config)
{
	if (config->engine == ENGINE_BPF ||
	    (by_is_tasks(config->by) && !scope_is_tasks(config->scope)))
		return BPF_REQUIRED;
	if (config->engine == ENGINE_PERF || has_kind(config, EVENT_UNCORE))
		return BPF_UNNEEDED;
	if (config->scope == SCOPE_MACHINE)
		return has_tracepoint_for_program(config) ? BPF_WANTED : BPF_UNNEEDED;
	/* For an address in one process, BPF would take one of the four registers from all others.
	 */
	if ((config->scope == SCOPE_PID || config->scope == SCOPE_TID) &&
	    has_kind(config, EVENT_BREAKPOINT))
		return BPF_UNNEEDED;
	return BPF_WANTED;
}
