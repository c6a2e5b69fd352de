/*
 * `workload` takes one command a line on standard input, and answers each with a number when it is
 * done. `workload getppid 5 , faults 7` runs its arguments instead, silently and with no warm-up.
 *
 * It talks with readv() and writev(), so that a count of read() or write() holds no handshakes.
 */
#include "workload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_LINE 1024
#define MAX_WORDS 32

/* The arguments are given as in a manual page. COMMAND is any line of this table. */
static const struct {
	const char *name;
	command_fn *run;
	int min_words;
} commands[] = {
	{ "getppid", do_getppid, 1 },               /* N */
	{ "faults", do_faults, 1 },                 /* N */
	{ "writes", do_writes, 2 },                 /* N SIZE */
	{ "occur", do_occur, 3 },                   /* N FD CODE, for tests/double to count */
	{ "rr-intervals", do_rr_intervals, 2 },     /* N PID, of sched_rr_get_interval() */
	{ "address", do_address, 0 },               /* answers with what `stores` writes to */
	{ "stores", do_stores, 1 },                 /* N */
	{ "calls", do_calls, 1 },                   /* N, of workload_function() */
	{ "loop", do_loop, 1 },                     /* N, of two instructions each */
	{ "pin", do_pin, 1 },                       /* CPU */
	{ "name", do_name, 1 },                     /* HEX */
	{ "renames", do_renames, 3 },               /* N NAME NAME, in turn */
	{ "join", do_join, 1 },                     /* PROCS_FILE, of a cgroup */
	{ "sleep", do_sleep, 1 },                   /* USEC; answers in nanoseconds */
	{ "bursts", do_bursts, 3 },                 /* N PERIOD_USEC COMMAND */
	{ "exec", do_exec, 1 },                     /* PATH [ARGUMENT...] */
	{ "exit", do_exit, 1 },                     /* STATUS */
	{ "threads", do_threads, 1 },               /* N more that last */
	{ "each", do_each, 1 },                     /* COMMAND, in each of those */
	{ "brief-threads", do_brief_threads, 2 },   /* N COMMAND, one after another */
	{ "brief-children", do_brief_children, 2 }, /* N COMMAND, one after another */
	{ "in-cgroup", do_in_cgroup, 2 },           /* DIRECTORY COMMAND, in a child born there */
	{ "thread", do_thread, 1 },                 /* SOCKET, from which it takes commands */
	{ "child", do_child, 1 },                   /* SOCKET */
	{ "sibling", do_sibling, 1 },               /* SOCKET, made with CLONE_PARENT */
	{ "orphan", do_orphan, 1 },                 /* SOCKET */
	{ "leader-exit", do_leader_exit, 0 },       /* a new thread takes over the channel */
	{ "churn", do_churn, 2 },                   /* LANES LIFETIME_USEC */
	{ "churn-getppid", do_churn_getppid, 1 },   /* N, in each lane */
	{ "churn-stop", do_churn_stop, 0 },         /* answers with the threads made */
	{ "hold-fork", do_hold_fork, 1 },       /* SECONDS at most; the next one, in any thread */
	{ "release-fork", do_release_fork, 0 }, /* from another thread */
	{ "stick", do_stick, 0 },               /* until its child is killed */

	{ "seeks", do_seeks, 5 },                 /* N FD OFFSET STEP WHENCE, of lseek() */
	{ "allocates", do_allocates, 4 },         /* N FD OFFSET STEP, of fallocate() */
	{ "accesses", do_accesses, 2 },           /* N PATH, of faccessat() */
	{ "cold-accesses", do_cold_accesses, 2 }, /* N FILE, which holds the path */
	{ "signals", do_signals, 3 },             /* N PID SIGNAL */
	{ "getppid32", do_getppid32, 1 },         /* N, by x86's 32-bit entry */

	{ "burn", do_burn, 1 },               /* USEC of CPU time */
	{ "spin", do_spin, 0 },               /* answers at once, and again after one more byte */
	{ "map-lookups", do_map_lookups, 1 }, /* USEC of CPU time, in bpf() */

	{ "disk-reads", do_disk_reads, 5 },   /* N SIZE DEPTH PATH OFFSET; answers in nanoseconds */
	{ "disk-writes", do_disk_writes, 5 }, /* the same */
	{ "dirty", do_dirty, 2 },             /* N PATH, of 4 KiB each, left in the page cache */

	{ "netns", do_netns, 0 },             /* which the commands below need */
	{ "udp-socket", do_udp_socket, 1 },   /* PORT; answers with the fd */
	{ "drop-all", do_drop_all, 1 },       /* FD, by a socket filter */
	{ "datagrams", do_datagrams, 4 },     /* N SIZE FD PORT */
	{ "retransmits", do_retransmits, 2 }, /* N PORT; answers with how many: N or more */
};

static __thread struct channel current;

void die(const char *what)
{
	fprintf(stderr, "workload: %s: %s\n", what, strerror(errno));
	_exit(99);
}

uint64_t number(const char *word)
{
	char *end;
	uint64_t value = strtoull(word, &end, 0);

	if (end == word || *end) {
		errno = EINVAL;
		die(word);
	}
	return value;
}

uint64_t command_run(char **words)
{
	int n_words = 0;

	while (words[n_words])
		n_words++;
	for (size_t i = 0; n_words > 0 && i < sizeof(commands) / sizeof(*commands); i++)
		if (strcmp(words[0], commands[i].name) == 0 && n_words > commands[i].min_words)
			return commands[i].run(words + 1);
	errno = EINVAL;
	die(words[0] ?: "empty command");
}

void channel_reply(uint64_t value)
{
	char line[32];
	struct iovec part = { line, (size_t)snprintf(line, sizeof(line), "%" PRIu64 "\n", value) };

	if (writev(current.out, &part, 1) < 0)
		die("reply");
}

/* The driver waits for each answer, so a read never holds more than one line. */
static int read_words(char *line, char **words)
{
	size_t size = 0, n_words = 0;
	char *rest;

	while (size == 0 || line[size - 1] != '\n') {
		struct iovec part = { line + size, MAX_LINE - size };
		ssize_t n = readv(current.in, &part, 1);

		if (n <= 0)
			return -1;
		size += (size_t)n;
	}
	line[size - 1] = '\0';
	for (char *word = strtok_r(line, " ", &rest); word && n_words < MAX_WORDS;
	     word = strtok_r(NULL, " ", &rest))
		words[n_words++] = word;
	words[n_words] = NULL;
	return 0;
}

struct channel channel_current(void)
{
	return current;
}

void channel_serve(struct channel channel)
{
	char line[MAX_LINE] = "", *words[MAX_WORDS + 1];

	current = channel;
	channel_reply((uint64_t)gettid());
	while (read_words(line, words) == 0)
		channel_reply(command_run(words));
}

static void run_arguments(char **words)
{
	for (char **word = words; *word; word++)
		if (strcmp(*word, ",") == 0) {
			*word = NULL;
			command_run(words);
			words = word + 1;
		}
	command_run(words);
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		run_arguments(argv + 1);
		return 0;
	}
	actions_warm_up();
	channel_serve((struct channel){ STDIN_FILENO, STDOUT_FILENO });
	return 0;
}
