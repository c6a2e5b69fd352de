/*
 * A kill during start-up must lose nothing, so it cannot count as a crash does. Crashes are told by
 * their signals. Deaths that leave no trace, as by the OOM killer, have a far higher limit.
 */
#include "service/crash_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "counter/timer.h"

#define MAX_CRASHES 3
#define MAX_UNFINISHED_STARTS 50

/* A loop that has run for this long has survived its state. */
#define PROBATION_USEC (10 * USEC_PER_SEC)

/* Each counts those in a row. */
struct tally {
	_Atomic uint32_t crashes;
	_Atomic uint32_t unfinished_starts;
};

struct crash_guard {
	int fd;
	bool tripped;
	struct timer *probation;
};

static const int crash_signals[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
static struct sigaction former_actions[ARRAY_SIZE(crash_signals)];
static struct tally *tally;

static void restore_actions(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], &former_actions[i], NULL);
}

static void on_crash(int signal, siginfo_t *info, UNUSED void *context)
{
	bool sent = info->si_code <= 0;

	/* From PID 1 it is the watchdog, and a hang counts. From anyone else it is just a kill. */
	if (signal != SIGABRT || info->si_pid == 1 || info->si_pid == getpid())
		tally->crashes++;
	restore_actions();
	/* A fault comes again on return, and so is reported where it happened. */
	if (sent || signal == SIGTRAP || signal == SIGSYS)
		raise(signal);
}

static void on_probation_over(UNUSED void *userdata, UNUSED uint64_t expiries)
{
	tally->crashes = 0;
}

static int map_tally(int fd)
{
	void *memory;

	if (fallocate(fd, 0, 0, sizeof(*tally)) < 0)
		return -errno;
	memory = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	tally = memory;
	return 0;
}

static int open_tally(struct crash_guard *guard)
{
	AUTO_CLOSE int fd = -1;
	int r;

	if (guard->fd >= 0) {
		if (map_tally(guard->fd) == 0)
			return 0;
		sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" CRASH_GUARD_FD_NAME);
	}
	fd = memfd_create("counterd-crashes", MFD_CLOEXEC);
	r = fd < 0 ? -errno : map_tally(fd);
	/* If systemd cannot be reached, storing the counters will fail too, and say so. */
	if (r == 0)
		sd_pid_notify_with_fds(0, false, "FDSTORE=1\nFDPOLL=0\nFDNAME=" CRASH_GUARD_FD_NAME,
		                       &fd, 1);
	return r;
}

int crash_guard_new(struct poller *poller, int fd, struct crash_guard **ret)
{
	struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	struct crash_guard *guard = calloc(1, sizeof(*guard));
	int r;

	if (!guard) {
		auto_close(&fd);
		return -ENOMEM;
	}
	guard->fd = fd;
	r = timer_new(poller, on_probation_over, NULL, &guard->probation);
	if (r == 0)
		r = open_tally(guard);
	if (r < 0) {
		crash_guard_free(guard);
		return r;
	}
	timer_set_after(guard->probation, PROBATION_USEC, 0);
	guard->tripped =
	        tally->crashes >= MAX_CRASHES || tally->unfinished_starts >= MAX_UNFINISHED_STARTS;
	tally->unfinished_starts++;
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], &action, &former_actions[i]);
	*ret = guard;
	return 0;
}

void crash_guard_free(struct crash_guard *guard)
{
	if (!guard)
		return;
	if (tally) {
		restore_actions();
		if (tally->unfinished_starts > 0)
			tally->unfinished_starts--;
		munmap(TAKE_PTR(tally), sizeof(*tally));
	}
	timer_free(guard->probation);
	auto_close(&guard->fd);
	free(guard);
}

bool crash_guard_tripped(const struct crash_guard *guard)
{
	return guard->tripped;
}

void crash_guard_restored(struct crash_guard *guard)
{
	tally->unfinished_starts = 0;
	if (TAKE(guard->tripped, false))
		tally->crashes = 0;
}
