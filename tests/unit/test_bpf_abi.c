/*
 * What a daemon takes for granted in the programs and maps that an earlier one has loaded. If a
 * change makes this fail, raise BPF_ABI, and only then bring the numbers here up to date.
 */
#include "engine/bpf/bpf_table.h"
#include "engine/bpf/measure/measurement.h"
#include "support/test.h"

#define FIELD(type, field, offset, size)                                                           \
	do {                                                                                       \
		assert_int_equal(offsetof(struct type, field), offset);                            \
		assert_int_equal(sizeof(((struct type *)NULL)->field), size);                      \
	} while (0)

/* The constants are 0, 1, 2 and so on. */
#define IN_ORDER(...)                                                                              \
	do {                                                                                       \
		static const int values_[] = { __VA_ARGS__ };                                      \
		for (size_t i_ = 0; i_ < ARRAY_SIZE(values_); i_++)                                \
			assert_int_equal(values_[i_], i_);                                         \
	} while (0)

static void this_file_describes_the_present_abi(UNUSED void **state)
{
	assert_int_equal(BPF_ABI, 9);
}

static void accounts(UNUSED void **state)
{
	FIELD(account_header, id, 0, 8);
	FIELD(account_header, key, 8, 8);
	FIELD(account_header, parent, 16, 8);
	FIELD(account_header, previous, 24, 8);
	FIELD(account_header, created_nsec, 32, 8);
	FIELD(account_header, ended_nsec, 40, 8);
	FIELD(account_header, serial, 48, 8);
	FIELD(account_header, cgroup, 56, 8);
	FIELD(account_header, cgroup_id, 64, 8);
	FIELD(account_header, moved_to, 72, 8);
	FIELD(account_header, start_nsec, 80, 8);
	FIELD(account_header, name, 88, 16);
	FIELD(account_header, pid, 104, 4);
	FIELD(account_header, tid, 108, 4);
	FIELD(account_header, cpu, 108, 4);
	FIELD(account_header, prefixes, 108, 4);
	FIELD(account_header, n_blurred, 112, 4);
	FIELD(account_header, superseded, 116, 4);
	FIELD(account_header, n_moves, 120, 1);
	FIELD(account_header, n_renames, 121, 1);
	FIELD(account_header, live, 122, 1);
	FIELD(account_header, kind, 123, 1);
	FIELD(account_header, flags, 124, 1);
	FIELD(account_header, detail, 125, 1);
	FIELD(account_header, n_slices, 126, 1);
	FIELD(account_header, outdated, 127, 1);
	assert_int_equal(sizeof(struct account_header), 128);
	assert_int_equal(sizeof(struct account_cell), 64);
	assert_int_equal(sizeof(struct cgroup_name), 256);
}

static void control(UNUSED void **state)
{
	FIELD(bpf_control, abi, 0, 8);
	FIELD(bpf_control, options, 8, 8);
	FIELD(bpf_control, n_blocks, 16, 8);
	FIELD(bpf_control, n_words, 24, 4);
	FIELD(bpf_control, newest_twin, 28, 4);
	FIELD(bpf_control, detail, 32, 2);
	FIELD(bpf_control, charges_cpus, 34, 1);
	FIELD(bpf_control, lists_threads, 35, 1);
	FIELD(bpf_control, kinds, 36, 512);
	FIELD(bpf_control, hit_indexes, 548, 1024);
	FIELD(bpf_control, n_mended, 1576, 16);
	FIELD(bpf_control, used_prefixes, 1592, 8);
	FIELD(bpf_control, prefixes, 1600, 1024);
	FIELD(bpf_control, n_losses, 2624, 16);
	FIELD(bpf_control, lost_since_nsec, 2640, 8);
	FIELD(bpf_control, last_untraced_loss, 2648, 8);
	FIELD(bpf_control, ring_overflowed, 2656, 4);
	FIELD(bpf_control, n_blurred, 2660, 4);
	FIELD(bpf_control, instance, 2664, 8);
	FIELD(bpf_control, last_serial, 2672, 8);
	FIELD(bpf_control, listed_root, 2680, 8);
	FIELD(bpf_control, skips, 2688, 32);
	FIELD(bpf_control, next_hit_index, 2720, 8);
	FIELD(bpf_control, words, 2728, 20480);
	FIELD(bpf_control, touched, 23232, 16384);
	assert_int_equal(sizeof(struct bpf_control), 39616);

	FIELD(bpf_options, has_times, 0, 4);
	FIELD(bpf_options, n_cpus, 4, 4);
	FIELD(name_prefix, text, 0, 16);
	FIELD(name_prefix, mask, 16, 16);
	FIELD(skipped_runs, count, 0, 8);
	FIELD(skipped_runs, checked_usec, 8, 8);
	FIELD(skipped_runs, checked_serial, 16, 8);
	FIELD(skipped_runs, unmended, 24, 8);
	FIELD(word_info, instance, 0, 8);
	FIELD(word_info, n_gaps, 8, 8);
	FIELD(word_info, n_earlier_gaps, 16, 8);
	FIELD(word_info, gap_cpu, 24, 8);
	FIELD(word_info, n_skipped_runs, 32, 8);
}

static void cpus(UNUSED void **state)
{
	FIELD(bpf_cpu, task, 0, 8);
	FIELD(bpf_cpu, signal, 8, 8);
	FIELD(bpf_cpu, cgroup, 16, 8);
	FIELD(bpf_cpu, cgroup_id, 24, 8);
	FIELD(bpf_cpu, is_leader, 32, 2);
	FIELD(bpf_cpu, is_idle, 34, 2);
	FIELD(bpf_cpu, busy, 36, 4);
	FIELD(bpf_cpu, relieved, 40, 2);
	FIELD(bpf_cpu, is_renaming, 42, 2);
	FIELD(bpf_cpu, owners, 44, 12);
	FIELD(bpf_cpu, process, 56, 4);
	FIELD(bpf_cpu, has_charged, 60, 4);
	FIELD(bpf_cpu, n_switches, 64, 8);
	FIELD(bpf_cpu, missed_task, 72, 8);
	FIELD(bpf_cpu, missed_cgroup_id, 80, 8);
	FIELD(bpf_cpu, readings, 88, 12288);
	FIELD(bpf_cpu, hits, 12376, 4096);
	assert_int_equal(sizeof(struct bpf_cpu), 16512);

	FIELD(reading, plugged, 0, 4);
	FIELD(reading, primed, 4, 4);
	FIELD(reading, last, 8, 8);
	FIELD(reading, delta, 16, 8);
}

/* A field that is added in a struct's padding moves no other, but keeps this from compiling. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"
UNUSED static const struct account_header whole_header = { 1, 1,     1, 1, 1, 1, 1, 1, 1, 1, 1, "",
	                                                   1, { 1 }, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 };
UNUSED static const struct bpf_control whole_control = { 1,
	                                                 { 1, 1 },
	                                                 { 1 },
	                                                 1,
	                                                 1,
	                                                 { 1 },
	                                                 1,
	                                                 1,
	                                                 { 1 },
	                                                 { 1 },
	                                                 { 1 },
	                                                 1,
	                                                 { { { 1 }, { 1 } } },
	                                                 { 1 },
	                                                 1,
	                                                 1,
	                                                 1,
	                                                 1,
	                                                 1,
	                                                 1,
	                                                 1,
	                                                 { 1, 1, 1, 1 },
	                                                 1,
	                                                 { { 1, 1, 1, 1, 1 } },
	                                                 { { 1 } } };
UNUSED static const struct bpf_cpu whole_cpu = { 1,    1,     1, 1, 1, 1, 1, 1,
	                                         1,    { 1 }, 1, 1, 1, 1, 1, { { 1, 1, 1, 1 } },
	                                         { 1 } };
#pragma GCC diagnostic pop

static void numbers(UNUSED void **state)
{
	assert_int_equal(ACCOUNT_WORDS, 512);
	assert_int_equal(CELL_WORDS, 8);
	assert_int_equal(TABLE_BLOCKS, 12);
	assert_int_equal(SLOT(13, 5), 0x0d000005);
	assert_int_equal(SLOT_BLOCK(0x0d800005), 13);
	assert_int_equal(SLOT_OFFSET(0x0d800005), 0x800005);
	assert_int_equal(SLOT_TABLE(0x0d800005), TABLE_TASKS);
	assert_int_equal(ID_SLOT(UINT64_C(0x1fffffff0d000005)), 0x0d000005);
	assert_int_equal(TOUCH_INDEX(0x0d002005U), 692);
	assert_int_equal(ID_USE_LIMIT, 0x20000000);
	assert_int_equal(CPU_KEY(IDLE_ID, 2), 0x3ffffffffffff);
	assert_int_equal(RECORD_TYPE_SHIFT, 62);
	assert_int_equal(RING_BYTES, 65536);
	assert_int_equal(ACCOUNT_FORKED, 1);
	assert_int_equal(ACCOUNT_ORPHAN, 2);
	assert_int_equal(ACCOUNT_AFTER_LOSS, 4);
	assert_int_equal(ACCOUNT_BORN_IN_LOSS, 8);
	assert_int_equal(ACCOUNT_MANY_NAMES, 16);
	assert_int_equal(ACCOUNT_HAS_STRAYS, 32);
	assert_int_equal(ACCOUNT_LOST_NAMES, 64);
	assert_int_equal(ACCOUNT_UNTRACED, 128);
	assert_int_equal(ACCOUNT_LISTED, 1);

	IN_ORDER(TABLE_CGROUPS, TABLE_TASKS, TABLE_COUNT);
	IN_ORDER(ACCOUNT_CGROUP, ACCOUNT_CGROUP_CPU, ACCOUNT_CPU, ACCOUNT_PROCESS, ACCOUNT_THREAD,
	         ACCOUNT_KINDS);
	IN_ORDER(DETAIL_NONE, DETAIL_WHOLE, DETAIL_SPLIT);
	IN_ORDER(RECORD_BORN, RECORD_ENDED, RECORD_MOVED);
	IN_ORDER(WORD_FREE, WORD_COUNT, WORD_TIMED, WORD_TIME, WORD_HITS, WORD_SWITCHES);
	IN_ORDER(COMMAND_ADD_CGROUP, COMMAND_END, COMMAND_FREE, COMMAND_LOSE_TASKS);
	IN_ORDER(BUSY_NOT, BUSY_SWITCHING, BUSY_CATCHING_UP);
	IN_ORDER(OWNER_CPU, OWNER_CGROUP, OWNER_TASK, OWNER_COUNT);
}

/* An fd's place in these gives its token in the fd store. */
static void fds(UNUSED void **state)
{
	IN_ORDER(MAP_CONTROL, MAP_CPUS, MAP_EVENTS, MAP_RING, MAP_INDEXES, MAP_STACKS, MAP_HEADERS,
	         MAP_NAMES, MAP_PLANES, PROGRAM_FLUSH, PROGRAM_EDIT, PROGRAM_TWIN0, PROGRAM_TWIN1,
	         PROGRAM_FORK, PROGRAM_RENAME, LINK_FREE, LINK_RMDIR, LINK_MKDIR, LINK_FORK,
	         LINK_RENAME, LINK_MOVE, LINK_LIST, LINK_SWITCH, LINK_RESUME, LINK_INTERRUPT,
	         LINK_HOTPLUG, PROGRAM_FDS);
	IN_ORDER(BLOCK_INDEX, BLOCK_STACK, BLOCK_HEADERS, BLOCK_NAMES, BLOCK_PLANE,
	         BLOCK_MAP_KINDS);
	IN_ORDER(BLOCK_FD_NAMES, BLOCK_FD_HEADERS, BLOCK_FD_PLANES);
	assert_int_equal(BLOCK_FDS, 66);
}

static void measurements(UNUSED void **state)
{
	FIELD(cell, owner, 0, 8);
	FIELD(cell, tag, 8, 8);
	FIELD(cell, key, 16, 8);
	FIELD(cell, sum, 24, 8);
	assert_int_equal(offsetof(struct cell, text), 32);
	assert_int_equal(KEPT_TEXT_SIZE, 224);
	IN_ORDER(0, CELL_VALUE, CELL_PART, CELL_BUCKET, CELL_LOSS, CELL_SAMPLED_PART);
	assert_int_equal(CELL_TAG(CELL_PART, 5), 0x502);
	assert_int_equal(CAUSE_KERNEL, 0);
	assert_int_equal(CAUSE_THROTTLED, 0x4000000000000000);
	assert_int_equal(CAUSE_TASK, 0x8000000000000000);

	FIELD(table_head, n_cells, 0, 8);
	FIELD(table_head, capacity, 8, 8);
	FIELD(table_head, number, 16, 8);
	assert_int_equal(sizeof(struct cell_index), 32);
	assert_int_equal(CELL_NUMBER_BITS, 21);

	FIELD(measure_status, n_losses, 0, 8);
	FIELD(measure_status, started_nsec, 8, 8);
	FIELD(measure_status, n_skipped_runs, 16, 8);
	FIELD(measure_status, first_table, 24, 8);
	FIELD(measure_status, newest_table, 32, 8);
	assert_int_equal(sizeof(struct measure_status), 64);
	FIELD(witness, n_runs, 0, 8);
	assert_int_equal(sizeof(struct witness), 64);

	IN_ORDER(MEASURE_STATUS, MEASURE_TABLES, MEASURE_LINKS);
	assert_int_equal(MEASURE_PROGRAMS, 9);
	assert_int_equal(MEASURE_FDS, 16);
	assert_int_equal(TABLE_PLACES, 4);
	assert_int_equal(LINGER_NSEC, 10000000000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(this_file_describes_the_present_abi),
		cmocka_unit_test(accounts),
		cmocka_unit_test(control),
		cmocka_unit_test(cpus),
		cmocka_unit_test(numbers),
		cmocka_unit_test(fds),
		cmocka_unit_test(measurements),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
