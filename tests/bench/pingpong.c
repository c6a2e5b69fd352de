/*
 * pingpong ROUNDS PROCS_FILE PROCS_FILE
 *
 * Two processes on one CPU, each in its own cgroup, pass a byte back and forth. Prints the
 * nanoseconds that a switch takes.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void join(const char *procs)
{
	int fd = open(procs, O_WRONLY);

	if (fd < 0 || write(fd, "0", 1) != 1)
		err(1, "%s", procs);
	close(fd);
}

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void play(int out, int in, long rounds)
{
	char ball = 0;

	for (long i = 0; i < rounds; i++)
		if (write(out, &ball, 1) != 1 || read(in, &ball, 1) != 1)
			err(1, "pipe");
}

int main(int argc, char **argv)
{
	int there[2], back[2];
	cpu_set_t cpus;
	double start;
	long rounds;
	char ball;

	if (argc != 4)
		errx(2, "usage: pingpong ROUNDS PROCS_FILE PROCS_FILE");
	rounds = strtol(argv[1], NULL, 10);
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(there) < 0 || pipe(back) < 0)
		err(1, "cannot start");
	if (fork() == 0) {
		close(there[1]);
		join(argv[3]);
		while (read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1)
			continue;
		return 0;
	}
	join(argv[2]);
	play(there[1], back[0], rounds / 10);
	start = nanoseconds();
	play(there[1], back[0], rounds);
	printf("%.0f\n", (nanoseconds() - start) / (2.0 * (double)rounds));
	close(there[1]);
	wait(NULL);
	return 0;
}
