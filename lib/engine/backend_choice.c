#include "engine/backend_choice.h"

#include "build-config.h"
#include "engine/bpf/takeover.h"
#include "engine/bpf_need.h"
#include "engine/perf/perf_backend.h"

static bool was_saved_by(const struct backend_restore *restore, enum backend_kind kind)
{
	return restore && restore->state->backend == kind;
}

/* The totals go on, but not the counters behind them. */
static void mark_seam(const struct backend_context *context, const struct backend_restore *restore)
{
	for (size_t i = 0; restore && i < restore->state->counters.n_columns; i++)
		if (restore->columns[i] >= 0)
			rows_mark(context->rows, NULL, (size_t)restore->columns[i]);
	if (restore && context->plan->enabled && by_is_targets(context->plan->config->by))
		context->rows->incomplete = true;
}

/* Perf events did not count these, so they begin as new events do, but with the totals they had. */
static void renew_measured_columns(const struct backend_context *context)
{
	struct row *row;

	for (size_t i = 0; i < context->plan->n_columns; i++) {
		if (!column_is_measured(&context->plan->columns[i]))
			continue;
		context->plan->columns[i].fresh = true;
		DL_FOREACH (context->rows->list, row) {
			struct tally *tally = &row->tallies[i];

			/* BPF may have counted earlier in this very interval. */
			tally->has_total |= tally->served;
			tally->estimated |= tally->has_total;
			tally_close(tally, REASON_PENDING);
		}
	}
}

static void refuse_measured_columns(struct plan *plan, const struct host *host,
                                    const char *fallback)
{
	bool denied = fallback[0] && host->load_denied;

	for (size_t i = 0; i < plan->n_columns; i++)
		if (column_is_measured(&plan->columns[i]))
			column_set_note(&plan->columns[i],
			                denied ? REASON_DENIED : REASON_UNSUPPORTED,
			                "it needs BPF, but %s",
			                bpf_need_obstacle(plan->config) ?: fallback);
}

/* -EOPNOTSUPP if BPF cannot serve the set. */
static int make_view(struct backend_choice *choice, struct host *host,
                     const struct backend_context *context, const struct backend_restore *restore)
{
	/* Not AUTO_CLEAR(): a build without BPF returns early, and has no seeds_clear(). */
	struct seeds seeds = { 0 };
	struct core *core;
	int r;

	if (!HAVE_BPF)
		return error_set(&choice->failure, -EOPNOTSUPP, "this build has no BPF support");
	if (!view_suits(context->plan->config, &choice->failure))
		return -EOPNOTSUPP;
	r = host_get_core(host, &core, &choice->failure);
	if (r == 0 &&
	    (was_saved_by(restore, BACKEND_PERF) || was_saved_by(restore, BACKEND_V1_BPF)))
		r = takeover_new(context, restore, &choice->old_targets, &seeds, &choice->takeover);
	else if (r == 0 && was_saved_by(restore, BACKEND_NONE))
		mark_seam(context, restore);
	if (choice->takeover)
		renew_measured_columns(context);
	r = r
	            ?: view_new(context, core, was_saved_by(restore, BACKEND_BPF) ? restore : NULL,
	                        &seeds, &choice->backend, &choice->failure);
	if (r < 0)
		takeover_free(TAKE_PTR(choice->takeover));
	seeds_clear(&seeds);
	return r;
}

static int make_backend(struct backend_choice *choice, struct host *host,
                        const struct backend_context *context,
                        const struct backend_restore *restore)
{
	enum bpf_need need = bpf_need_of(context->plan->config);
	int r = need == BPF_UNNEEDED ? -EOPNOTSUPP : make_view(choice, host, context, restore);

	if (r != -EOPNOTSUPP)
		return r;
	if (need == BPF_REQUIRED) {
		choice->failure_origin = context->plan->config->origin;
		return error_set(&choice->failure, r, "this set needs BPF: %s",
		                 choice->failure.message);
	}
	choice->fallback = TAKE(choice->failure, (struct error){ "" });
	refuse_measured_columns(context->plan, host, choice->fallback.message);
	if (!was_saved_by(restore, BACKEND_PERF))
		mark_seam(context, TAKE_PTR(restore));
	return perf_backend_new(context, host->monitor, restore, &choice->backend,
	                        &choice->failure);
}

int backend_choice_init(struct backend_choice *choice, struct host *host,
                        const struct backend_context *context,
                        const struct backend_restore *restore)
{
	const struct set_config *config = context->plan->config;
	int r;

	choice->failure_origin = config->scope_origin.file ? config->scope_origin : config->origin;
	r = make_backend(choice, host, context, restore);
	if (r == 0)
		choice->failure.message[0] = '\0';
	else if (!choice->failure.message[0])
		error_format(&choice->failure, "%s", strerror(-r));
	if (r == -ENOMEM || r == -EMFILE || r == -EBADMSG)
		return r;
	if (r < 0)
		mark_seam(context, restore);
	return 0;
}

void backend_choice_clear(struct backend_choice *choice)
{
	if (HAVE_BPF)
		takeover_free(TAKE_PTR(choice->takeover));
	if (choice->backend)
		choice->backend->ops->free(choice->backend);
	choice->backend = NULL;
}

void backend_choice_start(struct backend_choice *choice)
{
	target_list_start(&choice->old_targets);
	if (choice->backend)
		choice->backend->ops->start(choice->backend);
}

uint64_t backend_choice_begin(struct backend_choice *choice)
{
	if (HAVE_BPF && choice->takeover) {
		uint64_t wait_usec = takeover_advance(choice->takeover, choice->backend);

		if (wait_usec > 0)
			return wait_usec;
		takeover_free(TAKE_PTR(choice->takeover));
	} else if (choice->backend) {
		choice->backend->ops->begin(choice->backend);
	}
	return 0;
}

void backend_choice_lend_fds(const struct backend_choice *choice, struct fdbag *fds)
{
	target_list_lend_fds(&choice->old_targets, fds);
	if (choice->backend && choice->backend->ops->lend_fds)
		choice->backend->ops->lend_fds(choice->backend, fds);
}

void backend_choice_disown_fds(struct backend_choice *choice, struct fdbag *fds)
{
	target_list_disown_fds(&choice->old_targets, fds);
	if (choice->backend && choice->backend->ops->disown_fds)
		choice->backend->ops->disown_fds(choice->backend, fds);
}
