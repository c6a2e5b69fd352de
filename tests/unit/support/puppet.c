#include "support/puppet.h"

#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "support/test.h"
#include "target/task/proc.h"

#define MAX_PUPPETS 256
/* Should the test crash, they end by themselves. */
#define LIFETIME_SECONDS 120

enum {
	FORK,
	THREAD,
	RENAME,
	SETSID,
	EXEC,
	EXIT
};

/* Shared between all of them. */
static struct puppet *puppets;
static size_t n_puppets;

static void *obey(void *argument)
{
	struct puppet *self = argument;
	pthread_t thread;

	do {
		self->tid = gettid();
		alarm(LIFETIME_SECONDS);
		sem_post(&self->done);
		sem_wait(&self->asked);
		if (self->command == FORK) {
			struct puppet *child = self->other;

			if (fork() == 0)
				self = child;
		} else if (self->command == THREAD) {
			pthread_create(&thread, NULL, obey, self->other);
		} else if (self->command == RENAME) {
			prctl(PR_SET_NAME, self->name);
		} else if (self->command == SETSID) {
			setsid();
		} else if (self->command == EXEC) {
			execlp("sleep", "sleep", "infinity", NULL);
		}
	} while (self->command != EXIT);
	syscall(SYS_exit, 0);
	return NULL;
}

static struct puppet *allocate(void)
{
	struct puppet *puppet;

	if (!puppets)
		puppets = mmap(NULL, MAX_PUPPETS * sizeof(*puppets), PROT_READ | PROT_WRITE,
		               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_true(puppets != MAP_FAILED && n_puppets < MAX_PUPPETS);
	puppet = &puppets[n_puppets++];
	*puppet = (struct puppet){ 0 };
	sem_init(&puppet->asked, true, 0);
	sem_init(&puppet->done, true, 0);
	return puppet;
}

static void ask(struct puppet *puppet, int command)
{
	puppet->command = command;
	sem_post(&puppet->asked);
	if (command != EXIT && command != EXEC)
		sem_wait(&puppet->done);
}

struct puppet *puppet_new(const char *name, pid_t pid)
{
	struct clone_args arguments = { .exit_signal = SIGCHLD,
		                        .set_tid = (uintptr_t)&pid,
		                        .set_tid_size = 1 };
	struct puppet *puppet = allocate();
	long child = pid > 0 ? syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();

	assert_true(child >= 0);
	if (child == 0) {
		syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0);
		prctl(PR_SET_NAME, name);
		obey(puppet);
	}
	sem_wait(&puppet->done);
	return puppet;
}

static struct puppet *start(struct puppet *parent, int command)
{
	parent->other = allocate();
	ask(parent, command);
	sem_wait(&parent->other->done);
	return parent->other;
}

struct puppet *puppet_fork(struct puppet *parent)
{
	return start(parent, FORK);
}

struct puppet *puppet_thread(struct puppet *parent)
{
	return start(parent, THREAD);
}

void puppet_rename(struct puppet *puppet, const char *name)
{
	snprintf(puppet->name, sizeof(puppet->name), "%s", name);
	ask(puppet, RENAME);
}

void puppet_setsid(struct puppet *puppet)
{
	ask(puppet, SETSID);
}

void puppet_exec(struct puppet *thread, struct puppet *leader)
{
	struct proc_stat stat;

	thread->ended = leader->ended = true;
	ask(thread, EXEC);
	while (proc_stat_read(leader->tid, leader->tid, &stat) < 0 || stat.forked)
		usleep(500);
}

void puppet_exit(struct puppet *puppet)
{
	struct proc_stat stat;

	if (TAKE(puppet->ended, true))
		return;
	ask(puppet, EXIT);
	while (proc_stat_read(puppet->tid, puppet->tid, &stat) == 0 && !stat.zombie)
		usleep(500);
	waitpid(puppet->tid, NULL, WNOHANG);
}

void puppets_end_all(void)
{
	while (n_puppets > 0)
		puppet_exit(&puppets[--n_puppets]);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}
