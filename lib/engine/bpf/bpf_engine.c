#include "engine/bpf/bpf_engine.h"

#include <sys/stat.h>

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

static enum ledger_mode mode_of(const struct set_config *config)
{
	switch (config->by) {
	case BY_CPU:
		return LEDGER_CGROUP_CPUS;
	case BY_PROCESS:
		return LEDGER_PROCESSES;
	case BY_THREAD:
		return LEDGER_THREADS;
	default:
		return LEDGER_CGROUPS;
	}
}

static bool bpf_suits(const struct engine *engine, struct error *why)
{
	const struct set_config *config = engine->config;
	bool tasks = config->by == BY_PROCESS || config->by == BY_THREAD;
	unsigned n_words = wiring_n_words(&engine->plan);
	struct stat status;

	if (tasks ? config->scope != SCOPE_MACHINE : !scope_is_cgroups(config->scope))
		error_format(why,
		             "BPF serves only cgroups, and the whole machine by process or thread");
	else if (n_words > LEDGER_WORDS)
		error_format(
		        why,
		        "the events take %u BPF sums, of at most %d (one each, or three if they "
		        "can be multiplexed); split the set",
		        n_words, LEDGER_WORDS);
	else if (tasks && stat("/proc/self/ns/pid", &status) == 0 &&
	         status.st_ino != INITIAL_PID_NAMESPACE)
		error_format(why, "BPF sees the host's process ids, and the daemon is in a PID "
		                  "namespace; run it in the host's, or name the processes");
	else
		return true;
	return false;
}

/* A ledger that is lost, or is of another version, is loaded anew. */
static int adopt_ledger(struct bpf_engine *bpf, struct restore *restore)
{
	uint64_t token = snapshot_get(&restore->in);
	AUTO(ledger) ledger = NULL;
	int r = token && restore->fds ? ledger_adopt(token, restore->fds, &ledger) : -ENOENT;

	if (r < 0)
		return r == -ENOENT || r == -ESTALE ? 0 : r;
	if (ledger->control->options.mode != bpf->mode)
		return -EBADMSG;
	ledger->poller = bpf->engine->host->poller;
	bpf->engine->n_other_fds = ledger_n_fds(ledger);
	bpf->accounts.ledger = TAKE_PTR(ledger);
	return 0;
}

static int add_source(struct bpf_engine *bpf, struct restore *restore)
{
	struct source_key machine = { .target.kind = TARGET_MACHINE, .role = SOURCE_ALL };
	int r = restore ? source_load(bpf->engine, restore, NULL, &bpf->source)
	                : source_new(bpf->engine, machine, &bpf->source);

	if (r < 0)
		return r;
	/* Nothing is opened before it is known that BPF works. */
	bpf->source->waiting = !bpf->accounts.ledger;
	return bpf->source->key.target.kind == TARGET_MACHINE ? 0 : -EBADMSG;
}

static int bpf_create(struct engine *engine, struct restore *restore, struct error *error)
{
	struct bpf_engine *bpf = calloc(1, sizeof(*bpf));
	int r;

	if (!bpf)
		return -ENOMEM;
	engine->data = bpf;
	bpf->engine = engine;
	bpf->mode = mode_of(engine->config);
	bpf->accounts = (struct accounts){ .engine = engine, .wiring = &bpf->wiring };
	bpf->must_plug = true;
	bpf->absence = REASON_PENDING;

	r = restore ? adopt_ledger(bpf, restore) : 0;
	r = r ?: wiring_init(&bpf->wiring, engine, bpf->accounts.ledger);
	r = r ?: add_source(bpf, restore);
	if (r == 0 && restore)
		r = accounts_load(&bpf->accounts, restore);
	if (r == 0 && bpf->accounts.ledger)
		r = accounts_recover(&bpf->accounts);
	if (r == 0 && !bpf_counts_tasks(bpf))
		r = cgroups_init(bpf, error);
	r = r ?: upkeep_init(bpf);
	if (r < 0)
		return r;
	bpf->holding = true;
	engine_hold(engine);
	return 0;
}

static void bpf_destroy(struct engine *engine)
{
	struct bpf_engine *bpf = engine->data;

	upkeep_clear(bpf);
	watch_free(bpf->cgroups.watch);
	accounts_clear(&bpf->accounts);
	wiring_clear(&bpf->wiring);
	free(bpf);
}

static HOT void bpf_collect(struct engine *engine, bool commit)
{
	struct bpf_engine *bpf = engine->data;

	if (!bpf->accounts.ledger)
		return;
	ledger_flush(bpf->accounts.ledger);
	wiring_check(&bpf->wiring, bpf->accounts.ledger, bpf->source, commit);
	if (bpf_counts_tasks(bpf))
		tasks_collect(bpf, commit);
	else
		cgroups_collect(bpf, commit);
}

static void bpf_start(struct engine *engine)
{
	struct bpf_engine *bpf = engine->data;
	struct ledger *ledger = bpf->accounts.ledger;

	if (ledger) {
		ledger_start(ledger);
		if (!bpf_counts_tasks(bpf))
			cgroups_start(bpf);
		/* Before a word is replaced by one of another kind. */
		bpf_collect(engine, true);
		wiring_prune(&bpf->wiring, ledger);
		if (bpf_counts_tasks(bpf))
			tasks_start(bpf);
	}
	upkeep_request(bpf);
}

static HOT void bpf_ticked(struct engine *engine)
{
	struct bpf_engine *bpf = engine->data;

	upkeep_ticked(bpf);
	/* A disabled set is not collected, but its tasks still come and go. */
	if (bpf_counts_tasks(bpf) && !engine->enabled)
		bpf_collect(engine, true);
}

/* The source forgets its error for the length of each new attempt, so the reason is kept here. */
static void note_unopened(struct bpf_engine *bpf, const struct source *source)
{
	struct plan *plan = &bpf->engine->plan;

	bpf->unopened.message[0] = '\0';
	if (source->error == -EMFILE)
		error_format(&bpf->unopened,
		             "too few fds: %zu more are needed; raise the limit of %zu "
		             "(LimitNOFILE=, ulimit -n)",
		             source->n_wanted, bpf->engine->host->fd_limit);
	else if (source->error < 0)
		error_format(&bpf->unopened, "cannot open the counters: %s",
		             strerror(-source->error));
	for (size_t i = 0; source->error < 0 && i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];

		if (column->event->n_parts > 0 && !column->opened && !column->refusal)
			column_set_note(column, REASON_FAILED, "%s", bpf->unopened.message);
	}
}

/* The ledger keeps a closed counter alive, and loses none of it, until it is unplugged. */
static void bpf_source_changed(struct source *source)
{
	struct bpf_engine *bpf = source->engine->data;

	if (!source->attach)
		note_unopened(bpf, source);
	bpf->must_plug = true;
	upkeep_request(bpf);
}

static HOT void bpf_save(const struct engine *engine, struct buffer *out)
{
	const struct bpf_engine *bpf = engine->data;

	snapshot_put(out, bpf->accounts.ledger ? bpf->accounts.ledger->token : 0);
	source_save(bpf->source, out);
	accounts_save(&bpf->accounts, out);
}

static void bpf_lend_fds(const struct engine *engine, struct fdbag *fds)
{
	const struct bpf_engine *bpf = engine->data;

	if (bpf->accounts.ledger)
		ledger_lend_fds(bpf->accounts.ledger, fds);
}

static const char *bpf_note(const struct engine *engine)
{
	struct bpf_engine *bpf = engine->data;

	if (bpf->trouble.message[0])
		return bpf->trouble.message;
	if (bpf->unopened.message[0])
		return bpf->unopened.message;
	if (engine->n_omitted > 0) {
		error_format(&bpf->shortage, "max-rows is %zu; raise it to count more targets",
		             engine->config->max_rows);
		return bpf->shortage.message;
	}
	if (bpf->accounts.ledger && wiring_lacks_times(&bpf->wiring, bpf->accounts.ledger))
		return "this kernel hides an event's running time from BPF, so estimates rest on "
		       "the whole machine's coverage";
	return bpf->cgroups.watch ? watch_note(bpf->cgroups.watch) : NULL;
}

const struct engine_ops bpf_engine_ops = {
	.name = "bpf",
	.suits = bpf_suits,
	.create = bpf_create,
	.destroy = bpf_destroy,
	.start = bpf_start,
	.collect = bpf_collect,
	.ticked = bpf_ticked,
	.source_changed = bpf_source_changed,
	.save = bpf_save,
	.lend_fds = bpf_lend_fds,
	.note = bpf_note,
};
