/*
 * Turns a set's targets into rows of counts.
 *
 * What is common lives here: the plan, the rows, the sources that hold the counters, and the state
 * that stops them (disabled, paused, out of turn). A back end decides which sources there are and
 * whose row each count belongs to: plain perf events open a source for each target, and BPF shares
 * out the counts of one.
 */
#pragma once

#include "base/fdbag.h"
#include "engine/host.h"
#include "engine/plan.h"
#include "engine/rows.h"

struct engine;
struct source;

/* Saved state, as a back end and its sources see it. */
struct restore {
	struct snapshot in;
	struct fdbag *fds;
	/* For each saved column: where it is now or -1, and whether its fds can still serve it. */
	int *columns;
	bool *rebound;
	size_t n_columns;
};

/* All but name, create, destroy and collect may be NULL. */
struct engine_ops {
	const char *name;

	/*
	 * Whether it can serve the set at all, judged from the config and plan. If not, says why.
	 */
	bool (*suits)(const struct engine *engine, struct error *why);
	/*
	 * Sets engine->data. restore is NULL unless this back end saved it, for the same target;
	 * the rows are restored in any case, unheld. It changes nothing in the kernel. -ENOMEM,
	 * -EMFILE and any error in restoring fail the set's making; another error fails the set,
	 * with the message.
	 */
	int (*create)(struct engine *engine, struct restore *restore, struct error *error);
	/* Frees engine->data, even if half made. The sources and rows are freed afterwards. */
	void (*destroy)(struct engine *engine);
	/* The set has taken over from the one saved. */
	void (*start)(struct engine *engine);

	/*
	 * Adds all that was counted since the last commit to the tallies. Without `commit` the
	 * tallies are put back afterwards, so the back end must neither move on nor add or end
	 * rows.
	 */
	void (*collect)(struct engine *engine, bool commit);
	/* Why an event that no counter served is not a 0, in a row that gives no reason itself. */
	enum reason (*absence)(const struct engine *engine);
	/*
	 * Gone rows have been freed, or time has passed: there may be room for what was left out.
	 */
	void (*ticked)(struct engine *engine);

	/*
	 * Counters of the source are about to be closed, and what they hold must be collected now.
	 */
	void (*source_closing)(struct source *source);
	/* The source has opened or closed counters, or has stopped trying to. */
	void (*source_changed)(struct source *source);

	void (*save)(const struct engine *engine, struct buffer *out);
	/* Those that it holds besides its sources'. */
	void (*lend_fds)(const struct engine *engine, struct fdbag *fds);
	/* What people should know of how it runs, or NULL. */
	const char *(*note)(const struct engine *engine);
};

extern const struct engine_ops perf_engine_ops;
extern const struct engine_ops bpf_engine_ops;

/* Calls an operation that may be missing, of a back end that may have failed. */
#define ENGINE_CALL(engine, operation, ...)                                                        \
	do {                                                                                       \
		if ((engine)->data && (engine)->ops->operation)                                    \
			(engine)->ops->operation(__VA_ARGS__);                                     \
	} while (0)

struct engine_listener {
	void (*ready)(void *userdata);
	/* There is something that a restart must know of, without waiting for the next tick. */
	void (*changed)(void *userdata, bool fds_too);
	void *userdata;
};

struct engine {
	struct host *host;
	struct set_config *config;
	struct engine_listener listener;
	const struct engine_ops *ops;
	void *data;

	struct plan plan;
	struct rows rows;
	/* The row of each CPU by number, NULL if it has none; all NULL where rows are targets. */
	struct row **cpu_rows;
	size_t n_cpu_rows;
	/* From loading until the start: CPUs that have come or gone since the state was saved. */
	struct cpu_map *changed_cpus;
	struct source *sources;

	/* Kept by the back end: targets that are not counted, and fds besides the sources'. */
	size_t n_omitted;
	size_t n_other_fds;
	/* The sources' fds. */
	size_t n_fds;

	bool enabled;
	bool paused;
	/*
	 * Whether anything, and whether hardware, was meant to count at some time since the last
	 * tick.
	 */
	bool was_enabled;
	bool was_unpaused;
	/* Up to when duration_time has been added to the tallies. */
	uint64_t wall_mark_usec;

	bool started;
	bool probed;
	bool ready;
	/* What must finish before it is ready. */
	size_t n_holds;
	uint64_t start_usec;
	struct event *ready_event;

	/* Why the set failed, if it did; and why it does not use BPF, if it would have. */
	struct error failure;
	struct origin failure_origin;
	struct error fallback;

	struct event *busy_retry;
	uint64_t busy_retry_usec;

	struct probe *probe;
	struct evlist *anchors;
	struct uprobe_watch *uprobes;
	struct turns *turns;
	uint64_t target_digest;
	struct buffer scratch;

	struct engine *prev, *next;
};

/* For the set. These mirror set.h. */

int engine_new(struct host *host, struct set_config *config, struct engine_listener listener,
               struct snapshot *saved, struct fdbag *fds, struct engine **ret);
void engine_start(struct engine *engine, bool enabled, bool paused);
void engine_free(struct engine *engine);
DEFINE_AUTO(engine, engine_free)

void engine_save(const struct engine *engine, struct buffer *out);
void engine_lend_fds(const struct engine *engine, struct fdbag *fds);

/* Lets go of the counters that a successor has taken over: those in `fds`. */
void engine_disown_fds(struct engine *engine, struct fdbag *fds);

/* All or nothing. */
int engine_set_state(struct engine *engine, bool enabled, bool paused);

/* Reads the counters into the tallies. See engine_ops.collect. */
void engine_collect(struct engine *engine, uint64_t now_usec, bool commit);

/* engine_cpus.c: the rows of CPUs. */

/* Gives each online CPU a row, unless rows are targets. */
int engine_add_cpu_rows(struct engine *engine);
int engine_add_cpu_row(struct engine *engine, int cpu, const char *key);

/* Sets what those rows say of an event that no counter served. */
void engine_update_cpu_rows(struct engine *engine, enum reason absence);

void engine_cpu_changed(struct engine *engine, int cpu, bool online);

/* Closes what was adopted on changed_cpus, to be opened again. */
void engine_catch_up_with_cpus(struct engine *engine);

/* engine_state.c: reads what engine_save() wrote, and leaves `restore` at the back end's part. */
int engine_load(struct engine *engine, struct snapshot *in, struct restore *restore,
                const char **ret_back_end);

/* engine_back_end.c. `saved` names the back end whose state is in `restore`, if any. */
int engine_choose_back_end(struct engine *engine, const char *saved, struct restore *restore);
void engine_destroy_back_end(struct engine *engine);

/* For back ends and the other parts of the engine. */

/* The engine is ready once every hold has been released. */
void engine_hold(struct engine *engine);
void engine_release(struct engine *engine);

/* Whether a target that appears now is still worth keeping the set from being ready for. */
bool engine_is_starting(const struct engine *engine);

/* Fails the set. No more counters are opened. */
void engine_fail(struct engine *engine, struct origin origin, const char *format, ...) PRINTF(3, 4);

static inline bool engine_has_failed(const struct engine *engine)
{
	return engine->failure.message[0] != '\0';
}

/*
 * For a back end that finds it cannot run. Under `engine = auto` it is destroyed with its sources,
 * and plain perf events take over; otherwise the set fails. Holds of its own are its to release.
 */
void engine_fall_back(struct engine *engine, const char *why);

void engine_fds_changed(struct engine *engine);
void engine_state_changed(struct engine *engine);

/* Whether its targets come and go without bound. */
static inline bool engine_follows_globs(const struct engine *engine)
{
	return engine->config->n_patterns > 0;
}

/* Whether the set counts on that CPU when it is online. */
bool engine_wants_cpu(const struct engine *engine, int cpu);

/* Whether the group should be counting now. */
bool engine_wants_group(const struct engine *engine, const struct evgroup *group);

/* Starts and stops the groups of every source as they should be. */
int engine_apply(struct engine *engine);

static inline struct row *engine_cpu_row(const struct engine *engine, int cpu)
{
	return (size_t)cpu < engine->n_cpu_rows ? engine->cpu_rows[cpu] : NULL;
}

/* Marks a column's total as lacking counts, in one row or, with NULL, in all. */
void engine_mark_gap(struct engine *engine, struct row *row, size_t column);

/*
 * Records the kernel's refusal of an event, unless it has taken it elsewhere. Returns the reason.
 */
enum reason engine_note_refusal(struct engine *engine, const struct evsel *evsel);
