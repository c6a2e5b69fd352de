/* Feeds one word from a tracepoint's or uprobe's program, attached and closed off the loop. */
#pragma once

#include "config/set_config.h"
#include "engine/bpf/tracepoint_program.h"
#include "engine/bpf/words.h"
#include "engine/counters/env.h"
#include "engine/plan/plan.h"

/* Embed it in the owner's own data, with the first three set and the rest 0. */
struct program_feeder {
	struct counter_env *env;
	struct bpf_table *table;
	/* An attempt to attach has ended. -ESTALE says that a uprobe's file has been replaced. */
	void (*done)(struct program_feeder *feeder, int error);

	unsigned word;
	/* The attempt in progress, or NULL. */
	struct attach_job *job;
	bool attached;
	struct tracepoint_program program;
};

void program_feeder_clear(struct program_feeder *feeder);

/* Charges the program's last hits to the word, and closes it. */
void program_feeder_detach(struct program_feeder *feeder, unsigned word);

/* For the plan's one column. Returns false, and never calls back, if it cannot even try. */
bool program_feeder_attach(struct program_feeder *feeder, unsigned word, const struct plan *plan);

/* Whether the kernel has skipped the program since the last call, by this daemon or another. */
bool program_feeder_was_skipped(const struct program_feeder *feeder);

static inline size_t program_feeder_n_fds(const struct program_feeder *feeder)
{
	return feeder->attached ? 2 : 0;
}

/* Its fds have this token and the next. Without them it stays unattached. */
void program_feeder_restore(struct program_feeder *feeder, unsigned word, uint64_t token,
                            struct fdbag *fds);
void program_feeder_lend_fds(const struct program_feeder *feeder, uint64_t token,
                             struct fdbag *fds);
