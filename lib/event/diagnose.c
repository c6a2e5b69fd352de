#include "event/diagnose.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/capability.h"
#include "base/file.h"
#include "event/pmu.h"
#include "event/spec.h"

#define NO_LEVELS "this PMU cannot tell levels apart; remove the modifiers"

static bool is_virtual(const char *sysfs)
{
	AUTO_FREE char *hypervisor = NULL;

#if defined(__x86_64__) || defined(__i386__)
	unsigned eax, ebx, ecx, edx;

	if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx >> 31)
		return true;
#endif
	return file_read_string(&hypervisor, "%s/hypervisor/type", sysfs ?: "/sys") == 0;
}

const char *event_no_pmu_reason(const char *sysfs)
{
	return is_virtual(sysfs) ? "this virtual machine has no hardware PMU"
	                         : "the kernel found no hardware PMU on this machine";
}

bool event_lacks_pmu(const char *sysfs)
{
	AUTO_CLEAR(pmu_list) list = { 0 };

	return pmu_list_read(&list, sysfs ?: "/sys", NULL) == 0 && list.n_core == 0;
}

/* A call that can only fail gives EPERM just when it never reaches the kernel's perf code. */
static bool is_filtered(void)
{
	return syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0) < 0 && errno == EPERM;
}

static void explain_refusal(const struct event_spec *event, int error, bool system_wide,
                            struct error *why)
{
	static const struct perf_event_attr no_attr;
	const struct perf_event_attr *attr = event->n_parts ? &event->parts[0].attr : &no_attr;
	bool admin = has_capability(CAP_SYS_ADMIN), capable = admin || has_capability(CAP_PERFMON);
	int64_t paranoid = -1;
	int level;

	(void)file_read_int(&paranoid, "/proc/sys/kernel/perf_event_paranoid");
	level = (int)paranoid;
	if (error == -EPERM && is_filtered())
		error_format(why, "a seccomp filter forbids perf_event_open(); allow it in the "
		                  "profile of this container or service");
	else if (!admin && event->kind == EVENT_UPROBE)
		error_format(why, "uprobes need CAP_SYS_ADMIN; run as root");
	else if (!admin && level > 2)
		error_format(why,
		             "cannot count: perf_event_paranoid is %d; run as root or with "
		             "CAP_SYS_ADMIN, or set kernel.perf_event_paranoid to 2",
		             level);
	else if (!capable && system_wide && level > 0)
		error_format(why,
		             "cannot count system-wide: perf_event_paranoid is %d; run as root or "
		             "with CAP_PERFMON",
		             level);
	else if (!capable && !attr->exclude_kernel && level > 1)
		error_format(why,
		             "cannot count in the kernel: perf_event_paranoid is %d; %srun as root "
		             "or with CAP_PERFMON",
		             level, event_spec_counts_in_user_mode(event) ? "add :u, or " : "");
	else if (!admin && event->kind == EVENT_BREAKPOINT && (int64_t)attr->bp_addr < 0)
		error_format(why, "a breakpoint in the kernel needs CAP_SYS_ADMIN; run as root");
	else if (!capable && !system_wide)
		error_format(why,
		             "cannot count a task of another user, or one with privileges; run "
		             "as root or with CAP_PERFMON");
	else
		error_format(why,
		             "the kernel refuses this event whatever the capabilities; look at "
		             "the container's user namespace, lockdown, and security modules");
}

static const char *explain_invalid(const struct event_spec *event, bool system_wide)
{
	switch (event->kind) {
	case EVENT_BREAKPOINT:
		return "the processor has no such breakpoint; align the address to the length (1, "
		       "2, 4 or 8), and on x86 write rw for r";
	case EVENT_UPROBE:
		return "the kernel cannot put a uprobe on this function's first instruction, or in "
		       "this file system";
	case EVENT_UNCORE:
		if (!system_wide)
			return "this PMU counts only for the whole machine, and not for a task";
		/* fall through */
	case EVENT_MSR:
		if (event_spec_excludes(event))
			return NO_LEVELS;
		return "this PMU does not accept the event's encoding";
	case EVENT_CORE:
		if (event->n_parts > 0 && event->parts[event->n_parts - 1].topdown)
			return "this PMU has no top-down counters, as in most virtual machines, "
			       "or they do not take these terms; "
			       "`use = topdown` does without them";
		return event->group
		               ? "the PMU does not accept this event, or not in this group; try "
		                 "it alone"
		               : "this processor does not support the event, or its modifiers";
	case EVENT_TRACEPOINT:
		return "the kernel does not accept this tracepoint; its module may be gone";
	default:
		return "this kernel does not support the event";
	}
}

static const char *explain_errno(const struct event_spec *event, int error, bool system_wide)
{
	/* ENOTSUPP is the kernel's own, but escapes from the uprobe code. */
	enum {
		KERNEL_ENOTSUPP = 524
	};

	switch (-error) {
	case ENOENT:
		if (event->kind == EVENT_UPROBE)
			return "the file to probe is gone";
		if (event->kind == EVENT_CORE)
			return "this processor does not have the event";
		if (event->kind == EVENT_BREAKPOINT)
			return "this machine has no hardware breakpoints";
		return "this kernel does not have the event";
	case EINVAL:
	case EOPNOTSUPP:
	case KERNEL_ENOTSUPP:
		return explain_invalid(event, system_wide);
	case EPERM:
		/* Many architectures say this with EPERM, and "no privilege" with EACCES. */
		if (event->kind != EVENT_CORE && event->kind != EVENT_UNCORE)
			return NULL;
		return event_spec_excludes(event) && !is_filtered() ? NO_LEVELS : NULL;
	case ENOSPC:
		return event->kind == EVENT_BREAKPOINT
		               ? "no hardware breakpoint is free; most processors have four"
		               : "the PMU has no counter free for this event";
	case EINTR:
		return "ftrace is using this probe, and perf events cannot share it";
	case EBUSY:
		return "another user holds the PMU exclusively";
	case ENODEV:
		return "the CPU is offline, or lacks this feature";
	case ESRCH:
		return "the task has ended";
	case E2BIG:
		return "the group has too many events for one read; split it";
	case EMFILE:
	case ENFILE:
		return "out of file descriptors; raise the limit (ulimit -n, LimitNOFILE=)";
	case ENOSYS:
		return "this kernel has no perf events, or a seccomp filter hides them";
	default:
		return NULL;
	}
}

bool event_diagnose(const struct event_spec *event, int error, bool system_wide, const char *sysfs,
                    struct error *why)
{
	const char *cause = explain_errno(event, error, system_wide);
	char text[128];

	if (event->unavailable) {
		error_format(why, "%s", event->unavailable);
		return event->denied;
	}
	/* The kernel checks privilege first, but no privilege would help here. */
	if (event->kind == EVENT_CORE && event_lacks_pmu(sysfs))
		cause = event_no_pmu_reason(sysfs);
	if (!cause && (error == -EACCES || error == -EPERM)) {
		explain_refusal(event, error, system_wide, why);
		return true;
	}
	if (cause)
		error_format(why, "%s", cause);
	else
		error_format(why, "perf_event_open failed: %s",
		             strerror_r(-error, text, sizeof(text)));
	return false;
}
