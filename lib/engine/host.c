#include "engine/host.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "engine/engine.h"

/* Kept back from counters, for clients and our own files: a quarter, within these bounds. */
#define RESERVE_MIN 64
#define RESERVE_MAX 4096

/* Some container runtimes set a hard limit of a billion, which no table of ours should believe. */
#define FD_LIMIT_MAX (1 << 20)

static void on_cpu(void *userdata, int cpu, bool online)
{
	const struct host *host = userdata;
	struct engine *engine;

	DL_FOREACH (host->engines, engine)
		engine_cpu_changed(engine, cpu, online);
}

static int raise_fd_limit(struct host *host)
{
	struct rlimit limit;
	size_t reserve;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	limit.rlim_cur = MIN(limit.rlim_max, FD_LIMIT_MAX);
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		return -errno;
	host->fd_limit = limit.rlim_cur;
	reserve = MIN(MAX(host->fd_limit / 4, RESERVE_MIN), RESERVE_MAX);
	host->fd_budget = host->fd_limit - MIN(reserve, host->fd_limit);
	return 0;
}

int host_new(struct poller *poller, struct host **ret)
{
	AUTO(host) host = calloc(1, sizeof(*host));
	int r;

	if (!host)
		return -ENOMEM;
	host->poller = poller;
	host->sysfs = "/sys";
	r = raise_fd_limit(host);
	if (r < 0)
		return r;
	r = task_monitor_new(poller, &host->hub);
	if (r < 0)
		return r;
	r = cpu_watch_new(poller, host->sysfs, on_cpu, host, &host->cpus);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(host);
	return 0;
}

void host_free(struct host *host)
{
	if (!host)
		return;
	/* Abandoned opens still hold a share of the budget. */
	worker_drain(host->poller->opener);
	cpu_watch_free(host->cpus);
	task_monitor_free(host->hub);
	free(host);
}

bool host_has_room(const struct host *host, size_t count, bool for_glob)
{
	/* Watches may hold a thirty-second of the limit in pidfds. */
	size_t kept = host->fd_limit / 32 + (for_glob ? host->fd_budget / 10 : 0);

	return host->fds_used + host->poller->n_closing + count + kept <= host->fd_budget;
}
