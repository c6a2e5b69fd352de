/*
 * The BPF maps outlive the daemon that made them, so their layout is released. This spells out
 * LEDGER_ABI 1. A change that fails here must raise that number, and then write down the new one.
 */
#include <bpf/bpf.h>

#include "support/ledgers.h"

#define ASSERT_FIELD(type, field, offset, size)                                                    \
	do {                                                                                       \
		assert_int_equal(offsetof(struct type, field), offset);                            \
		assert_int_equal(sizeof(((struct type *)NULL)->field), size);                      \
	} while (0)

/* The enumerators that are listed must be 0, 1, 2 and so on. */
#define ASSERT_ORDER(...)                                                                          \
	do {                                                                                       \
		static const int values[] = { __VA_ARGS__ };                                       \
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)                                    \
			assert_int_equal(values[i], i);                                            \
	} while (0)

static void test_numbers(UNUSED void **state)
{
	assert_int_equal(LEDGER_ABI, 1);
	assert_int_equal(LEDGER_ROW(3, 5), 0x3000005);
	assert_int_equal(LEDGER_CPU_KEY(7), 0x8000000000000007);
	assert_int_equal(LEDGER_BLOCKS, 16);
	assert_int_equal(LEDGER_PLANES, 17);
	assert_int_equal(ledger_width(LEDGER_WORD_TIMED), 3);
	ASSERT_ORDER(LEDGER_CGROUPS, LEDGER_CGROUP_CPUS, LEDGER_PROCESSES, LEDGER_THREADS);
	ASSERT_ORDER(LEDGER_WORD_FREE, LEDGER_WORD_COUNT, LEDGER_WORD_TIMED, LEDGER_WORD_TIME);
	ASSERT_ORDER(LEDGER_ROW_UNTOUCHED, LEDGER_ROW_FREE, LEDGER_ROW_UNCLAIMED, LEDGER_ROW_LIVE,
	             LEDGER_ROW_DROPPED);
	ASSERT_ORDER(LEDGER_CLAIM, LEDGER_DROP, LEDGER_RELEASE);
	/* An fd's token in the store is the ledger's plus its place here. The planes follow. */
	ASSERT_ORDER(MAP_CONTROL, MAP_CPUS, MAP_EVENTS, MAP_INDEXES, MAP_STACKS, MAP_PLANES,
	             PROGRAM_FLUSH, PROGRAM_EDIT, PROGRAM_TWIN0, PROGRAM_TWIN1, LINK_SWITCH,
	             LINK_RESUME, LINK_MKDIR, LINK_SELF_MOVE, LINK_REMOTE_MOVE, PROGRAM_FDS);
}

static void test_rows(UNUSED void **state)
{
	ASSERT_FIELD(ledger_header, key, 0, 8);
	ASSERT_FIELD(ledger_header, state, 8, 4);
	ASSERT_FIELD(ledger_header, from_birth, 12, 4);
	ASSERT_FIELD(ledger_header, ended, 16, 4);
	ASSERT_FIELD(ledger_header, pid, 20, 4);
	ASSERT_FIELD(ledger_header, tid, 24, 4);
	ASSERT_FIELD(ledger_header, start_nsec, 32, 8);
	ASSERT_FIELD(ledger_header, name, 40, 16);
	ASSERT_FIELD(ledger_cell, sums, 0, 64);
}

static void test_control(UNUSED void **state)
{
	ASSERT_FIELD(ledger_control, abi, 0, 8);
	ASSERT_FIELD(ledger_control, options.mode, 8, 4);
	ASSERT_FIELD(ledger_control, options.has_times, 12, 4);
	ASSERT_FIELD(ledger_control, n_blocks, 16, 4);
	ASSERT_FIELD(ledger_control, n_words, 20, 4);
	ASSERT_FIELD(ledger_control, newest_twin, 24, 4);
	ASSERT_FIELD(ledger_control, kinds, 28, 128);
	ASSERT_FIELD(ledger_control, tags, 160, 1024);
	ASSERT_FIELD(ledger_control, n_unclaimed, 1184, 8);
	ASSERT_FIELD(ledger_control, marked, 1192, 4);
	ASSERT_FIELD(ledger_control, marks, 1196, 32768);
}

static void test_cpus(UNUSED void **state)
{
	ASSERT_FIELD(ledger_cpu, active, 0, 4);
	ASSERT_FIELD(ledger_cpu, busy, 4, 4);
	ASSERT_FIELD(ledger_cpu, relieved, 8, 4);
	ASSERT_FIELD(ledger_cpu, key, 16, 8);
	ASSERT_FIELD(ledger_cpu, owing, 24, 4);
	ASSERT_FIELD(ledger_cpu, n_owners, 28, 4);
	ASSERT_FIELD(ledger_cpu, owners, 32, 128);
	ASSERT_FIELD(ledger_cpu, readings, 160, 3072);
	ASSERT_FIELD(ledger_reading, plugged, 0, 4);
	ASSERT_FIELD(ledger_reading, primed, 4, 4);
	ASSERT_FIELD(ledger_reading, last, 8, 8);
	ASSERT_FIELD(ledger_reading, delta, 16, 8);
}

static void assert_map(int fd, enum bpf_map_type type, unsigned key_size, unsigned value_size,
                       size_t n_entries)
{
	struct bpf_map_info info = { 0 };
	__u32 size = sizeof(info);

	assert_ok(bpf_obj_get_info_by_fd(fd, &info, &size));
	assert_int_equal(info.type, type);
	assert_int_equal(info.key_size, key_size);
	assert_int_equal(info.value_size, value_size);
	assert_int_equal(info.max_entries, n_entries);
}

static void test_maps_as_the_kernel_has_them(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_CGROUPS, 4);
	AUTO_CLOSE int index = block_map_new(BLOCK_INDEX, 4), stack = block_map_new(BLOCK_STACK, 4);
	const int *fds = ledger->fds;

	assert_map(fds[MAP_CONTROL], BPF_MAP_TYPE_ARRAY, 4, 33968, 1);
	assert_map(fds[MAP_CPUS], BPF_MAP_TYPE_ARRAY, 4, 3264, ledger->n_cpus);
	assert_map(fds[MAP_EVENTS], BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, ledger->n_cpus * 128);
	assert_map(fds[MAP_INDEXES], BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 16);
	assert_map(fds[MAP_STACKS], BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 16);
	assert_map(fds[MAP_PLANES], BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 272);
	assert_map(index, BPF_MAP_TYPE_HASH, 8, 4, 4);
	assert_map(stack, BPF_MAP_TYPE_STACK, 0, 4, 4);
	assert_map(ledger->blocks[0].fds[0], BPF_MAP_TYPE_ARRAY, 4, 64, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_numbers),
		cmocka_unit_test(test_rows),
		cmocka_unit_test(test_control),
		cmocka_unit_test(test_cpus),
		cmocka_unit_test(test_maps_as_the_kernel_has_them),
	};

	return cmocka_run_group_tests(tests, ledgers_setup, ledgers_teardown);
}
