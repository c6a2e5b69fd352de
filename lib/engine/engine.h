/*
 * Turns a set's targets into rows of counts. The engine owns the plan and the rows, chooses a back
 * end to fill them, and keeps track of the interval. Its functions mirror those of set.h.
 */
#pragma once

#include "config/set_basis.h"
#include "engine/host.h"
#include "engine/readout.h"

struct engine;

struct engine_listener {
	/* Once: all that existed at the start is counting, or has its reason. */
	void (*ready)(void *userdata);
	/* As in struct backend_context. */
	void (*changed)(void *userdata, bool fds_too);
	void (*save_now)(void *userdata);
	void *userdata;
};

/* `saved` and `fds` may be NULL. */
int engine_new(struct host *host, struct set_config *config, struct engine_listener listener,
               const struct engine_state *saved, struct fdbag *fds, struct engine **ret);
void engine_start(struct engine *engine, bool enabled, bool paused);
void engine_free(struct engine *engine);
DEFINE_AUTO(engine, engine_free)

bool engine_is_ready(const struct engine *engine);
bool engine_is_enabled(const struct engine *engine);
bool engine_is_paused(const struct engine *engine);

/* Until it is ready, its counts are still in another back end's counters: do not tick or save it.
 */
bool engine_is_taking_over(const struct engine *engine);

/* All or nothing. */
int engine_set_state(struct engine *engine, bool enabled, bool paused);

/* Catches up with the targets that have come and gone. Returns how many rows a readout would have.
 */
size_t engine_sync(struct engine *engine);

/* After that: whether a new container's name is being read, which decides if it is a target. */
bool engine_awaits_names(const struct engine *engine);

/* The next three come after engine_sync(). This one adds to the tallies, and ends nothing. */
void engine_collect(struct engine *engine, uint64_t now_usec);

/* Reads the counters, and leaves the interval as it was. */
int engine_peek(struct engine *engine, uint64_t now_usec, struct readout *readout);

/*
 * Ends the interval. The rows and their breakdowns are good until engine_ticked(), which comes once
 * it has been saved. Until then no set may be synced, since that catches up all sets on BPF.
 */
int engine_tick(struct engine *engine, uint64_t now_usec, struct readout *readout);
void engine_ticked(struct engine *engine);

/* Whether there are new events, which need an interval that begins after they were opened. */
bool engine_has_fresh_columns(const struct engine *engine);

/* Such an interval has begun. If it is the set's first, all that came before is forgotten. */
void engine_begin_interval(struct engine *engine, bool first);

int engine_find_row(struct engine *engine, const char *key, struct row_target *ret);
size_t engine_memory(const struct engine *engine);

void engine_save(struct engine *engine, struct journal *journal);
void engine_lend_fds(const struct engine *engine, struct fdbag *fds);

/* Lets go of the counters that a successor has taken over: those in `fds`, or with NULL all. */
void engine_disown_fds(struct engine *engine, struct fdbag *fds);

struct engine_status {
	/* REASON_NONE if it is counting; or failed, disabled, paused or unmatched. */
	enum reason state;
	/* Why it failed, or what else people should know; or empty. */
	struct error reason;
	struct origin origin;
	/* Its target has matched nothing yet, whatever its state. */
	bool unmatched;
	bool on_bpf;
	/* It would have used BPF, and could not. */
	bool fell_back;
	size_t n_fds, n_rows, n_omitted;
};

void engine_status(struct engine *engine, struct engine_status *ret);

/* Why a column is not counting now, or REASON_NONE; and a sentence on it, or NULL. */
enum reason engine_column_status(const struct engine *engine, size_t index, const char **ret_note);
