#include "engine/births.h"

#include "counter/witness.h"
#include "target/proc.h"

#define RUN_TIME_UNKNOWN UINT64_MAX

/* A thread that has not been seen outside a fork or clone since the open. */
struct suspect {
	pid_t tid;
	struct witness *witness;
	bool cleared;
	/* Its run time just before the last listing, and just before this one. */
	uint64_t ran_before_last, ran_before_this;
};

struct births {
	struct host *host;
	const struct roster *roster;
	bool with_children;
	bool has_looked;
	/* The tasks that are accounted for. */
	struct thread_map threads, children;
	size_t n_suspects;
	struct suspect suspects[];
};

int births_new(struct host *host, const struct roster *roster, const struct thread_map *threads,
               const struct thread_map *children, struct births **ret)
{
	AUTO(births) births = calloc(1, sizeof(*births) + threads->count * sizeof(struct suspect));

	if (!births || thread_map_add_all(&births->threads, threads) < 0 ||
	    (children && thread_map_add_all(&births->children, children) < 0))
		return -ENOMEM;
	births->host = host;
	births->roster = roster;
	births->with_children = children;
	for (size_t i = 0; i < threads->count; i++)
		births->suspects[births->n_suspects++] =
		        (struct suspect){ .tid = threads->tids[i],
			                  .ran_before_last = RUN_TIME_UNKNOWN };
	*ret = TAKE_PTR(births);
	return 0;
}

static void dismiss_witness(struct births *births, struct suspect *suspect)
{
	births->host->n_witnesses -= suspect->witness != NULL;
	witness_free(TAKE_PTR(suspect->witness));
}

void births_free(struct births *births)
{
	if (!births)
		return;
	for (size_t i = 0; i < births->n_suspects; i++)
		dismiss_witness(births, &births->suspects[i]);
	thread_map_clear(&births->threads);
	thread_map_clear(&births->children);
	free(births);
}

static uint64_t run_time(const struct suspect *suspect)
{
	uint64_t nsec;

	return suspect->witness && witness_run_time(suspect->witness, &nsec) == 0
	               ? nsec
	               : RUN_TIME_UNKNOWN;
}

/* Without a witness, a thread is cleared only once it sleeps. */
static void examine(struct births *births, struct suspect *suspect)
{
	struct host *host = births->host;
	struct proc_stat stat;
	int r = proc_stat_read(suspect->tid, suspect->tid, &stat);

	suspect->cleared = r == -ESRCH || (r == 0 && !stat.busy) || suspect->tid == gettid() ||
	                   (suspect->witness && witness_saw_user_mode(suspect->witness));
	if (!suspect->cleared && !suspect->witness && host->n_witnesses < host->witness_limit)
		host->n_witnesses += witness_new(suspect->tid, &suspect->witness) == 0;
	suspect->ran_before_this = run_time(suspect);
}

/* One that is stuck, or waits for a CPU, is not to be blamed for what other threads make. */
static bool a_suspect_has_run(const struct births *births)
{
	for (size_t i = 0; i < births->n_suspects; i++) {
		const struct suspect *suspect = &births->suspects[i];

		if (suspect->ran_before_last == RUN_TIME_UNKNOWN ||
		    suspect->ran_before_last != run_time(suspect))
			return true;
	}
	return false;
}

static void drop_cleared(struct births *births)
{
	size_t n_left = 0;

	for (size_t i = 0; i < births->n_suspects; i++) {
		struct suspect *suspect = &births->suspects[i];

		suspect->ran_before_last = suspect->ran_before_this;
		if (suspect->cleared)
			dismiss_witness(births, suspect);
		else
			births->suspects[n_left++] = *suspect;
	}
	births->n_suspects = n_left;
}

int births_look(struct births *births)
{
	AUTO_CLEAR(thread_map) threads = { 0 }, children = { 0 };
	int r;

	/* In this order: what a thread made before it was cleared is then in the listing. */
	for (size_t i = 0; i < births->n_suspects; i++)
		examine(births, &births->suspects[i]);
	r = TAKE(births->has_looked, true) ? roster_peek(births->roster, &threads, &children)
	                                   : roster_list(births->roster, &threads, &children);
	if (r < 0)
		return r == -ESRCH ? BIRTHS_COVERED : r;
	if (!thread_map_covers(&births->threads, &threads) ||
	    (births->with_children && !thread_map_covers(&births->children, &children))) {
		if (a_suspect_has_run(births))
			return BIRTHS_DOUBTFUL;
		threads = TAKE(births->threads, threads);
		children = TAKE(births->children, children);
	}
	drop_cleared(births);
	return births->n_suspects > 0 ? BIRTHS_UNDECIDED : BIRTHS_COVERED;
}
