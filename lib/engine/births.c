#include "engine/births.h"

#include "counter/witness.h"
#include "target/proc.h"

/* A thread that has not been seen outside a fork or clone since the open. */
struct suspect {
	pid_t tid;
	struct witness *witness;
};

struct births {
	struct host *host;
	bool with_children;
	size_t n_suspects;
	struct suspect suspects[];
};

static bool may_be_forking(pid_t tid)
{
	struct proc_stat stat;
	int r = proc_stat_read(tid, tid, &stat);

	return r == 0 ? stat.busy : r != -ESRCH;
}

int births_new(struct host *host, const struct thread_map *threads, bool with_children,
               struct births **ret)
{
	struct births *births = malloc(sizeof(*births) + threads->count * sizeof(struct suspect));
	pid_t self = gettid();

	if (!births)
		return -ENOMEM;
	*births = (struct births){ .host = host, .with_children = with_children };
	for (size_t i = 0; i < threads->count && host->n_witnesses < host->witness_limit; i++) {
		struct suspect suspect = { .tid = threads->tids[i] };

		/* One that can have no witness gets the benefit of the doubt. */
		if (suspect.tid == self || !may_be_forking(suspect.tid) ||
		    witness_new(suspect.tid, &suspect.witness) < 0)
			continue;
		host->n_witnesses++;
		births->suspects[births->n_suspects++] = suspect;
	}
	*ret = births;
	return 0;
}

static void acquit(struct births *births, size_t index)
{
	witness_free(births->suspects[index].witness);
	births->host->n_witnesses--;
	births->suspects[index] = births->suspects[--births->n_suspects];
}

void births_free(struct births *births)
{
	while (births && births->n_suspects > 0)
		acquit(births, 0);
	free(births);
}

enum births_verdict births_look(struct births *births)
{
	for (size_t i = births->n_suspects; i-- > 0;) {
		/* In this order, so that what it made before it fell asleep is heard of. */
		bool busy = may_be_forking(births->suspects[i].tid);
		enum testimony testimony = witness_ask(births->suspects[i].witness);

		if (testimony == TESTIMONY_MADE_THREAD ||
		    (testimony == TESTIMONY_MADE_PROCESS && births->with_children))
			return BIRTHS_DOUBTFUL;
		if (!busy || testimony != TESTIMONY_NONE)
			acquit(births, i);
	}
	return births->n_suspects > 0 ? BIRTHS_UNDECIDED : BIRTHS_COVERED;
}
