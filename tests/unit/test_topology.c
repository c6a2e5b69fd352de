/* Topology and the list of online CPUs, on a made-up sysfs. The guest tests take real CPUs away. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "support/recorder.h"
#include "target/cpu/cpu_watch.h"
#include "target/cpu/topology.h"

static char sysfs[] = "/tmp/counterd-sysfs-XXXXXX";

static void put(const char *name, const char *text)
{
	AUTO_FCLOSE FILE *file = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/devices/system/cpu/%s", sysfs, name);
	for (char *slash = path + strlen(sysfs); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0755);
	}
	file = fopen(path, "we");
	assert_non_null(file);
	fprintf(file, "%s\n", text);
}

static void assert_key(int cpu, enum by by, const char *expected)
{
	struct topology_key key;

	assert_ok(topology_key(sysfs, cpu, by, &key));
	assert_string_equal(key.text, expected);
}

static void test_keys(UNUSED void **state)
{
	struct topology_key key;

	put("cpu70/topology/physical_package_id", "1");
	put("cpu70/topology/die_id", "2");
	put("cpu70/topology/core_id", "13");
	put("cpu70/node3/cpulist", "70");
	assert_key(70, BY_TOTAL, "all");
	assert_key(70, BY_CPU, "70");
	assert_key(70, BY_CORE, "S1-D2-C13");
	assert_key(70, BY_SOCKET, "S1");
	assert_key(70, BY_NODE, "N3");

	/* An Arm board: no package, dies or NUMA. */
	put("cpu1/topology/physical_package_id", "-1");
	put("cpu1/topology/core_id", "1");
	assert_key(1, BY_CORE, "S0-D0-C1");
	assert_key(1, BY_NODE, "N0");

	/* An offline CPU has no topology. */
	put("cpu2/online", "0");
	assert_int_equal(topology_key(sysfs, 2, BY_CORE, &key), -ENOENT);
}

static void on_cpu(void *userdata, int cpu, bool online)
{
	buffer_printf(userdata, "%c%d ", online ? '+' : '-', cpu);
}

static void test_polls_where_there_are_no_uevents(void **state)
{
	struct recorder *r = *state;
	AUTO_CLEAR(buffer) changes = { 0 };
	struct cpu_watch *watch;

	put("online", "0-2,5");
	assert_ok(cpu_watch_new(r->poller, sysfs, on_cpu, &changes, &watch));
	put("online", "0,2-3,5");
	run_until(r, changes.size > 0);
	assert_string_equal(buffer_string(&changes), "-1 +3 ");
	assert_true(cpu_map_has(cpu_watch_online(watch), 3));
	assert_int_equal(cpu_watch_online(watch)->count, 4);
	cpu_watch_free(watch);
}

static void test_a_cpu_that_went_and_returned_between_two_looks(void **state)
{
	struct recorder *r = *state;
	AUTO_CLEAR(buffer) changes = { 0 };
	char old[PATH_MAX], away[PATH_MAX];
	struct cpu_watch *watch;
	uint64_t stay;

	put("online", "0,4");
	put("cpu4/topology/core_id", "4");
	assert_ok(cpu_watch_new(r->poller, sysfs, on_cpu, &changes, &watch));
	stay = cpu_watch_stay(watch, 4);
	snprintf(old, sizeof(old), "%s/devices/system/cpu/cpu4/topology", sysfs);
	snprintf(away, sizeof(away), "%s/away", sysfs);
	assert_ok(rename(old, away));
	put("cpu4/topology/core_id", "4");
	run_until(r, changes.size > 0);
	assert_string_equal(buffer_string(&changes), "-4 +4 ");
	assert_int_not_equal(cpu_watch_stay(watch, 4), stay);
	assert_int_equal(cpu_watch_stay(watch, 3), 0);
	cpu_watch_free(watch);
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
                      UNUSED struct FTW *walk)
{
	return remove(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_keys),
		cmocka_unit_test_setup_teardown(test_polls_where_there_are_no_uevents,
		                                recorder_setup, recorder_teardown),
		cmocka_unit_test_setup_teardown(test_a_cpu_that_went_and_returned_between_two_looks,
		                                recorder_setup, recorder_teardown),
	};
	int failed;

	if (!mkdtemp(sysfs))
		return 1;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return nftw(sysfs, remove_one, 16, FTW_DEPTH | FTW_PHYS) || failed;
}
