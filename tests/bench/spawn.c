/*
 * spawn ROUNDS PROGRAM
 *
 * On one CPU, forks a child that execs PROGRAM, and waits for it. Prints the nanoseconds that a
 * round takes.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void spawn(char **argv, long rounds)
{
	for (long i = 0; i < rounds; i++) {
		pid_t pid = fork();
		int status;

		if (pid == 0) {
			execv(argv[0], argv);
			_exit(1);
		}
		if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
			errx(1, "cannot run %s", argv[0]);
	}
}

int main(int argc, char **argv)
{
	struct timespec start, end;
	cpu_set_t cpus;
	long rounds;

	if (argc != 3 || (rounds = strtol(argv[1], NULL, 10)) < 1)
		errx(2, "usage: spawn ROUNDS PROGRAM");
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "cannot start");
	spawn(argv + 2, rounds / 10);
	clock_gettime(CLOCK_MONOTONIC, &start);
	spawn(argv + 2, rounds);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n",
	       ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / rounds);
	return 0;
}
