/* `with_pid PID COMMAND...` runs a command as the process with that id, which must be free. */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	struct clone_args arguments = { .exit_signal = SIGCHLD,
		                        .set_tid = (uintptr_t)&pid,
		                        .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	int status;

	if (child == 0)
		execv(argv[2], argv + 2);
	if (child <= 0 || waitpid(pid, &status, 0) < 0) {
		perror("with_pid");
		return 1;
	}
	return status != 0;
}
