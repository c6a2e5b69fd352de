#include "support/ledgers.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "engine/bpf/growth.h"

#define TRACEFS "/sys/kernel/tracing"

struct cpu_map *online;
const char *lack;
static int *event_fds;

static const char *open_events(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr) };
	int64_t id;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return "needs root";
	if ((mount("tracefs", TRACEFS, "tracefs", 0, NULL) < 0 && errno != EBUSY) ||
	    file_read_int(&id, TRACEFS "/events/syscalls/sys_enter_getppid/id") < 0)
		return "needs system call tracepoints";
	attr.config = id;
	for (size_t i = 0; i < online->count; i++) {
		event_fds[i] = (int)syscall(SYS_perf_event_open, &attr, -1, online->cpus[i], -1,
		                            PERF_FLAG_FD_CLOEXEC);
		if (event_fds[i] < 0)
			return "needs to count system-wide";
	}
	return NULL;
}

int ledgers_setup(UNUSED void **state)
{
	assert_ok(cpu_map_read("/sys", "online", &online));
	event_fds = calloc(online->count, sizeof(*event_fds));
	assert_non_null(event_fds);
	lack = open_events();
	return 0;
}

int ledgers_teardown(UNUSED void **state)
{
	cpu_map_free(online);
	free(event_fds);
	return 0;
}

void grow(struct ledger *ledger, size_t n_rows, unsigned n_planes)
{
	AUTO(growth) growth = NULL;

	assert_ok(growth_new(ledger, n_rows, n_planes, &growth));
	assert_ok(growth_run(growth));
	assert_ok(growth_apply(growth, ledger));
}

int add_event(struct ledger *ledger, uint64_t tag, enum ledger_word_kind kind)
{
	int word = ledger_place(ledger, tag, kind);

	assert_true(word >= 0);
	for (size_t i = 0; i < online->count; i++) {
		assert_int_equal(ledger_plug(ledger, word, online->cpus[i], event_fds[i], i), 1);
		ledger_activate(ledger, online->cpus[i]);
	}
	ledger_sync(ledger);
	return word;
}

struct ledger *open_ledger(enum ledger_mode mode, size_t n_rows)
{
	struct ledger *ledger;
	struct error error;

	if (lack)
		skip_because(lack);
	if (ledger_new(mode, online->cpus[online->count - 1] + 1, &ledger, &error) < 0)
		fail_msg("%s", error.message);
	grow(ledger, n_rows, 2);
	assert_int_equal(add_event(ledger, 1, LEDGER_WORD_COUNT), 0);
	return ledger;
}

uint64_t sum(struct ledger *ledger, int row, unsigned word)
{
	ledger_flush(ledger);
	assert_true(ledger_reach(ledger, row));
	return *ledger_sum(ledger, row, word);
}

pid_t start_child(void)
{
	pid_t pid = fork();

	assert_true(pid >= 0);
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

void reap(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

void call_getppid(long n)
{
	while (n-- > 0)
		syscall(SYS_getppid);
}
