#include "command.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "output/output.h"

#define EXIT_CANNOT_RUN 126

int command_catch_signals(struct command *command)
{
	static const int signals[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};
	struct sigaction action;
	sigset_t caught;
	int fd;

	/* If it is ignored, the command's status is thrown away. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&caught, signals[i]);
	/* Under nohup. */
	if (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
		sigdelset(&caught, SIGHUP);
	sigprocmask(SIG_BLOCK, &caught, &command->mask);
	getrlimit(RLIMIT_NOFILE, &command->fd_limit);
	fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

static _Noreturn void wait_and_exec(int fd, char **argv, const struct command *command)
{
	char go;

	sigprocmask(SIG_SETMASK, &command->mask, NULL);
	setrlimit(RLIMIT_NOFILE, &command->fd_limit);
	if (TEMP_FAILURE_RETRY(read(fd, &go, 1)) == 1) {
		execvp(argv[0], argv);
		send(fd, &errno, sizeof(errno), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

int command_start(struct command *command, char **argv, bool named)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	char ready;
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
		if (named) {
			prctl(PR_SET_NAME, basename(argv[0]));
			send(theirs, "", 1, MSG_NOSIGNAL);
		}
		wait_and_exec(theirs, argv, command);
	}
	auto_close(&theirs);
	if (named && TEMP_FAILURE_RETRY(read(ours, &ready, 1)) < 0)
		kill(pid, SIGKILL);
	command->name = argv[0];
	command->pid = pid;
	command->fd = TAKE_FD(ours);
	return 0;
}

int command_release(struct command *command)
{
	AUTO_CLOSE int fd = TAKE_FD(command->fd);
	int failure = 0;

	/* An exec closes the other end, which leaves `failure` as it is. */
	if (send(fd, "", 1, MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(read(fd, &failure, sizeof(failure))) < 0)
		failure = errno;
	if (failure == 0)
		return 0;
	return complain(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s",
	                command->name, strerror(failure));
}

void command_take_signal(struct command *command, const struct signalfd_siginfo *info)
{
	int status;

	if (command->pid == 0)
		return;
	if (info->ssi_signo != SIGCHLD) {
		/* Ctrl-C and Ctrl-\ reach the command by themselves. A hangup may not. */
		if (info->ssi_code != SI_KERNEL || info->ssi_signo == SIGHUP)
			kill(command->pid, (int)info->ssi_signo);
	} else if (wait4(command->pid, &status, WNOHANG, &command->usage) > 0) {
		command->pid = 0;
		command->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		command->status =
		        command->signal ? EXIT_SIGNAL + command->signal : WEXITSTATUS(status);
	}
}

void command_clear(struct command *command)
{
	auto_close(&command->fd);
	if (command->pid > 0) {
		kill(command->pid, SIGKILL);
		waitpid(command->pid, NULL, 0);
	}
	*command =
	        (struct command){ .fd = -1, .mask = command->mask, .fd_limit = command->fd_limit };
}
