#include "target/cpu/cpu_watch.h"

#include <limits.h>
#include <linux/netlink.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "counter/timer.h"
#include "target/netlink.h"

#define POLL_USEC USEC_PER_SEC
/* With uevents too: a suspend that is given up halfway makes none, and steps no clock. */
#define RECHECK_USEC USEC_PER_MINUTE
#define KERNEL_UEVENTS 1
/* The kernel's PROC_USER_INIT_INO. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

struct cpu_watch {
	const char *sysfs;
	cpu_watch_fn callback;
	void *userdata;
	struct cpu_map *online;
	/* By CPU. */
	uint64_t *stays;
	size_t n_stays;
	struct poller_item uevents;
	struct poller_item resumes;
	struct timer *poll;
};

/* The kernel makes this directory anew whenever the CPU comes online. */
static uint64_t read_stay(const struct cpu_watch *watch, int cpu)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s/devices/system/cpu/cpu%d/topology", watch->sysfs, cpu);
	return stat(path, &status) == 0 ? status.st_ino : 1;
}

static int note_stay(struct cpu_watch *watch, int cpu, bool online)
{
	int r = ARRAY_RESERVE(watch->stays, watch->n_stays, (size_t)cpu + 1);

	if (r == 0)
		watch->stays[cpu] = online ? read_stay(watch, cpu) : 0;
	return r;
}

static int change(struct cpu_watch *watch, int cpu, bool online)
{
	const struct cpu_map *old = watch->online;
	AUTO_FREE int *cpus = NULL;
	AUTO(cpu_map) map = NULL;
	size_t count = 0;

	if (cpu_map_has(old, cpu) == online)
		return 0;
	cpus = calloc(old->count + 1, sizeof(*cpus));
	if (!cpus)
		return -ENOMEM;
	for (size_t i = 0; i < old->count; i++)
		if (old->cpus[i] != cpu)
			cpus[count++] = old->cpus[i];
	if (online)
		cpus[count++] = cpu;
	map = cpu_map_new(cpus, count);
	if (!map || note_stay(watch, cpu, online) < 0)
		return -ENOMEM;
	map = TAKE(watch->online, map);
	watch->callback(watch->userdata, cpu, online);
	return 0;
}

static void on_poll(void *userdata, UNUSED uint64_t expiries)
{
	struct cpu_watch *watch = userdata;
	AUTO(cpu_map) now = NULL;
	int r = cpu_map_read(watch->sysfs, "online", &now);

	for (int cpu = 0; r == 0 && (size_t)cpu < watch->n_stays; cpu++)
		if (watch->stays[cpu] &&
		    (!cpu_map_has(now, cpu) || read_stay(watch, cpu) != watch->stays[cpu]))
			r = change(watch, cpu, false);
	for (size_t i = 0; r == 0 && i < now->count; i++)
		r = change(watch, now->cpus[i], true);
	timer_set_after(watch->poll, r < 0 || watch->uevents.fd < 0 ? POLL_USEC : RECHECK_USEC, 0);
}

static int handle_uevent(struct cpu_watch *watch, const char *summary)
{
	static const char device[] = "@/devices/system/cpu/cpu";
	const char *at = strchr(summary, '@');
	uint64_t cpu;
	int r;

	if (!at || strncmp(at, device, strlen(device)) != 0 ||
	    number_parse(at + strlen(device), 10, &cpu) < 0 || cpu >= CPU_LIMIT)
		return 0;
	/* A CPU that comes online has been away, whatever we thought, and its counters are dead. */
	r = change(watch, (int)cpu, false);
	if (r == 0 && strncmp(summary, "online@", strlen("online@")) == 0)
		r = change(watch, (int)cpu, true);
	return r;
}

static void on_uevent(evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct cpu_watch *watch = userdata;
	char summary[128] = "";
	ssize_t n = netlink_receive(fd, summary, sizeof(summary) - 1);

	if (n != -EAGAIN && (n < 0 || handle_uevent(watch, summary) < 0))
		timer_set_after(watch->poll, POLL_USEC, 0);
}

/* Uevents are about the real /sys, and a container with its own users may never get one. */
static bool uevents_apply(const char *sysfs)
{
	struct stat users;

	return strcmp(sysfs, "/sys") == 0 &&
	       (stat("/proc/self/ns/user", &users) < 0 || users.st_ino == INITIAL_USER_NAMESPACE);
}

static void listen_to_uevents(struct cpu_watch *watch, struct poller *poller)
{
	static const struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, 'o' << 24 | 'n' << 16 | 'l' << 8 | 'i', 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, 'o' << 24 | 'f' << 16 | 'f' << 8 | 'l', 1, 0),
		BPF_STMT(BPF_RET, 0),
		BPF_STMT(BPF_RET, UINT32_MAX),
	};
	int fd = netlink_open(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS);

	if (fd < 0)
		return;
	watch->uevents.fd = fd;
	if (netlink_filter(fd, program, ARRAY_SIZE(program)) < 0 ||
	    poller_add(poller, &watch->uevents, 0, on_uevent, watch) < 0)
		poller_item_close(&watch->uevents);
}

static void on_resume(evutil_socket_t fd, UNUSED short what, void *userdata)
{
	const struct cpu_watch *watch = userdata;

	if (read(fd, &(uint64_t){ 0 }, sizeof(uint64_t)) < 0 && errno == ECANCELED)
		timer_set_after(watch->poll, 0, 0);
}

/*
 * Suspending the machine takes CPUs offline with no uevent. Resuming steps the wall clock, which
 * cancels this timer.
 */
static int listen_to_resumes(struct cpu_watch *watch, struct poller *poller)
{
	static const struct itimerspec never = { .it_value.tv_sec = LONG_MAX };
	int fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);

	watch->resumes.fd = fd;
	if (fd < 0 ||
	    timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) < 0)
		return -errno;
	return poller_add(poller, &watch->resumes, 0, on_resume, watch);
}

int cpu_watch_new(struct poller *poller, const char *sysfs, cpu_watch_fn callback, void *userdata,
                  struct cpu_watch **ret)
{
	struct cpu_watch *watch = malloc(sizeof(*watch));
	int r;

	if (!watch)
		return -ENOMEM;
	*watch = (struct cpu_watch){ .sysfs = sysfs,
		                     .callback = callback,
		                     .userdata = userdata,
		                     .uevents.fd = -1,
		                     .resumes.fd = -1 };
	if (uevents_apply(sysfs))
		listen_to_uevents(watch, poller);
	r = timer_new(poller, on_poll, watch, &watch->poll);
	if (r == 0)
		r = cpu_map_read(sysfs, "online", &watch->online);
	for (size_t i = 0; r == 0 && i < watch->online->count; i++)
		r = note_stay(watch, watch->online->cpus[i], true);
	if (r == 0)
		r = listen_to_resumes(watch, poller);
	if (r < 0) {
		cpu_watch_free(watch);
		return r;
	}
	timer_set_after(watch->poll, watch->uevents.fd < 0 ? POLL_USEC : RECHECK_USEC, 0);
	*ret = watch;
	return 0;
}

void cpu_watch_free(struct cpu_watch *watch)
{
	if (!watch)
		return;
	poller_item_close(&watch->uevents);
	poller_item_close(&watch->resumes);
	timer_free(watch->poll);
	cpu_map_free(watch->online);
	free(watch->stays);
	free(watch);
}

HOT const struct cpu_map *cpu_watch_online(const struct cpu_watch *watch)
{
	return watch->online;
}

HOT uint64_t cpu_watch_stay(const struct cpu_watch *watch, int cpu)
{
	return (size_t)cpu < watch->n_stays ? watch->stays[cpu] : 0;
}
