#include "engine/bpf/program_feeder.h"

#include <assert.h>

#include "base/fd.h"
#include "event/uprobe.h"

struct attach_job {
	struct job job;
	/* NULL once it has been cleared. */
	struct program_feeder *feeder;
	struct poller *poller;
	struct own_programs *own;
	struct set_config *config;
	const struct event_spec *event;
	uint64_t probe_offset, probe_version;
	int map_fd;
	uint32_t offset;

	int error;
	struct tracepoint_program program;
};

static void close_program(struct poller *poller, struct tracepoint_program program)
{
	poller_close_later(poller, program.link_fd);
	poller_close_later(poller, program.program_fd);
}

void program_feeder_clear(struct program_feeder *feeder)
{
	if (feeder->job)
		TAKE_PTR(feeder->job)->feeder = NULL;
	feeder->env->fds_used -= program_feeder_n_fds(feeder);
	if (TAKE(feeder->attached, false))
		close_program(feeder->env->poller, feeder->program);
}

static void adopt(struct program_feeder *feeder, struct tracepoint_program program)
{
	static_assert(ACCOUNT_WORDS <= OWN_PROGRAM_LIMIT, "a word has at most one program");

	feeder->program = program;
	feeder->attached = true;
	feeder->env->fds_used += program_feeder_n_fds(feeder);
	feeder->env->own_programs.ids[feeder->word] = tracepoint_program_id(program.program_fd);
}

static void run(struct job *job)
{
	struct attach_job *attach = (struct attach_job *)job;
	const struct event_spec *event = attach->event;

	if (event->kind != EVENT_UPROBE)
		attach->error = tracepoint_program_attach(event, attach->own, attach->map_fd,
		                                          attach->offset, &attach->program);
	/* An offset from another version of the file could put the probe inside an instruction. */
	else if (uprobe_file_version(event->probe_file) != attach->probe_version)
		attach->error = -ESTALE;
	else
		attach->error = tracepoint_program_attach_uprobe(event, attach->probe_offset,
		                                                 attach->map_fd, attach->offset,
		                                                 &attach->program);
}

static void finish(struct job *job)
{
	struct attach_job *attach = (struct attach_job *)job;
	struct program_feeder *feeder = attach->feeder;

	if (feeder) {
		feeder->job = NULL;
		if (attach->error == 0)
			adopt(feeder, attach->program);
		feeder->done(feeder, attach->error);
	} else if (attach->error == 0) {
		close_program(attach->poller, attach->program);
	}
	auto_close(&attach->map_fd);
	set_config_unref(attach->config);
	free(attach);
}

void program_feeder_detach(struct program_feeder *feeder, unsigned word)
{
	for (int cpu = 0; (size_t)cpu < feeder->table->n_cpus; cpu++)
		words_unplug(feeder->table, word, cpu);
	program_feeder_clear(feeder);
}

bool program_feeder_attach(struct program_feeder *feeder, unsigned word, const struct plan *plan)
{
	/* A lost program's last hits are charged before the word moves on to others. */
	program_feeder_detach(feeder, word);
	feeder->word = word;
	feeder->job =
	        counter_env_has_room(feeder->env, 2, false) ? malloc(sizeof(*feeder->job)) : NULL;
	if (!feeder->job)
		return false;
	*feeder->job = (struct attach_job){
		.job = { .run = run, .finish = finish },
		.feeder = feeder,
		.poller = feeder->env->poller,
		.own = &feeder->env->own_programs,
		.config = set_config_ref(plan->config),
		.event = plan->columns[0].event,
		.probe_offset = plan->columns[0].probe_offset,
		.probe_version = plan->columns[0].probe_version,
		.offset = words_assign_hits(feeder->table, word),
	};
	/* Without it the job fails, and says so. */
	(void)fd_copy(feeder->table->fds[MAP_CPUS], &feeder->job->map_fd);
	worker_submit(feeder->env->poller->opener, &feeder->job->job);
	return true;
}

HOT bool program_feeder_was_skipped(const struct program_feeder *feeder)
{
	struct word_info *word = &feeder->table->control->words[feeder->word];
	uint64_t n_skipped;

	if (!feeder->attached)
		return false;
	n_skipped = tracepoint_program_misses(feeder->program.program_fd);
	return TAKE(word->n_skipped_runs, n_skipped) != n_skipped;
}

void program_feeder_restore(struct program_feeder *feeder, unsigned word, uint64_t token,
                            struct fdbag *fds)
{
	feeder->word = word;
	if (fdbag_has(fds, token) && fdbag_has(fds, token + 1))
		adopt(feeder, (struct tracepoint_program){ fdbag_move(fds, token),
		                                           fdbag_move(fds, token + 1) });
}

void program_feeder_lend_fds(const struct program_feeder *feeder, uint64_t token, struct fdbag *fds)
{
	if (!feeder->attached)
		return;
	fdbag_add(fds, token, feeder->program.program_fd);
	fdbag_add(fds, token + 1, feeder->program.link_fd);
}
