#include "engine/counters/env.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "base/hash.h"
#include "target/task/fd_share.h"

/* Kept back from counters, for clients and our own files: a quarter, within these bounds. */
#define RESERVE_MIN 80
#define RESERVE_MAX 4096

/* Some container runtimes set a hard limit of a billion, which no table of ours should believe. */
#define FD_LIMIT_MAX (1 << 20)

static void on_cpu(void *userdata, int cpu, bool online)
{
	const struct counter_env *env = userdata;
	struct cpu_listener *listener;

	DL_FOREACH (env->cpu_listeners, listener)
		listener->changed(listener, cpu, online);
}

static int raise_fd_limit(struct counter_env *env)
{
	struct rlimit limit;
	size_t reserve;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	limit.rlim_cur = MIN(limit.rlim_max, FD_LIMIT_MAX);
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	env->fd_limit = limit.rlim_cur;
	reserve = MIN(MAX(env->fd_limit / 4, RESERVE_MIN), RESERVE_MAX);
	env->fd_budget = env->fd_limit - MIN(reserve, env->fd_limit);
	return 0;
}

int counter_env_init(struct counter_env *env, struct poller *poller)
{
	env->poller = poller;
	env->sysfs = "/sys";
	return raise_fd_limit(env) ?: cpu_watch_new(poller, env->sysfs, on_cpu, env, &env->cpus);
}

void counter_env_clear(struct counter_env *env)
{
	/* Abandoned opens still hold a share of the budget. */
	if (env->poller)
		worker_drain(env->poller->opener);
	cpu_watch_free(TAKE_PTR(env->cpus));
}

void counter_env_listen(struct counter_env *env, struct cpu_listener *listener)
{
	DL_APPEND(env->cpu_listeners, listener);
}

void counter_env_unlisten(struct counter_env *env, struct cpu_listener *listener)
{
	if (listener->prev)
		DL_DELETE(env->cpu_listeners, listener);
	listener->prev = NULL;
}

bool counter_env_has_room(const struct counter_env *env, size_t count, bool for_glob)
{
	size_t kept = env->fd_limit / FD_SHARE_DIVISOR + (for_glob ? env->fd_budget / 10 : 0);

	return env->fds_used + env->poller->n_closing + count + kept <= env->fd_budget;
}
