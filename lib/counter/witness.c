#include "counter/witness.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define PERIOD_NSEC 200000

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
		                        .exclude_kernel = 1,
		                        .exclude_hv = 1 };
	AUTO(witness) witness = malloc(sizeof(*witness));

	if (!witness)
		return -ENOMEM;
	witness->ring = MAP_FAILED;
	witness->fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (witness->fd >= 0)
		witness->ring = mmap(NULL, ring_size(), PROT_READ, MAP_SHARED, witness->fd, 0);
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

bool witness_saw_user_mode(const struct witness *witness)
{
	return __atomic_load_n(&witness->ring->data_head, __ATOMIC_ACQUIRE) > 0;
}

int witness_run_time(const struct witness *witness, uint64_t *ret_nsec)
{
	return read(witness->fd, ret_nsec, sizeof(*ret_nsec)) == sizeof(*ret_nsec) ? 0 : -EIO;
}
