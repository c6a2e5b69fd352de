#include "engine/counters/foreign_bpf.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* The kernel's BPF_TRACE_MAX_PROGS. */
#define PROGRAM_LIMIT 64

void own_programs_announce(struct own_programs *own, uint32_t id)
{
	own->recent[own->n_announced++ % OWN_PROGRAM_LIMIT] = id;
}

static bool is_listed(const struct own_programs *own, uint32_t id)
{
	for (size_t i = 0; i < OWN_PROGRAM_LIMIT; i++)
		if (own->ids[i] == id || own->recent[i] == id)
			return true;
	return false;
}

static bool has_our_name(uint32_t id)
{
	struct bpf_prog_info info;
	AUTO_CLOSE int fd = -1;
	union bpf_attr attr;

	/* The kernel wants every unused byte zero, which an initializer does not promise. */
	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;
	fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &attr, sizeof(attr));
	if (fd < 0)
		return false;

	memset(&info, 0, sizeof(info));
	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	return syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr)) == 0 &&
	       strncmp(info.name, OWN_PREFIX, strlen(OWN_PREFIX)) == 0;
}

bool foreign_bpf_may_hide(int perf_fd, const struct own_programs *own)
{
	/* A struct perf_event_query_bpf with room for the ids. */
	struct {
		uint32_t ids_len, prog_cnt, ids[PROGRAM_LIMIT];
	} query = { .ids_len = PROGRAM_LIMIT };

	if (ioctl(perf_fd, PERF_EVENT_IOC_QUERY_BPF, &query) < 0)
		return errno == ENOSPC;
	for (uint32_t i = 0; i < query.prog_cnt; i++)
		if (!is_listed(own, query.ids[i]) && !has_our_name(query.ids[i]))
			return true;
	return false;
}

/* Without libbpf, which a build may lack. */
static int access_map(enum bpf_cmd command, int map_fd, uint32_t key, uint32_t *value)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_fd = (uint32_t)map_fd;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	return (int)syscall(SYS_bpf, command, &attr, sizeof(attr));
}

HOT bool foreign_program_has_seen(int map_fd, uint32_t key)
{
	uint32_t seen = 0;

	return access_map(BPF_MAP_LOOKUP_ELEM, map_fd, key, &seen) < 0 || seen;
}

void foreign_program_reset(int map_fd, uint32_t key)
{
	access_map(BPF_MAP_UPDATE_ELEM, map_fd, key, &(uint32_t){ 0 });
}
