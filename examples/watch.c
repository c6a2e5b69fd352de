/*
 * Prints a set's samples from a poll() loop.
 *
 *     cc watch.c $(pkg-config --cflags --libs libcounterd) -o watch
 *     ./watch system
 */
#include <counterd.h>

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* Whoever makes a cgroup chooses its name, which may hold a terminal's control characters. */
static void print_escaped(const char *name)
{
	for (const unsigned char *p = (const unsigned char *)name; *p; p++)
		printf(*p >= ' ' && *p <= '~' ? "%c" : "\\x%02x", *p);
}

static void print_sample(const struct counterd_sample *sample)
{
	const struct counterd_row *row;
	const char *event;

	for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++) {
		for (size_t j = 0; (event = counterd_sample_event(sample, j)); j++) {
			bool exact = counterd_row_coverage(row, event) == 1 &&
			             !counterd_row_incomplete(row, event);
			uint64_t delta;

			printf("%" PRIu64 " ", counterd_sample_seq(sample));
			print_escaped(counterd_row_key(row));
			printf(" %s ", event);
			if (counterd_row_delta(row, event, &delta) < 0)
				printf("(%s)\n", counterd_row_reason(row, event));
			else
				printf("%s%" PRIu64 "\n", exact ? "" : "~", delta);
		}
	}
	fflush(stdout);
}

/* Returns what ended the stream. */
static int run(struct counterd *connection)
{
	/* Your own fds would go beside this one. */
	struct pollfd fds[] = { { .fd = counterd_fd(connection), .events = POLLIN } };

	while (poll(fds, 1, -1) >= 0 || errno == EINTR) {
		struct counterd_reply *reply;
		int r;

		while ((r = counterd_receive(connection, &reply)) > 0) {
			const struct counterd_sample *sample = counterd_reply_sample(reply);

			if (!sample) {
				fprintf(stderr, "%s\n", counterd_reply_json(reply));
				counterd_reply_free(reply);
				return -ENOMSG;
			}
			print_sample(sample);
			counterd_reply_free(reply);
		}
		if (r < 0)
			return r;
	}
	return -errno;
}

int main(int argc, char **argv)
{
	struct counterd *connection = NULL;
	int r;

	if (argc != 2) {
		fprintf(stderr, "usage: %s SET\n", argv[0]);
		return 2;
	}
	r = counterd_connect(NULL, &connection);
	if (r == 0)
		r = counterd_subscribe(connection, argv[1], 0, NULL, 0);
	if (r == 0)
		r = run(connection);
	fprintf(stderr, "%s: %s\n", counterd_default_socket(), strerror(-r));
	counterd_close(connection);
	return 1;
}
