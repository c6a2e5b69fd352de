#include "event/builtin.h"

#include "event/spec.h"

static const struct {
	struct event_entry entry;
	enum cgroup_stat stat;
	bool bytes;
} builtin_events[] = {
	{ { "cpu-wait", EVENT_CPU_WAIT, "time runnable but waiting for a CPU" } },
	{ { "cgroup-throttled", EVENT_CGROUP, "time held back by cpu.max" }, CGROUP_THROTTLED },
	{ { "cgroup-cpu-stall", EVENT_CGROUP, "time in which some task waited for a CPU" },
	  CGROUP_CPU_STALL },
	{ { "cgroup-memory-stall", EVENT_CGROUP, "time in which some task waited for memory" },
	  CGROUP_MEMORY_STALL },
	{ { "cgroup-io-stall", EVENT_CGROUP, "time in which some task waited for I/O" },
	  CGROUP_IO_STALL },
	{ { "cgroup-read-bytes", EVENT_CGROUP, "bytes read from block devices" },
	  CGROUP_READ_BYTES,
	  .bytes = true },
	{ { "cgroup-write-bytes", EVENT_CGROUP, "bytes written to block devices, writeback too" },
	  CGROUP_WRITE_BYTES,
	  .bytes = true },
};

int builtin_resolve(const char *name, struct event_list *list, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(builtin_events); i++) {
		struct event_spec *event;
		int r;

		if (strcasecmp(name, builtin_events[i].entry.name) != 0)
			continue;
		r = event_list_add(list, builtin_events[i].entry.kind, &event, error);
		if (r < 0)
			return r;
		event->cgroup_stat = builtin_events[i].stat;
		return builtin_events[i].bytes ? event_string_set(&event->unit, error, "B")
		                               : event_spec_set_nanoseconds(event, error);
	}
	return -ENOENT;
}

int builtin_browse(event_browse_fn callback, void *userdata)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(builtin_events); i++)
		r = callback(userdata, &builtin_events[i].entry);
	return r;
}
