/* What no test machine has: stacked block devices, and io.stat as other kernels write it. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "engine/cgroup/stat_gain.h"
#include "support/test.h"

/* One directory stands for both sysfs and the cgroup2 mount. */
struct bench {
	char root[32];
	struct stat_files files;
	struct device_stack devices;
	struct stat_reading readings[2];
};

static void make_directories(const struct bench *bench, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", bench->root, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
}

static void write_file(const struct bench *bench, const char *name, const char *text)
{
	AUTO_FCLOSE FILE *file = NULL;
	char path[PATH_MAX];

	make_directories(bench, name, path);
	file = fopen(path, "we");
	assert_non_null(file);
	fputs(text, file);
}

/* A volume, 253:1, on an encrypted device, 253:0, on a partition of 8:0. 8:16 is another disk. */
static int setup(void **state)
{
	static struct bench bench;
	char path[PATH_MAX];

	bench = (struct bench){ "/tmp/counterd-test-XXXXXX", .devices = { bench.root } };
	assert_non_null(mkdtemp(bench.root));
	bench.files.mount = strdup(bench.root);
	write_file(&bench, "cgroup.procs", "");
	write_file(&bench, "sda/dev", "8:0\n");
	write_file(&bench, "sda/sda2/dev", "8:2\n");
	write_file(&bench, "sda/sda2/partition", "2\n");
	make_directories(&bench, "dev/block/253:0/slaves/sda2", path);
	assert_ok(symlink("../../../../sda/sda2", path));
	write_file(&bench, "dev/block/253:1/slaves/dm-0/dev", "253:0\n");
	*state = &bench;
	return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *walk)
{
	return remove(path);
}

static int teardown(void **state)
{
	struct bench *bench = *state;

	stat_files_clear(&bench->files);
	device_stack_clear(&bench->devices);
	counter_list_clear(&bench->readings[0].list);
	counter_list_clear(&bench->readings[1].list);
	return nftw(bench->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static uint64_t id_of(const struct bench *bench)
{
	struct stat status;

	assert_ok(stat(bench->root, &status));
	return status.st_ino;
}

/* The bytes written since the last io.stat; negative if that is incomplete. */
static int64_t written(struct bench *bench, bool is_root, const char *io_stat)
{
	struct stat_reading *now = &bench->readings[0], *before = &bench->readings[1];
	struct stat_gain gain;

	*before = TAKE(*now, *before);
	write_file(bench, "io.stat", io_stat);
	stat_files_read(&bench->files, ".", id_of(bench), IO_STATS, now);
	assert_ok(now->results[CGROUP_WRITE_BYTES]);
	gain = stat_gain_between(&before->list, &now->list, CGROUP_WRITE_BYTES, is_root,
	                         &bench->devices);
	return gain.incomplete ? -(int64_t)gain.amount : (int64_t)gain.amount;
}

static void each_device_counts_by_itself(void **state)
{
	assert_int_equal(written(*state, false, ""), 0);
	assert_int_equal(written(*state, false,
	                         "7:0 8:0 rbytes=1 wbytes=20 rios=3 wios=4 dbytes=5 dios=6\n"
	                         "8:16 rbytes=0 wbytes=300 cost.usage=9\n"),
	                 320);
	assert_int_equal(written(*state, false, "8:16 wbytes=301\n8:0 wbytes=22\n"), 3);
	/* The sum rises all the same when one goes back, or goes. */
	assert_int_equal(written(*state, false, "8:16 wbytes=1301\n8:0 wbytes=5\n"), -1005);
	assert_int_equal(written(*state, false, "8:16 wbytes=1401\n"), -100);
}

static void stacked_devices_count_once(void **state)
{
	assert_int_equal(written(*state, false, "8:0 wbytes=7\n"), 7);
	assert_int_equal(written(*state, false,
	                         "253:1 wbytes=100\n253:0 wbytes=100\n8:0 wbytes=107\n"
	                         "8:16 wbytes=1000\n"),
	                 1100);
	/* The disk's share went to the root cgroup. */
	assert_int_equal(written(*state, false,
	                         "253:1 wbytes=150\n253:0 wbytes=150\n8:0 wbytes=107\n"
	                         "8:16 wbytes=1000\n"),
	                 50);
	/* These 3 may be late, or for another partition. */
	assert_int_equal(written(*state, false,
	                         "253:1 wbytes=150\n253:0 wbytes=150\n8:0 wbytes=110\n"
	                         "8:16 wbytes=1001\n"),
	                 -1);
	/* So may these 5, beside the volume's 20. */
	assert_int_equal(written(*state, false,
	                         "253:1 wbytes=170\n253:0 wbytes=170\n8:0 wbytes=135\n"
	                         "8:16 wbytes=1001\n"),
	                 -20);
}

static void the_root_counts_at_the_disks(void **state)
{
	assert_int_equal(
	        written(*state, true, "253:1 wbytes=100\n253:0 wbytes=100\n8:0 wbytes=107\n"), 107);
}

static void a_missing_file_is_not_a_missing_cgroup(void **state)
{
	struct bench *bench = *state;
	struct stat_reading *reading = bench->readings;
	unsigned stats = STAT_BIT(CGROUP_IO_STALL);

	stat_files_read(&bench->files, ".", id_of(bench), stats, reading);
	assert_int_equal(reading->results[CGROUP_IO_STALL], -ENOENT);
	stat_files_read(&bench->files, ".", id_of(bench) + 1, stats, reading);
	assert_int_equal(reading->results[CGROUP_IO_STALL], -ENODEV);
	stat_files_read(&bench->files, "gone", 1, stats, reading);
	assert_int_equal(reading->results[CGROUP_IO_STALL], -ENODEV);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
	const struct CMUnitTest tests[] = {
		TEST(each_device_counts_by_itself),
		TEST(stacked_devices_count_once),
		TEST(the_root_counts_at_the_disks),
		TEST(a_missing_file_is_not_a_missing_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
