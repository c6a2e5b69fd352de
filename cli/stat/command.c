#include "stat/command.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"

#define EXIT_SIGNAL 128

static _Noreturn void wait_and_exec(int fd, char **argv, const sigset_t *mask)
{
	char go;

	sigprocmask(SIG_SETMASK, mask, NULL);
	if (TEMP_FAILURE_RETRY(read(fd, &go, 1)) == 1) {
		execvp(argv[0], argv);
		send(fd, &errno, sizeof(errno), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

int stat_command_prepare(struct stat_command *command, char **argv, const sigset_t *mask)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	ours = pair[0];
	theirs = pair[1];
	pid = fork();
	if (pid < 0)
		return -errno;
	if (pid == 0) {
		close(ours);
		wait_and_exec(theirs, argv, mask);
	}
	command->pid = pid;
	command->fd = TAKE_FD(ours);
	return 0;
}

int stat_command_release(struct stat_command *command)
{
	AUTO_CLOSE int fd = TAKE_FD(command->fd);
	int failure = 0;

	/* An exec closes the other end, which leaves `failure` as it is. */
	if (send(fd, "", 1, MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(read(fd, &failure, sizeof(failure))) < 0)
		return -errno;
	return -failure;
}

bool stat_command_reap(struct stat_command *command)
{
	int status;

	if (command->pid == 0 || wait4(command->pid, &status, WNOHANG, &command->usage) <= 0)
		return false;
	command->pid = 0;
	command->status =
	        WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

void stat_command_clear(struct stat_command *command)
{
	auto_close(&command->fd);
	if (command->pid > 0) {
		kill(command->pid, SIGKILL);
		waitpid(command->pid, NULL, 0);
	}
	*command = (struct stat_command){ .fd = -1 };
}
