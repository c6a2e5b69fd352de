/*
 * For uprobes. It talks as the workload does, and answers the line "N" with N calls of each of
 * strlen(), which is an IFUNC, and sched_getaffinity(), which has two versions on x86-64.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void chosen(void)
{
}

__attribute__((used)) static void (*choose(void))(void)
{
	return chosen;
}

/* An IFUNC that no other process can resolve. */
void own_ifunc(void) __attribute__((ifunc("choose")));

int main(void)
{
	size_t (*volatile length)(const char *) = strlen;
	char line[32] = "";
	cpu_set_t cpus;

	own_ifunc();
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	while (read(STDIN_FILENO, line, sizeof(line) - 1) > 0) {
		for (long n = strtol(line, NULL, 10); n > 0; n--) {
			length(line);
			sched_getaffinity(0, sizeof(cpus), &cpus);
		}
		if (write(STDOUT_FILENO, "0\n", 2) < 0)
			return 1;
	}
	return 0;
}
