/*
 * Thread churn, as a relay: in each lane a thread lives briefly, starts its successor and exits.
 * A counter that missed one runner, or was opened on one that had inherited it, is then wrong for
 * the whole lane, however long after the attach the work is done.
 */
#include "workload.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_LANES 64

static atomic_uint_fast64_t calls_wanted[MAX_LANES], threads_made;
static atomic_bool stopping;
static uint64_t n_lanes, lifetime_usec;
static sem_t done;

static void *runner_main(void *lane)
{
	uint64_t calls = atomic_exchange((atomic_uint_fast64_t *)lane, 0);

	threads_made++;
	for (uint64_t i = 0; i < calls; i++)
		syscall(SYS_getppid);
	if (calls > 0)
		sem_post(&done);
	usleep((useconds_t)lifetime_usec);
	if (stopping)
		sem_post(&done);
	else
		thread_start(runner_main, lane);
	return NULL;
}

static void lanes_wait(void)
{
	for (uint64_t i = 0; i < n_lanes; i++)
		sem_wait(&done);
}

uint64_t do_churn(char **words)
{
	errno = EINVAL;
	if (n_lanes > 0 || number(words[0]) > MAX_LANES)
		die("churn");
	n_lanes = number(words[0]);
	lifetime_usec = number(words[1]);
	stopping = false;
	sem_init(&done, 0, 0);
	for (uint64_t i = 0; i < n_lanes; i++)
		thread_start(runner_main, &calls_wanted[i]);
	return 0;
}

uint64_t do_churn_getppid(char **words)
{
	uint64_t calls = number(words[0]);

	for (uint64_t i = 0; i < n_lanes; i++)
		calls_wanted[i] = calls;
	if (calls > 0)
		lanes_wait();
	return calls * n_lanes;
}

uint64_t do_churn_stop(char **words)
{
	(void)words;
	stopping = true;
	lanes_wait();
	n_lanes = 0;
	return atomic_exchange(&threads_made, 0);
}
