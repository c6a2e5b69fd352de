#include "support/tracepoints.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "support/test.h"

struct event_catalog *catalog;
struct event_list events;
static cpu_set_t allowed;
int map_fd = -1;
uint32_t n_cpus;
/* Why the tests cannot run, or NULL. */
static const char *lack;
/* What the test in hand has opened. */
static int fds[160];
size_t n_fds;

int keep(int fd)
{
	assert_true(fd >= 0 && n_fds < ARRAY_SIZE(fds));
	return fds[n_fds++] = fd;
}

static void *close_one(void *fd)
{
	auto_close(fd);
	return NULL;
}

/* Detaching a program waits for an RCU grace period, which threads can share. */
void close_down_to(size_t n_kept)
{
	pthread_t threads[ARRAY_SIZE(fds)];

	for (size_t i = n_kept; i < n_fds; i++)
		assert_ok(pthread_create(&threads[i], NULL, close_one, &fds[i]));
	while (n_fds > n_kept)
		assert_ok(pthread_join(threads[--n_fds], NULL));
}

struct event_spec *resolve(const char *text, const char *filter)
{
	struct error error;

	if (lack)
		skip_because(lack);
	event_list_clear(&events);
	if (event_list_parse(&events, catalog, text, &error) < 0 ||
	    (filter && event_spec_set_filter(events.events, catalog, filter, &error) < 0))
		fail_msg("%s if %s: %s", text, filter ?: "", error.message);
	return events.events;
}

int open_counter(const struct event_spec *event)
{
	int fd = keep((int)syscall(SYS_perf_event_open, &event->parts->attr, 0, -1, -1, 0));

	if (event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) < 0)
		fail_msg("the kernel refuses %s: %s", event->filter, strerror(errno));
	return fd;
}

uint64_t read_counter(int fd)
{
	uint64_t count;

	assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
	return count;
}

struct tracepoint_program attach(const struct event_spec *event, unsigned word)
{
	struct tracepoint_program program;
	int r = tracepoint_program_attach(event, NULL, map_fd, word * sizeof(uint64_t), &program);

	if (r < 0)
		fail_msg("%s if %s: %s", event->text, event->filter ?: "", strerror(-r));
	keep(program.program_fd);
	keep(program.link_fd);
	return program;
}

uint64_t count_on(uint32_t cpu, unsigned word)
{
	static uint64_t words[WORDS];

	assert_ok(bpf_map_lookup_elem(map_fd, &cpu, words));
	return words[word];
}

uint64_t count(unsigned word)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < n_cpus; cpu++)
		sum += count_on(cpu, word);
	return sum;
}

bool pin(uint32_t cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return CPU_ISSET(cpu, &allowed) && sched_setaffinity(0, sizeof(set), &set) == 0;
}

void adjust_oom_score(unsigned n)
{
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	while (n-- > 0)
		assert_int_equal(write(fd, "500", 3), 3);
}

int tracepoints_setup(UNUSED void **state)
{
	assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		n_cpus = CPU_ISSET(cpu, &allowed) ? cpu + 1 : n_cpus;
	assert_ok(event_catalog_new(NULL, &catalog));
	assert_ok(event_list_parse(&events, catalog, "-syscalls:sys_enter_lseek", NULL));
	map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t),
	                        WORDS * sizeof(uint64_t), n_cpus, NULL);
	lack = map_fd < 0 || events.events->unavailable || geteuid() != 0 ? "needs root and tracefs"
	                                                                  : NULL;
	return 0;
}

int tracepoints_teardown(UNUSED void **state)
{
	close_down_to(0);
	auto_close(&map_fd);
	event_list_clear(&events);
	event_catalog_free(catalog);
	return sched_setaffinity(0, sizeof(allowed), &allowed);
}
