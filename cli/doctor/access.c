/* What this user is allowed. */
#include "checks.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/capability.h"
#include "base/file.h"
#include "trial.h"

struct finding check_capabilities(UNUSED const struct patient *patient)
{
	static const struct {
		int number;
		const char *name;
	} wanted[] = {
		{ CAP_PERFMON, "CAP_PERFMON" },
		{ CAP_BPF, "CAP_BPF" },
		{ CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH" },
		{ CAP_SYS_ADMIN, "CAP_SYS_ADMIN" },
	};
	AUTO_CLEAR(buffer) held = { 0 };
	AUTO_CLEAR(buffer) missing = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		struct buffer *list = has_capability(wanted[i].number) ? &held : &missing;

		buffer_printf(list, "%s%s", list->size > 0 ? ", " : "", wanted[i].name);
	}
	if (missing.size == 0)
		return finding_make(VERDICT_OK, NULL, "uid %u has %s", geteuid(),
		                    buffer_string(&held) ?: "?");
	return finding_make(VERDICT_LIMITED,
	                    "run as root, or ask counterd.service, which has what its config needs",
	                    "uid %u lacks %s", geteuid(), buffer_string(&missing) ?: "?");
}

struct finding check_paranoid(UNUSED const struct patient *patient)
{
	const char *fix =
	        "run as root or with CAP_PERFMON, or lower kernel.perf_event_paranoid to 0";
	int64_t level;
	int r;

	if (file_read_int(&level, "/proc/sys/kernel/perf_event_paranoid") < 0)
		return finding_make(VERDICT_BROKEN,
		                    "mount /proc, and use a kernel built with CONFIG_PERF_EVENTS",
		                    "there is no kernel.perf_event_paranoid");
	if (trial_scope(TRIAL_MACHINE) == 0)
		return finding_make(VERDICT_OK, NULL,
		                    "level %" PRId64 ": this user can count the whole machine",
		                    level);
	if (trial_scope(TRIAL_OWN_PROCESS) == 0)
		return finding_make(VERDICT_LIMITED, fix,
		                    "level %" PRId64 ": this user can count only its own processes",
		                    level);
	r = trial_scope(TRIAL_OWN_USER_MODE);
	if (r == 0)
		return finding_make(
		        VERDICT_LIMITED, fix,
		        "level %" PRId64
		        ": this user can count only its own processes, in user mode (:u)",
		        level);

	/* The level itself refuses with EACCES; filters answer EPERM or ENOSYS. */
	if (r == -EACCES && level > 2)
		return finding_make(
		        VERDICT_BROKEN,
		        "run as root or with CAP_SYS_ADMIN (at this level CAP_PERFMON is not "
		        "enough), or lower kernel.perf_event_paranoid to 2",
		        "level %" PRId64 ": this user can count nothing", level);
	return finding_make(
	        VERDICT_BROKEN,
	        "allow perf_event_open in the seccomp filter or security policy of this "
	        "container or service",
	        "level %" PRId64 ", but perf_event_open() fails: %s", level, strerror(-r));
}

struct finding check_fds(UNUSED const struct patient *patient)
{
	/* Eight events on 500 threads, or on the 500 CPUs of a large machine. */
	const rlim_t comfortable = 4096;
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max >= comfortable)
		return finding_make(VERDICT_OK, NULL, "up to %ju open files",
		                    (uintmax_t)limit.rlim_max);
	return finding_make(
	        VERDICT_LIMITED,
	        "raise the hard limit (ulimit -Hn, LimitNOFILE=); counterctl check shows "
	        "what a config takes",
	        "up to %ju open files, and each event takes one for each CPU or thread",
	        (uintmax_t)limit.rlim_max);
}

/*
 * A connection would start a daemon that waits on its socket. A datagram socket makes none, but the
 * kernel checks the permission, and that the path is served, before it objects to the type.
 */
static int probe_socket(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return -EPROTOTYPE;
	return errno == EPROTOTYPE ? 0 : -errno;
}

struct finding check_socket(const struct patient *patient)
{
	int r = probe_socket(patient->socket);

	if (r == 0)
		return finding_make(VERDICT_OK, NULL, "this user may connect to %s",
		                    patient->socket);
	if (r == -EACCES)
		return finding_make(
		        VERDICT_LIMITED,
		        "join the group counterd (usermod -aG counterd USER), and log in again",
		        "this user may not connect to %s", patient->socket);
	return finding_make(VERDICT_LIMITED, "start the daemon: systemctl start counterd", "%s: %s",
	                    patient->socket, strerror(-r));
}
