/* A cgroup's own counters. The pieces of an input are its io.stat, cpu.stat and pressure files. */
#include <sys/stat.h>

#include "engine/cgroup/stat_files.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "io.stat",         "cpu.stat",    "cpu.pressure",
		                             "memory.pressure", "io.pressure", "cgroup.procs" };
	AUTO_CLEAR(stat_files) files = { .mount = strdup(fuzz_empty_folder()) };
	struct snapshot input = { (const char *)data, size };
	struct stat_reading reading = { 0 };
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		fuzz_write(names[i], fuzz_take(&input));
	require(files.mount && stat(files.mount, &status) == 0);
	stat_files_read(&files, ".", status.st_ino, STAT_BIT(CGROUP_STAT_COUNT) - 1, &reading);
	for (size_t i = 0; i < CGROUP_STAT_COUNT; i++)
		require(reading.results[i] == 0 || reading.results[i] == -EBADMSG);
	for (size_t i = 0; i < reading.list.count; i++)
		require(reading.results[reading.list.counters[i].stat] == 0);
	counter_list_clear(&reading.list);
	return 0;
}
