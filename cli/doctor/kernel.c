/* The parts of the kernel that some sets need. */
#include "checks.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "base/capability.h"
#include "build-config.h"
#include "target/cgroup/cgroup_mount.h"
#include "trial.h"

#if HAVE_BPF
#include "engine/bpf/programs.h"
#endif

#define OLDEST_KERNEL "5.15"

struct finding check_kernel(UNUSED const struct patient *patient)
{
	struct utsname system = { 0 };

	uname(&system);
	if (strverscmp(system.release, OLDEST_KERNEL) < 0)
		return finding_make(VERDICT_LIMITED, "use Linux " OLDEST_KERNEL " or later",
		                    "Linux %s on %s is older than counterd supports",
		                    system.release, system.machine);
	return finding_make(VERDICT_OK, NULL, "Linux %s on %s", system.release, system.machine);
}

struct finding check_tracefs(const struct patient *patient)
{
	AUTO_CLEAR(event_list) list = { 0 };
	const struct event_spec *event;
	struct error error;
	int r;

	if (event_list_parse(&list, patient->catalog, "sched:sched_switch", &error) < 0)
		return finding_from_message(error.message);
	event = &list.events[0];
	if (event->unavailable)
		return finding_from_message(event->unavailable);
	r = trial_open(&event->parts[0].attr);
	if (r < 0)
		return finding_make(VERDICT_LIMITED, trial_was_denied(r) ? "see paranoid" : NULL,
		                    "tracefs is readable, but a tracepoint does not open: %s",
		                    strerror(-r));
	return finding_make(VERDICT_OK, NULL, "tracepoints can be counted");
}

struct finding check_cgroup2(UNUSED const struct patient *patient)
{
	AUTO_FREE char *mount = NULL;
	AUTO_CLOSE int fd = -1;
	struct error error;
	int r;

	if (cgroup_mount_find(&mount, &error) < 0)
		return finding_from_message(error.message);
	fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	r = fd < 0 ? -errno : trial_cgroup(fd);
	if (r == -ENOENT || r == -EBADF)
		return finding_make(
		        VERDICT_LIMITED,
		        "unmount any cgroup v1 hierarchy of perf_event, and enable some "
		        "controller in the top cgroup.subtree_control",
		        "the perf_event controller is not active at %s", mount);
	if (r < 0)
		return finding_make(VERDICT_LIMITED, trial_was_denied(r) ? "see paranoid" : NULL,
		                    "cannot count the cgroups at %s: %s", mount, strerror(-r));
	return finding_make(VERDICT_OK, NULL, "the cgroups at %s can be counted", mount);
}

struct finding check_uprobes(UNUSED const struct patient *patient)
{
	if (!HAVE_LIBELF)
		return finding_make(VERDICT_LIMITED, "build with -Dlibelf=enabled",
		                    "this build cannot look up functions");
	if (access("/sys/bus/event_source/devices/uprobe/type", R_OK) < 0)
		return finding_make(VERDICT_LIMITED, "use a kernel built with CONFIG_UPROBE_EVENTS",
		                    "the kernel has no uprobe PMU");
	if (!has_capability(CAP_SYS_ADMIN))
		return finding_make(VERDICT_LIMITED, "run as root or with CAP_SYS_ADMIN",
		                    "this user may not count function calls");
	return finding_make(VERDICT_OK, NULL, "the kernel has them, and this user may place them");
}

#if HAVE_BPF
struct finding check_bpf(UNUSED const struct patient *patient)
{
	struct error error;
	int fds[PROGRAM_FDS];

	if (programs_load(fds, &error) < 0)
		return finding_from_message(error.message);
	for (size_t i = 0; i < PROGRAM_FDS; i++)
		auto_close(&fds[i]);
	return finding_make(VERDICT_OK, NULL, "the BPF engine's programs load");
}
#else
struct finding check_bpf(UNUSED const struct patient *patient)
{
	return finding_make(VERDICT_LIMITED, "build with -Dbpf=enabled",
	                    "this build has no BPF engine");
}
#endif
