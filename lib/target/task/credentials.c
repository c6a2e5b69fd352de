#include "target/task/credentials.h"

#include "base/file.h"
#include "state/watch_state.h"

/* With fs.suid_dumpable at this value, every task may dump core. */
#define SUID_DUMP_USER 1

static bool privileged_exec_detaches(void)
{
	int64_t mode;

	return file_read_int(&mode, "/proc/sys/fs/suid_dumpable") < 0 || mode != SUID_DUMP_USER;
}

void credentials_read(struct credentials *credentials, pid_t pid)
{
	proc_privileges(pid, &credentials->euid, &credentials->privileged);
}

bool credentials_check_event(struct credentials *credentials, const struct task_event *event)
{
	if (event->change == TASK_SET_UID)
		credentials->uids_differ = event->ids_differ;
	else if (event->change == TASK_SET_GID)
		credentials->gids_differ = event->ids_differ;
	else if (event->change == TASK_EXECED)
		credentials->privileged = false;
	else
		return false;
	credentials_read(credentials, event->pid);
	/* An exec's change of ids is told just before it, so they serve even if the task is gone.
	 */
	return event->change == TASK_EXECED &&
	       (credentials->privileged || credentials->uids_differ || credentials->gids_differ) &&
	       privileged_exec_detaches();
}

bool credentials_check_scan(struct credentials *credentials, const struct proc_stat *stat,
                            bool renamed)
{
	const struct credentials old = *credentials;
	bool changed;

	credentials_read(credentials, stat->tid);
	changed = old.euid != WATCH_STATE_NO_UID &&
	          (credentials->euid != old.euid || credentials->privileged > old.privileged);
	return !stat->forked && (changed || (renamed && credentials->privileged)) &&
	       privileged_exec_detaches();
}
