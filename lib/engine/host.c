#include "engine/host.h"

#include "base/boot.h"
#include "build-config.h"
#include "engine/bpf/core.h"
#include "engine/bpf/foreign_program.h"
#include "state/decode.h"

struct preload {
	struct job job;
	struct host *host;
	struct bpf_table *table;
	struct error error;
	int result;
};

static void on_cpu(struct cpu_listener *listener, UNUSED int cpu, bool online)
{
	if (online)
		task_monitor_add_cpu(CONTAINER_OF(listener, struct host, cpu_listener)->monitor);
}

int host_new(struct poller *poller, struct host **ret)
{
	AUTO(host) host = calloc(1, sizeof(*host));
	int r;

	if (!host)
		return -ENOMEM;
	r = counter_env_init(&host->env, poller) ?: task_monitor_new(poller, &host->monitor);
	r = r ?: container_names_new(poller, &host->containers) ?: boot_read(&host->boot);
	if (r < 0)
		return r;
	if (HAVE_BPF)
		host->env.attach_foreign = foreign_program_attach;
	host->cpu_listener.changed = on_cpu;
	counter_env_listen(&host->env, &host->cpu_listener);
	*ret = TAKE_PTR(host);
	return 0;
}

void host_free(struct host *host)
{
	if (!host)
		return;
	if (HAVE_BPF)
		core_free(host->core);
	counter_env_clear(&host->env);
	host_forget_preload(host);
	task_monitor_free(host->monitor);
	container_names_free(host->containers);
	free(host);
}

static void on_fds_changed(void *userdata, bool now)
{
	const struct host *host = userdata;

	if (host->fds_changed)
		host->fds_changed(host->userdata, now);
}

static void on_idle(void *userdata)
{
	struct host *host = userdata;

	if (HAVE_BPF)
		core_free(TAKE_PTR(host->core));
	on_fds_changed(host, false);
}

/* Tasks get their rows at the next tick, when a brief container's files have gone. */
static void on_cgroup_seen(void *userdata, const char *path)
{
	const struct host *host = userdata;
	struct container *container = NULL;

	container_names_hold(host->containers, path, &container);
	container_release(container);
}

static struct core_listener core_listener(struct host *host)
{
	return (struct core_listener){ on_fds_changed, on_idle, on_cgroup_seen, host };
}

int host_get_core(struct host *host, struct core **ret, struct error *why)
{
	int r = 0;

	if (!HAVE_BPF)
		return -EOPNOTSUPP;
	if (!host->core && !host->loaded && !host->load_error.message[0]) {
		r = bpf_table_new(&host->loaded, &host->load_error);
		host->load_denied = r == -EPERM;
	}
	if (r == -ENOMEM)
		return r;
	if (!host->core && !host->loaded)
		return error_set(why, -EOPNOTSUPP, "%s", host->load_error.message);
	if (!host->core)
		r = core_new(&host->env, TAKE_PTR(host->loaded), core_listener(host), &host->core);
	if (r < 0)
		return error_set(why, r, "cannot set up the BPF maps: %s", strerror(-r));
	*ret = host->core;
	return 0;
}

static void preload_run(struct job *job)
{
	struct preload *preload = (struct preload *)job;

	if (HAVE_BPF)
		preload->result = bpf_table_new(&preload->table, &preload->error);
}

static void preload_finish(struct job *job)
{
	struct preload *preload = (struct preload *)job;

	host_forget_preload(preload->host);
	preload->host->loaded = preload->table;
	preload->host->load_error = preload->error;
	preload->host->load_denied = preload->result == -EPERM;
	free(preload);
}

void host_preload(struct host *host)
{
	struct preload *preload = host->core ? NULL : calloc(1, sizeof(*preload));

	host_forget_preload(host);
	if (!preload)
		return;
	preload->job = (struct job){ .run = preload_run, .finish = preload_finish };
	preload->host = host;
	worker_submit(host->env.poller->opener, &preload->job);
}

void host_forget_preload(struct host *host)
{
	if (HAVE_BPF && host->loaded) {
		host->loaded->poller = host->env.poller;
		bpf_table_free(TAKE_PTR(host->loaded));
	}
	host->load_error.message[0] = '\0';
	host->load_denied = false;
}

struct core_usage host_transient_usage(const struct host *host)
{
	return HAVE_BPF && host->core ? core_transient_usage(host->core) : (struct core_usage){ 0 };
}

void host_for_each_shared_event(const struct host *host, shared_event_fn visit, void *userdata)
{
	if (HAVE_BPF && host->core)
		counter_pool_for_each_event(core_counters(host->core), visit, userdata);
}

bool host_has_state(const struct host *host)
{
	return HAVE_BPF && host->core && core_is_lasting(host->core);
}

void host_save(const struct host *host, struct buffer *out)
{
	if (HAVE_BPF && host_has_state(host))
		core_save(host->core, out);
}

void host_lend_fds(const struct host *host, struct fdbag *fds)
{
	if (HAVE_BPF && host_has_state(host))
		core_lend_fds(host->core, fds);
}

void host_disown_fds(struct host *host)
{
	if (HAVE_BPF && host->core)
		core_disown_fds(host->core);
}

int host_restore(struct host *host, struct snapshot saved, unsigned version, struct fdbag *fds)
{
	AUTO_CLEAR(core_state) state = { 0 };
	int r = core_state_decode(saved, version, &state);

	if (r < 0 || state.token == 0)
		return r;
	return HAVE_BPF ? core_restore(&host->env, &state, fds, core_listener(host), &host->core)
	                : -ENOENT;
}

size_t host_n_shared_fds(const struct host *host)
{
	return HAVE_BPF && host->core ? core_n_fds(host->core, true) : 0;
}
