#include "event/offer.h"

#include <sys/syscall.h>

#include "base/file.h"
#include "event/catalog.h"
#include "event/spec.h"

int offer_get_cpuid(struct event_catalog *catalog, struct cpuid *ret, struct error *error)
{
	int r = catalog->cpuid.text[0] ? 0 : cpuid_read(catalog->sysfs, 0, &catalog->cpuid, error);

	if (r == 0)
		*ret = catalog->cpuid;
	return r;
}

bool offer_has_smt(const struct event_catalog *catalog)
{
	int64_t active = 0;

	(void)file_read_int(&active, "%s/devices/system/cpu/smt/active", catalog->sysfs);
	return active;
}

int offer_is_hybrid(struct event_catalog *catalog, struct error *error)
{
	return event_catalog_load(catalog, error) ?: event_catalog_is_hybrid(catalog);
}

static int open_stopped(struct perf_event_attr attr, int cpu, int leader_fd)
{
	int fd;

	attr.disabled = leader_fd < 0;
	attr.exclude_kernel = attr.exclude_hv = cpu == CPU_ANY;
	fd = (int)syscall(SYS_perf_event_open, &attr, cpu == CPU_ANY ? 0 : -1, cpu, leader_fd,
	                  PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int try_part(const struct event_spec *event, const struct event_part *part)
{
	int cpu = event->kind == EVENT_UNCORE && part->cpus->count ? part->cpus->cpus[0] : CPU_ANY;
	AUTO_CLOSE int leader = -1, fd = -1;

	if (part->topdown == TOPDOWN_METRIC) {
		leader = open_stopped(event_part_topdown_leader(part), cpu, -1);
		if (leader < 0)
			return leader;
	}
	fd = open_stopped(part->attr, cpu, leader);
	return fd < 0 ? fd : 0;
}

int offer_has_events(struct event_catalog *catalog, const char *text, struct error *error)
{
	AUTO_CLEAR(event_list) list = { 0 };
	int r = event_list_parse(&list, catalog, text, error);

	if (r < 0)
		return r == -ENOENT ? false : r;
	for (const struct event_spec *event = list.events; event < list.events + list.count;
	     event++) {
		if (event->unavailable)
			return false;
		for (size_t i = 0; event_spec_needs_counter(event) && i < event->n_parts; i++) {
			r = try_part(event, &event->parts[i]);
			if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
				return error_set(error, r, "cannot try %.128s: %s", event->name,
				                 strerror(-r));
			if (r == -ENOENT || r == -EINVAL || r == -EOPNOTSUPP || r == -ENODEV)
				return false;
		}
	}
	return true;
}
