#include "counter/witness.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define PERIOD_NSEC 250000

struct witness {
	int fd;
	struct perf_event_mmap_page *ring;
};

DEFINE_AUTO(witness, witness_free)

/* The smallest that takes samples: a header and one page. */
static size_t ring_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

int witness_new(pid_t tid, struct witness **ret)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
		                        .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_TASK_CLOCK,
		                        .sample_period = PERIOD_NSEC,
		                        .task = 1,
		                        .exclude_kernel = 1,
		                        .exclude_hv = 1 };
	AUTO(witness) witness = malloc(sizeof(*witness));

	if (!witness)
		return -ENOMEM;
	witness->ring = MAP_FAILED;
	witness->fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	/* A writable ring is never overwritten, so its first record stays. */
	if (witness->fd >= 0)
		witness->ring =
		        mmap(NULL, ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, witness->fd, 0);
	if (witness->ring == MAP_FAILED)
		return -errno;
	*ret = TAKE_PTR(witness);
	return 0;
}

void witness_free(struct witness *witness)
{
	if (!witness)
		return;
	if (witness->ring != MAP_FAILED)
		munmap(witness->ring, ring_size());
	auto_close(&witness->fd);
	free(witness);
}

enum testimony witness_ask(const struct witness *witness)
{
	const struct perf_event_mmap_page *ring = witness->ring;
	const struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid, parent_tid;
	} *first = (const void *)((const char *)ring + ring->data_offset);

	if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) == 0)
		return TESTIMONY_NONE;
	if (first->header.type != PERF_RECORD_FORK)
		return TESTIMONY_RETURNED;
	return first->pid == first->tid ? TESTIMONY_MADE_PROCESS : TESTIMONY_MADE_THREAD;
}
