#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "remote/stream.h"
#include "verbs.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL 128

static const struct syntax syntax = {
	.usage = "-- COMMAND [ARGUMENT...]",
	.help = "Have the daemon release every hardware counter, run COMMAND, and pass on its "
	        "exit\n"
	        "status. Counting resumes when counterctl ends, even if it is killed. Needs root\n"
	        "or the daemon's own user.\n",
	.shorts = "+",
	.min_arguments = 1,
	.max_arguments = -1,
};

static int begin_pause(struct stream *pause, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r;

	while ((r = stream_next(pause, &reply, error)) == STREAM_IDLE)
		stream_wait(pause);
	return r < 0 ? r : remote_check_reply(reply, pause->socket, error);
}

/* A restarted daemon knows nothing of the pause, so ask again. False if it refuses. */
static bool keep_paused(struct stream *pause)
{
	for (;;) {
		AUTO(counterd_reply) reply = NULL;
		struct error error;
		int r = stream_next(pause, &reply, &error);

		if (r == STREAM_IDLE)
			return true;
		if (r < 0 || (reply && remote_check_reply(reply, pause->socket, &error) < 0)) {
			complain(0, "the pause has ended: %s", error.message);
			return false;
		}
		if (r == STREAM_LOST)
			complain(0, "%s", error.message);
		else if (pause->back)
			complain(0, "the daemon is back and paused again; it may have counted "
			            "for a moment");
	}
}

static _Noreturn void become(char **argv, const sigset_t *mask)
{
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(argv[0], argv);
	_exit(complain(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s",
	               argv[0], strerror(errno)));
}

static int supervise(struct stream *pause, pid_t child, int signal_fd)
{
	bool paused = true;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		struct pollfd fds[] = { { .fd = signal_fd, .events = POLLIN }, { .fd = -1 } };
		struct signalfd_siginfo info;
		int timeout_msec = -1;

		paused = paused && keep_paused(pause);
		if (paused)
			fds[1] = stream_pollfd(pause, &timeout_msec);
		poll(fds, ARRAY_SIZE(fds), timeout_msec);
		/* What the terminal sends has reached the command by itself. */
		if (read(signal_fd, &info, sizeof(info)) > 0 && info.ssi_signo != SIGCHLD &&
		    info.ssi_code != SI_KERNEL)
			kill(child, (int)info.ssi_signo);
	}
	return WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

int verb_pause(struct options *options, int argc, char **argv)
{
	static const int signals[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	AUTO_CLEAR(stream) pause = { .method = "io.counterd.Pause" };
	AUTO_CLOSE int signal_fd = -1;
	sigset_t caught, before;
	struct error error;
	pid_t child;

	options_next(options, &syntax, argc, argv);
	pause.socket = options->socket;
	if (begin_pause(&pause, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);

	/* If it is ignored, the command's status is thrown away. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&caught, signals[i]);
	sigprocmask(SIG_BLOCK, &caught, &before);
	signal_fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	child = signal_fd < 0 ? -1 : fork();
	if (child < 0)
		return complain(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (child == 0)
		become(argv + optind, &before);
	return supervise(&pause, child, signal_fd);
}
