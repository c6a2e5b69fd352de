#include "target/task/side_band.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/array.h"
#include "counter/cpu_map.h"

/* Room for some 150 execs on each CPU. It is within what any user may lock for perf. */
#define RING_BYTES (128U << 10)
/* The longest record is that of a mapping, which has a path. */
#define RECORD_LIMIT (PATH_MAX + 128)

#define EXEC_LIMIT 1024
#define FOLLOW_TRIES 16

struct ring {
	int cpu;
	struct poller_item item;
	struct perf_event_mmap_page *page;
};

struct side_band {
	struct poller *poller;
	struct fd_share *share;
	event_callback_fn filling;
	void *userdata;

	struct ring *rings;
	size_t n_rings;
	size_t page_size, data_size;
	bool has_every_task, has_failed;
	bool lost;

	/* The processes that have made an exec, and have mapped nothing since. */
	pid_t in_exec[EXEC_LIMIT];
	size_t n_in_exec;
};

/* How the records begin that we ask for. */
struct record {
	struct perf_event_header header;
	uint32_t pid;
	union {
		struct {
			uint32_t parent_pid, tid;
		} task;
		struct {
			uint32_t tid;
			char text[16];
		} name;
	};
};

static int open_event(const struct side_band *band, pid_t tid, int cpu, bool with_records)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.inherit = with_records && tid != THREAD_ANY,
		.task = with_records,
		.comm = with_records,
		.comm_exec = with_records,
		.mmap = with_records,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.watermark = 1,
		.wakeup_watermark = (uint32_t)band->data_size / 4,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static void close_rings(struct side_band *band)
{
	for (struct ring *ring = band->rings; ring < band->rings + band->n_rings; ring++) {
		if (ring->page)
			munmap(ring->page, band->page_size + band->data_size);
		poller_item_close(&ring->item);
	}
	band->share->used -= TAKE(band->n_rings, 0);
	free(TAKE_PTR(band->rings));
}

/* Without the privilege, the ring belongs to an event on ourselves that records nothing. */
static int open_ring(struct side_band *band, struct ring *ring)
{
	int fd = open_event(band, band->has_every_task ? THREAD_ANY : 0, ring->cpu,
	                    band->has_every_task);
	void *page;

	if (fd < 0)
		return fd;
	ring->item.fd = fd;
	page = mmap(NULL, band->page_size + band->data_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
	            0);
	if (page == MAP_FAILED)
		return -errno;
	ring->page = page;
	return poller_add(band->poller, &ring->item, EV_ET, band->filling, band->userdata);
}

static int open_rings(struct side_band *band)
{
	AUTO(cpu_map) online = NULL;
	int r = cpu_map_read("/sys", "online", &online);

	if (r < 0)
		return r;
	band->rings = calloc(online->count, sizeof(*band->rings));
	if (!band->rings || !fd_share_take(band->share, online->count))
		r = -ENOMEM;
	while (r == 0 && band->n_rings < online->count) {
		band->rings[band->n_rings] = (struct ring){ online->cpus[band->n_rings], { -1 } };
		band->n_rings++;
	}
	for (size_t i = 0; r == 0 && i < band->n_rings; i++)
		r = open_ring(band, &band->rings[i]);
	if (r < 0)
		close_rings(band);
	return r;
}

struct side_band *side_band_new(struct poller *poller, struct fd_share *share,
                                event_callback_fn filling, void *userdata)
{
	struct side_band *band = malloc(sizeof(*band));
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE);

	if (!band)
		return NULL;
	*band = (struct side_band){ poller,
		                    share,
		                    filling,
		                    userdata,
		                    .page_size = page_size,
		                    .data_size = MAX(RING_BYTES, page_size),
		                    .has_every_task = true };
	if (open_rings(band) < 0) {
		band->has_every_task = false;
		band->has_failed = open_rings(band) < 0;
	}
	return band;
}

void side_band_free(struct side_band *band)
{
	if (band)
		close_rings(band);
	free(band);
}

bool side_band_has_every_task(const struct side_band *band)
{
	return band->has_every_task;
}

HOT bool side_band_has_failed(const struct side_band *band)
{
	return band->has_failed;
}

/* A CPU's own event stays dead when the CPU returns. Followers have none for a new CPU. */
void side_band_add_cpu(struct side_band *band)
{
	close_rings(band);
	band->has_failed = !band->has_every_task || open_rings(band) < 0;
	band->n_in_exec = 0;
	band->lost = true;
}

static int follow_thread(struct side_band *band, pid_t tid, struct side_band_follower *follower)
{
	if (ARRAY_RESERVE(follower->fds, follower->capacity, follower->count + band->n_rings) < 0)
		return -ENOMEM;
	for (const struct ring *ring = band->rings; ring < band->rings + band->n_rings; ring++) {
		AUTO_CLOSE int fd = open_event(band, tid, ring->cpu, true);

		if (fd < 0)
			return fd == -ESRCH ? 0 : fd;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->item.fd) < 0)
			return -errno;
		if (!fd_share_take(band->share, 1))
			return -EMFILE;
		follower->fds[follower->count++] = TAKE_FD(fd);
	}
	return 0;
}

/* Returns whether there were any that were not followed yet. */
static int follow_new(struct side_band *band, const struct open_request *request,
                      struct thread_map *followed, struct side_band_follower *follower)
{
	AUTO_CLEAR(thread_map) threads = { 0 }, children = { 0 };
	size_t before = followed->count;
	int r = open_request_list(request, &threads, &children);

	for (size_t i = 0; r == 0 && i < threads.count; i++)
		if (!thread_map_has(followed, threads.tids[i]))
			r = follow_thread(band, threads.tids[i], follower)
			            ?: thread_map_add(followed, threads.tids[i]);
	return r < 0 && r != -ESRCH ? r : followed->count > before;
}

/* A thread that is born meanwhile may be followed twice, which only repeats its records. */
void side_band_follow(struct side_band *band, const struct open_request *request,
                      struct side_band_follower *follower)
{
	AUTO_CLEAR(thread_map) followed = { 0 };
	int r = 1;

	follower->share = band->share;
	for (int i = 0; !band->has_failed && r > 0 && i < FOLLOW_TRIES; i++)
		r = follow_new(band, request, &followed, follower);
	band->has_failed |= r != 0;
}

void side_band_follower_clear(struct side_band_follower *follower)
{
	for (size_t i = 0; i < follower->count; i++) {
		close(follower->fds[i]);
		follower->share->used--;
	}
	free(follower->fds);
	*follower = (struct side_band_follower){ 0 };
}

/* Records are aligned to eight bytes, so one may wrap around, but none of its words does. */
static uint64_t word_at(const struct side_band *band, const struct ring *ring, size_t offset)
{
	const uint64_t *data = (const void *)((const char *)ring->page + band->page_size);

	return data[(ring->page->data_tail + offset) % band->data_size / sizeof(*data)];
}

static struct record first_record(const struct side_band *band, const struct ring *ring)
{
	uint64_t words[sizeof(struct record) / sizeof(uint64_t)];
	struct record record;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = word_at(band, ring, i * sizeof(*words));
	memcpy(&record, words, sizeof(record));
	return record;
}

static HOT struct ring *find_oldest(struct side_band *band)
{
	uint64_t oldest_time = UINT64_MAX;
	struct ring *oldest = NULL;

	for (struct ring *ring = band->rings; ring < band->rings + band->n_rings; ring++) {
		uint64_t used = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) -
		                ring->page->data_tail;
		uint64_t time;

		if (used == 0)
			continue;
		/* The kernel tells of a loss only with the next record that fits. */
		band->lost |= used > band->data_size - RECORD_LIMIT;
		time = word_at(band, ring, first_record(band, ring).header.size - sizeof(time));
		if (time < oldest_time) {
			oldest_time = time;
			oldest = ring;
		}
	}
	return oldest;
}

static bool leave_exec(struct side_band *band, pid_t pid)
{
	for (size_t i = 0; i < band->n_in_exec; i++) {
		if (band->in_exec[i] == pid) {
			band->in_exec[i] = band->in_exec[--band->n_in_exec];
			return true;
		}
	}
	return false;
}

static void enter_exec(struct side_band *band, pid_t pid)
{
	leave_exec(band, pid);
	if (band->n_in_exec < EXEC_LIMIT)
		band->in_exec[band->n_in_exec++] = pid;
	else
		band->lost = true;
}

static bool translate(struct side_band *band, const struct record *in, struct side_band_record *out)
{
	*out = (struct side_band_record){ .pid = (pid_t)in->pid, .tid = (pid_t)in->pid };
	band->lost |= in->header.type == PERF_RECORD_LOST;
	/* A task of another PID namespace has the number 0. */
	if (out->pid <= 0)
		return false;
	switch (in->header.type) {
	case PERF_RECORD_FORK:
		out->kind = SIDE_BAND_FORK;
		out->tid = (pid_t)in->task.tid;
		out->forker = (pid_t)in->task.parent_pid;
		return true;
	case PERF_RECORD_COMM:
		out->kind = in->header.misc & PERF_RECORD_MISC_COMM_EXEC ? SIDE_BAND_EXEC
		                                                         : SIDE_BAND_RENAME;
		out->tid = (pid_t)in->name.tid;
		memcpy(out->name, in->name.text, sizeof(out->name) - 1);
		if (out->kind == SIDE_BAND_EXEC)
			enter_exec(band, out->pid);
		return true;
	case PERF_RECORD_MMAP:
		leave_exec(band, out->pid);
		return false;
	case PERF_RECORD_EXIT:
		out->kind = SIDE_BAND_DETACH;
		if (in->task.tid != in->pid || !leave_exec(band, out->pid))
			return false;
		/* A follower's events have gone with the counters. */
		band->has_failed |= !band->has_every_task;
		return true;
	default:
		return false;
	}
}

HOT bool side_band_read(struct side_band *band, struct side_band_record *ret)
{
	struct ring *ring = find_oldest(band), *before = NULL;

	for (; ring; ring = find_oldest(band)) {
		struct record record;

		/* A task's earlier record may have come to another ring just after we passed it. */
		if (ring != TAKE(before, ring))
			continue;
		before = NULL;
		record = first_record(band, ring);
		__atomic_store_n(&ring->page->data_tail, ring->page->data_tail + record.header.size,
		                 __ATOMIC_RELEASE);
		if (translate(band, &record, ret))
			return true;
	}
	if (!TAKE(band->lost, false))
		return false;
	*ret = (struct side_band_record){ .kind = SIDE_BAND_LOST };
	return true;
}
