#include <string.h>

#include "command.h"
#include "remote/stream.h"
#include "verbs.h"

static const struct syntax syntax = {
	.usage = "-- COMMAND [ARGUMENT...]",
	.help = "Have the daemon release every hardware counter, run COMMAND, and pass on its\n"
	        "exit status. Counting resumes when counterctl ends, even if it is killed.\n"
	        "Needs root or the daemon's own user.\n",
	.shorts = "+",
	.min_arguments = 1,
	.max_arguments = -1,
};

static int begin_pause(struct stream *pause, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r = stream_next(pause, &reply, error);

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

static int supervise(struct stream *pause, struct command *command, int signal_fd)
{
	bool paused = true;

	while (command->pid > 0) {
		struct pollfd fds[] = { { .fd = signal_fd, .events = POLLIN }, { .fd = -1 } };
		struct signalfd_siginfo info;
		int timeout_msec = -1;

		paused = paused && keep_paused(pause);
		if (paused)
			fds[1] = stream_pollfd(pause, &timeout_msec);
		poll(fds, ARRAY_SIZE(fds), timeout_msec);
		if (read(signal_fd, &info, sizeof(info)) > 0)
			command_take_signal(command, &info);
	}
	return command->status;
}

int verb_pause(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(stream) pause = { .method = "io.counterd.Pause" };
	AUTO_CLEAR(command) command = { .fd = -1 };
	AUTO_CLOSE int signal_fd = -1;
	struct error error;
	int r;

	options_next(options, &syntax, argc, argv);
	pause.socket = options->socket;
	if (begin_pause(&pause, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	signal_fd = command_catch_signals(&command);
	r = signal_fd < 0 ? signal_fd : command_start(&command, argv + optind, false);
	if (r < 0)
		return complain(EXIT_FAILURE, "cannot start: %s", strerror(-r));
	return command_release(&command) ?: supervise(&pause, &command, signal_fd);
}
