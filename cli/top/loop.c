#include "top/terminal.h"
#include "top/top.h"

/* A resize interrupts poll(), unless it comes just before. */
#define POLL_MSEC 500

/* False once the terminal has gone. */
static bool wait_for_input(const struct top *top, int timeout_msec)
{
	struct pollfd fds[] = {
		{ .fd = STDIN_FILENO, .events = POLLIN },
		stream_pollfd(&top->firing.stream, &timeout_msec),
		{ .fd = -1 },
	};

	if (!top->frozen && top->retry_at == 0)
		fds[2] = stream_pollfd(&top->follow.stream, &timeout_msec);
	poll(fds, ARRAY_SIZE(fds), timeout_msec);
	return !(fds[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

static int loop(struct top *top, struct error *error)
{
	int state = TOP_CHANGED;

	do {
		int key;

		if ((state & TOP_CHANGED) && top_draw(top) < 0)
			return error_no_memory(error);
		if (!wait_for_input(top, state ? 0 : POLL_MSEC))
			return 0;
		while (!top->quit && (key = terminal_key()) >= 0)
			if (top_press(top, key) < 0 || top_draw(top) < 0)
				return error_no_memory(error);
		state = top_update(top, error);
	} while (state >= 0 && !top->quit);
	return state < 0 ? state : 0;
}

int top_run(struct top *top, struct error *error)
{
	int r = terminal_open(error) ?: loop(top, error);

	terminal_close();
	return r;
}
