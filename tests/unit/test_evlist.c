/* The counter core on the real kernel. The exact workload is page faults of this very thread. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "counter/evlist.h"
#include "support/test.h"

#define PAGES 100

/* Sanitizers fault on their own shadow memory, so the loop that is counted goes without. */
__attribute__((no_sanitize("address", "undefined"), noinline)) static void
touch(volatile char *pages, size_t count, size_t page_size)
{
	for (size_t i = 0; i < count; i++)
		pages[i * page_size] = 1;
}

static const struct perf_event_attr faults = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_PAGE_FAULTS,
	.exclude_kernel = 1,
};
static const struct perf_event_attr unknown = { .type = PERF_TYPE_SOFTWARE,
	                                        .config = 9999,
	                                        .exclude_kernel = 1 };

/*
 * The faults that each member sees, when this thread makes PAGES. The first round warms the code.
 */
static void expect_faults(struct evlist *evlist, uint64_t expected)
{
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE), size = PAGES * page_size;

	for (int round = 0; round < 2; round++) {
		char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		assert_true(pages != MAP_FAILED);
		madvise(pages, size, MADV_NOHUGEPAGE);
		evlist_read(evlist);
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			EVSEL_FOR_EACH_SLOT (evsel, slot)
				slot->base = slot->now;
		touch(pages, PAGES, page_size);
		evlist_read(evlist);
		munmap(pages, size);
	}
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		assert_int_equal(evsel_sum(evsel).value, evsel_n_open(evsel) ? expected : 0);
}

static int next_fd(void)
{
	AUTO_CLOSE int fd = dup(0);

	return fd;
}

static struct evlist *make(const struct perf_event_attr *const *attrs, size_t count, bool together)
{
	struct evlist *evlist = evlist_new();
	struct evgroup *group = evlist_add_group(evlist, &(int){ CPU_ANY }, 1);

	group->read_together = together;
	for (size_t i = 0; i < count; i++)
		assert_non_null(evgroup_add(group, attrs[i], (int)i));
	assert_ok(thread_map_add(&evlist->threads, gettid()));
	return evlist;
}

#define MAKE(together, ...)                                                                        \
	make((const struct perf_event_attr *[]){ __VA_ARGS__ },                                    \
	     sizeof((const void *[]){ __VA_ARGS__ }) / sizeof(void *), (together))

static void need_perf(void)
{
	struct evlist *evlist = MAKE(false, &faults);
	int r = evlist_open(evlist, -1);

	evlist_free(evlist);
	if (r == -EACCES || r == -EPERM)
		skip_because("perf_event_paranoid lets this user count nothing");
}

static void xyarray_checks_sizes_and_bounds(UNUSED void **state)
{
	struct xyarray *array;

	assert_int_equal(xyarray_new(SIZE_MAX / 2, 3, 1, &array), -EOVERFLOW);
	assert_int_equal(xyarray_new(1UL << 31, 1UL << 31, 4, &array), -EOVERFLOW);
	assert_int_equal(xyarray_new(1, 1, SIZE_MAX - 1, &array), -EOVERFLOW);
	assert_ok(xyarray_new(2, 3, sizeof(int), &array));
	assert_ptr_equal(xyarray_nth(array, 5), (int *)xyarray_nth(array, 0) + 5);
	assert_int_equal(*(int *)xyarray_nth(array, 5), 0);
	assert_null(xyarray_nth(array, 6));
	xyarray_free(array);
}

static void cpu_lists_may_have_holes(UNUSED void **state)
{
	static const char *const bad[] = { "a", "1-", "-1", "3-1", "8192", "1.5" };
	AUTO_CLEAR(buffer) text = { 0 };
	AUTO(cpu_map) map = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_true(cpu_map_parse(bad[i], &map, NULL) < 0);
	assert_ok(cpu_map_parse("8, 0-2,1 ,10 - 11,", &map, NULL));
	assert_int_equal(cpu_map_index(map, 8), 3);
	assert_int_equal(cpu_map_index(map, 3), -ENOENT);
	cpu_map_format(map, &text);
	assert_string_equal(buffer_string(&text), "0-2,8,10-11");
}

static void a_group_counts_only_while_enabled(UNUSED void **state)
{
	need_perf();
	for (int together = 0; together <= 1; together++) {
		AUTO(evlist) evlist = MAKE(together, &faults, &faults, &faults);

		assert_ok(evlist_open(evlist, -1));
		assert_int_equal(fcntl(evsel_slot(evlist->groups->members, 0)->item.fd, F_GETFD),
		                 FD_CLOEXEC);
		expect_faults(evlist, 0);
		assert_ok(evgroup_set_enabled(evlist->groups, true));
		expect_faults(evlist, PAGES);
		evsel_close(evlist->groups->members->next, NULL);
		EVSEL_FOR_EACH_SLOT (evlist->groups->members->next, slot)
			slot->base = slot->now;
		expect_faults(evlist, PAGES);
		assert_ok(evgroup_set_enabled(evlist->groups, false));
		expect_faults(evlist, 0);
	}
}

static void a_failed_open_is_rolled_back(UNUSED void **state)
{
	struct rlimit limit, low;
	struct evlist *evlist;
	int before = next_fd();

	need_perf();
	evlist = MAKE(true, &faults, &faults);
	evgroup_add(evlist_add_group(evlist, &(int){ CPU_ANY }, 1), &unknown, 2);
	assert_int_equal(evlist_open(evlist, -1), -ENOENT);
	assert_int_equal(evlist_n_open(evlist), 0);
	assert_int_equal(next_fd(), before);

	/* Running out of fds is no refusal, even of an optional event. */
	evlist->groups->members->next->optional = true;
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	low = (struct rlimit){ (rlim_t)before + 1, limit.rlim_max };
	assert_ok(setrlimit(RLIMIT_NOFILE, &low));
	assert_int_equal(evlist_open(evlist, -1), -EMFILE);
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	assert_int_equal(next_fd(), before);
	evlist_free(evlist);
}

static void a_refused_leader_hands_over(UNUSED void **state)
{
	struct evlist *evlist;

	need_perf();
	evlist = MAKE(true, &unknown, &faults, &faults, &faults);
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		evsel->optional = true;
		evsel->filter = evsel->tag == 1 ? "no_such_field > 1" : NULL;
	}
	assert_ok(evlist_open(evlist, -1));
	assert_int_equal(evlist->groups->refused->error, -ENOENT);
	assert_true(evlist->groups->refused->next->filter_refused);
	assert_int_equal(evsel_n_open(evlist->groups->refused->next), 0);
	assert_int_equal(evlist_n_open(evlist), 2);
	assert_ok(evgroup_set_enabled(evlist->groups, true));
	expect_faults(evlist, PAGES);
	evlist_free(evlist);
}

static pid_t start_child(int *ret_release)
{
	int fds[2];
	pid_t pid;

	assert_ok(pipe(fds));
	pid = fork();
	if (pid == 0) {
		close(fds[1]);
		_exit((int)read(fds[0], &(char){ 0 }, 1));
	}
	close(fds[0]);
	*ret_release = fds[1];
	return pid;
}

static void a_thread_that_has_exited_fails_no_other(UNUSED void **state)
{
	struct evlist *evlist;
	int release;
	pid_t pid;

	need_perf();
	pid = start_child(&release);
	close(release);
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	evlist = MAKE(true, &faults, &faults);
	assert_ok(thread_map_add(&evlist->threads, pid));
	assert_ok(evlist_open(evlist, -1));
	assert_int_equal(evlist_n_open(evlist), 2);
	assert_ok(evgroup_set_enabled(evlist->groups, true));
	expect_faults(evlist, PAGES);
	evlist_free(evlist);
}

static void a_failed_ioctl_is_undone(UNUSED void **state)
{
	struct evlist *evlist;
	struct evsel *evsel;

	need_perf();
	evlist = MAKE(false, &faults);
	evsel = evlist->groups->members;
	assert_ok(evsel_alloc_slots(evsel, 1, 3));
	assert_ok(evsel_open_slot(evsel, 0, CPU_ANY, 0, false, -1));
	assert_ok(evsel_disable(evsel));
	evsel_slot(evsel, 2)->item.fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	assert_int_equal(evgroup_set_enabled(evlist->groups, true), -ENOTTY);
	assert_false(evlist->groups->enabled);
	slot_close(evsel_slot(evsel, 2), NULL);
	expect_faults(evlist, 0);
	evlist_free(evlist);
}

static void count_call(void *userdata)
{
	++*(int *)userdata;
}

static void the_loop_has_every_fd_and_does_not_spin(UNUSED void **state)
{
	struct evlist *evlist;
	struct poller *poller;
	int calls = 0, idle;

	need_perf();
	assert_ok(poller_new(&poller));
	idle = event_base_get_num_events(poller->base, EVENT_BASE_COUNT_ADDED);
	evlist = MAKE(true, &faults, &faults, &faults);
	assert_ok(evlist_open(evlist, -1));
	assert_ok(evlist_register(evlist, poller, count_call, &calls));
	assert_int_equal(event_base_get_num_events(poller->base, EVENT_BASE_COUNT_ADDED), idle + 3);
	for (int i = 0; i < 100; i++)
		event_base_loop(poller->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	assert_int_equal(calls, 1);
	evlist_free(evlist);
	event_base_loop(poller->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	assert_int_equal(event_base_get_num_events(poller->base, EVENT_BASE_COUNT_ADDED), idle);
	poller_free(poller);
}

static void count_event(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	count_call(userdata);
}

static void items_leave_the_loop_in_slices_and_call_back_no_more(UNUSED void **state)
{
	struct poller_item items[600], again;
	int calls = 0, calls_again = 0, idle, before;
	struct poller *poller;

	assert_ok(poller_new(&poller));
	idle = event_base_get_num_events(poller->base, EVENT_BASE_COUNT_ADDED);
	before = next_fd();
	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		items[i] = (struct poller_item){ .fd = eventfd(1, 0) };
		assert_ok(poller_add(poller, &items[i], 0, count_event, &calls));
	}
	for (size_t i = 1; i < ARRAY_SIZE(items); i++)
		poller_item_close_later(poller, &items[i]);
	poller_remove_later(poller, &items[0]);
	again = items[0];
	assert_ok(poller_add(poller, &again, 0, count_event, &calls_again));

	event_base_loop(poller->base, EVLOOP_ONCE);
	assert_in_range(event_base_get_num_events(poller->base, EVENT_BASE_COUNT_ADDED), idle + 100,
	                idle + 500);
	while (poller->batches || poller->n_closing > 0)
		event_base_loop(poller->base, EVLOOP_ONCE);
	assert_int_equal(calls, 0);
	assert_int_equal(next_fd(), before + 1);

	/* The one that was added again has outlived its first registration. */
	calls_again = 0;
	event_base_loop(poller->base, EVLOOP_ONCE);
	assert_int_equal(calls_again, 1);
	poller_item_close_later(poller, &again);
	poller_free(poller);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(xyarray_checks_sizes_and_bounds),
		cmocka_unit_test(cpu_lists_may_have_holes),
		cmocka_unit_test(a_group_counts_only_while_enabled),
		cmocka_unit_test(a_failed_open_is_rolled_back),
		cmocka_unit_test(a_refused_leader_hands_over),
		cmocka_unit_test(a_thread_that_has_exited_fails_no_other),
		cmocka_unit_test(a_failed_ioctl_is_undone),
		cmocka_unit_test(the_loop_has_every_fd_and_does_not_spin),
		cmocka_unit_test(items_leave_the_loop_in_slices_and_call_back_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
