#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "support/recorder.h"
#include "target/cgroup/cgroup_mount.h"
#include "target/cgroup/cgroup_suggest.h"

static char *mount_point, top[PATH_MAX];

/* The real limits are sysctls of the whole machine, so these stand in front of the real calls. */
static bool no_inotify;
static int watch_limit, n_watches;

int inotify_init1(int flags)
{
	errno = EMFILE;
	return no_inotify ? -1 : (int)syscall(SYS_inotify_init1, flags);
}

int inotify_add_watch(int fd, const char *name, uint32_t mask)
{
	int wd;

	errno = ENOSPC;
	wd = n_watches >= watch_limit ? -1 : (int)syscall(SYS_inotify_add_watch, fd, name, mask);
	n_watches += wd >= 0;
	return wd;
}

int inotify_rm_watch(int fd, int wd)
{
	n_watches--;
	return (int)syscall(SYS_inotify_rm_watch, fd, wd);
}

struct path {
	char text[PATH_MAX];
};

static struct path absolute(const char *below)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", top, below);
	return path;
}

#define KEY(below) (absolute(below).text + strlen(mount_point) + 1)
#define MAKE(...) for_each(make, (const char *[]){ __VA_ARGS__, NULL })
#define REMOVE(...) for_each(rmdir, (const char *[]){ __VA_ARGS__, NULL })

static int make(const char *path)
{
	return mkdir(path, 0755);
}

static void for_each(int (*call)(const char *), const char **paths)
{
	for (; *paths; paths++)
		assert_ok(call(absolute(*paths).text));
}

static struct recorder *begin(void **state)
{
	if (geteuid() != 0 || !mount_point)
		skip_because("needs root and cgroup2");
	snprintf(top, sizeof(top), "%s/counterd-unit-XXXXXX", mount_point);
	assert_non_null(mkdtemp(top));
	no_inotify = false;
	watch_limit = INT_MAX;
	n_watches = 0;
	return *state;
}

static int remove_one(const char *path, UNUSED const struct stat *status, int type,
                      UNUSED struct FTW *walk)
{
	return type == FTW_DP ? rmdir(path) : 0;
}

static int teardown(void **state)
{
	int r = *top ? nftw(top, remove_one, 16, FTW_DEPTH) : 0;

	*top = '\0';
	return recorder_teardown(state) ?: r;
}

static void watch(struct recorder *r, enum scope scope, enum watch_mode mode, const char *glob)
{
	static char pattern[PATH_MAX], *patterns[] = { pattern };

	snprintf(pattern, sizeof(pattern), "%s", glob);
	r->config = (struct set_config){ .scope = scope, .patterns = patterns, .n_patterns = 1 };
	r->mode = mode;
	n_watches = 0;
	recorder_start(r, NULL);
}

static void come_and_go(struct recorder *r)
{
	struct open_request *request;
	struct target *target;
	uint64_t id;

	MAKE("s", "s/old.service", "s/old.service/inner.service", "s/x.scope", "t", "t/u");
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("s*/*.service"));
	assert_int_equal(r->count, 1);
	MAKE("s2", "s2/new\\x2d.service");
	run_until(r, recorder_cgroup(r, KEY("s2/new\\x2d.service")));

	target = recorder_cgroup(r, KEY("s2/new\\x2d.service"));
	id = target->id.number;
	assert_ok(open_request_new(r->watch, target, &request));
	assert_ok(close(open_request_open_cgroup(request)));
	assert_false(watch_target_has_gone(r->watch, target));
	REMOVE("s2/new\\x2d.service", "s2");
	MAKE("s2", "s2/new\\x2d.service");
	assert_true(watch_target_has_gone(r->watch, target));
	assert_int_equal(open_request_open_cgroup(request), -ENOENT);
	open_request_free(request);
	run_until(r, r->appeared == 3);
	assert_int_not_equal(recorder_cgroup(r, KEY("s2/new\\x2d.service"))->id.number, id);

	REMOVE("s2/new\\x2d.service");
	run_until(r, r->count == 1);
	assert_int_equal(r->ended, 2);
}

static void test_with_inotify(void **state)
{
	struct recorder *r = begin(state);

	come_and_go(r);
	assert_null(watch_note(r->watch));
	/* The mount, the test's own directory, s and s2. */
	assert_int_equal(n_watches, 4);
}

static void test_without_inotify(void **state)
{
	struct recorder *r = begin(state);

	no_inotify = true;
	come_and_go(r);
	assert_contains(watch_note(r->watch), "max_user_instances");
	assert_false(watch_sync(r->watch));
	/* No other cgroup can match while this one is there. */
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("t/u"));
	assert_true(watch_sync(r->watch));
}

static void test_out_of_watches(void **state)
{
	struct recorder *r = begin(state);

	watch_limit = 2;
	come_and_go(r);
	assert_contains(watch_note(r->watch), "max_user_watches");
	watch_limit = INT_MAX;
	run_until(r, !watch_note(r->watch));
	assert_int_equal(n_watches, 4);
}

static void test_nested_matches(void **state)
{
	struct recorder *r = begin(state);

	MAKE("a", "a/b", "a/b/c", "d");
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("**"));
	assert_int_equal(r->count, 4);
	watch(r, SCOPE_CGROUP, WATCH_OUTERMOST, KEY("**"));
	MAKE("d/e", "f");
	run_until(r, recorder_cgroup(r, KEY("f")));
	assert_int_equal(r->count, 3);
	assert_int_equal(n_watches, 2);
	watch(r, SCOPE_CGROUP, WATCH_EACH, ".");
	assert_int_equal(r->count, 1);
	assert_string_equal(r->targets[0]->path, ".");
	assert_int_equal(n_watches, 0);
}

static void test_units(void **state)
{
	struct recorder *r = begin(state);

	MAKE("a.slice", "a.slice/a-b.slice", "a.slice/a-b.slice/unit-test@1.service",
	     "a.slice/box.scope", "a.slice/box.scope/unit-test@guest.service", "a.slice/unit-test@",
	     "user@7.service", "user@7.service/app.slice");
	watch(r, SCOPE_UNIT, WATCH_EACH, "unit-test@*");
	assert_int_equal(r->count, 1);
	MAKE("user@7.service/app.slice/unit-test@2.service", "a.slice/_unit-test@3.scope");
	run_until(r, recorder_cgroup(r, KEY("a.slice/_unit-test@3.scope")));
	assert_int_equal(r->count, 3);
}

static void test_thousands_take_many_turns(void **state)
{
	struct recorder *r = begin(state);
	size_t most = 0;
	char name[16];

	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("**"));
	for (int i = 0; i < 2000; i++) {
		snprintf(name, sizeof(name), "%d", i);
		MAKE(name);
	}
	for (size_t before = 0; r->count < 2000; before = r->count) {
		recorder_turn(r);
		most = r->count - before > most ? r->count - before : most;
	}
	assert_true(most < 2000);
	run_until(r, n_watches == 2002);
	for (int i = 0; i < 2000; i++) {
		snprintf(name, sizeof(name), "%d", i);
		REMOVE(name);
	}
	run_until(r, r->count == 0 && n_watches == 2);
}

static void test_overflow(void **state)
{
	struct recorder *r = begin(state);
	int64_t limit;

	assert_ok(file_read_int(&limit, "/proc/sys/fs/inotify/max_queued_events"));
	MAKE("x-doomed", "x-again");
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("x-*"));
	for (int64_t i = 0; i <= limit / 2; i++) {
		MAKE("noise");
		REMOVE("noise");
	}
	REMOVE("x-doomed", "x-again");
	MAKE("x-again", "x-new");
	run_until(r, r->appeared == 4 && r->ended == 2);
	assert_null(recorder_cgroup(r, KEY("x-doomed")));
	assert_true(r->unreported > 0);
}

static void test_a_brief_match_is_told_as_missed(void **state)
{
	struct recorder *r = begin(state);

	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("x-*"));
	MAKE("noise", "x-stays");
	REMOVE("noise");
	run_until(r, watch_sync(r->watch));
	assert_int_equal(r->count, 1);
	REMOVE("x-stays");
	run_until(r, watch_sync(r->watch));
	assert_int_equal(r->count + r->unreported, 0);

	MAKE("x-brief");
	REMOVE("x-brief");
	run_until(r, watch_sync(r->watch));
	assert_int_equal(r->unreported, 1);
	MAKE("x-twice");
	REMOVE("x-twice");
	MAKE("x-twice");
	run_until(r, watch_sync(r->watch));
	assert_int_equal(r->unreported, 2);
}

/* How often the watch tells of a miss after the daemon has been replaced. */
static size_t restart(struct recorder *r, bool make_again)
{
	AUTO_CLEAR(buffer) saved = { 0 };

	watch_save(r->watch, &saved);
	recorder_stop(r);
	task_monitor_free(r->monitor);
	if (make_again) {
		REMOVE("a");
		MAKE("a");
	}
	assert_ok(task_monitor_new(r->poller, &r->monitor));
	recorder_start(r, &saved);
	return r->unreported;
}

static void test_a_restart(void **state)
{
	struct recorder *r = begin(state);

	MAKE("a");
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("a"));
	assert_int_equal(restart(r, false), 0);
	assert_int_equal(restart(r, true), 1);
	watch(r, SCOPE_CGROUP, WATCH_EACH, KEY("a*"));
	assert_int_equal(restart(r, false), 1);
}

static void test_unused(void **state)
{
	AUTO_CLOSE int fd = -1;
	int status;
	pid_t pid;

	begin(state);
	MAKE("a", "a/b");
	fd = open(absolute("a").text, O_RDONLY | O_CLOEXEC);
	assert_true(open_request_cgroup_is_unused(fd));
	pid = fork();
	if (pid == 0)
		_exit(write(openat(fd, "b/cgroup.procs", O_WRONLY | O_CLOEXEC), "0", 1) != 1 ||
		      usleep(1000) != 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	assert_false(open_request_cgroup_is_unused(fd));
}

static void test_suggestions(void **state)
{
	struct suggestion unit = { .word = "zq-ngnix.service" }, path = { 0 };
	struct path typed;

	begin(state);
	MAKE("a.slice", "a.slice/zq-nginx.service");
	cgroup_suggest(&(struct set_config){ .scope = SCOPE_UNIT }, &unit);
	assert_contains(unit.hint, "\"zq-nginx.service\"");
	typed = absolute("a.slcie");
	path.word = typed.text + strlen(mount_point) + 1;
	cgroup_suggest(&(struct set_config){ .scope = SCOPE_CGROUP }, &path);
	assert_contains(path.hint, KEY("a.slice\""));
}

/* Last, as it leaves this process without cgroup2. */
static void test_finding_the_mount(UNUSED void **state)
{
	char odd[] = "/tmp/counterd a\\b-XXXXXX", *found;
	struct error error;

	if (!mount_point || unshare(CLONE_NEWNS) < 0)
		skip_because("needs root and cgroup2");
	assert_ok(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_non_null(mkdtemp(odd));
	assert_ok(mount(mount_point, odd, NULL, MS_BIND, NULL));
	/* Each other mount is hidden in turn, though still listed. */
	for (;; free(found)) {
		assert_ok(cgroup_mount_find(&found, NULL));
		if (strcmp(found, odd) == 0)
			break;
		assert_ok(mount("none", found, "tmpfs", 0, NULL));
	}
	free(found);
	assert_ok(umount(odd));
	assert_ok(rmdir(odd));
	assert_int_equal(cgroup_mount_find(&found, &error), -ENOENT);
	assert_contains(error.message, "mount -t cgroup2");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, recorder_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_with_inotify),   TEST(test_without_inotify),
		TEST(test_out_of_watches), TEST(test_nested_matches),
		TEST(test_units),          TEST(test_thousands_take_many_turns),
		TEST(test_overflow),       TEST(test_a_brief_match_is_told_as_missed),
		TEST(test_a_restart),      TEST(test_unused),
		TEST(test_suggestions),    cmocka_unit_test(test_finding_the_mount),
	};

	cgroup_mount_find(&mount_point, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
