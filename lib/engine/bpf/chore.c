#include "engine/bpf/chore.h"

#include <fcntl.h>

#include "counter/cpu_map.h"

static void chore_free(struct chore *chore)
{
	if (!chore)
		return;
	ledger_free(chore->ledger);
	growth_free(chore->growth);
	auto_close(&chore->twin_fds[0]);
	auto_close(&chore->twin_fds[1]);
	auto_close(&chore->link_fd);
	free(chore);
}

DEFINE_AUTO(chore, chore_free)

static struct chore *chore_new(enum chore_kind kind)
{
	struct chore *chore = malloc(sizeof(*chore));

	if (chore)
		*chore = (struct chore){ .kind = kind, .twin_fds = { -1, -1 }, .link_fd = -1 };
	return chore;
}

int chore_new_load(enum ledger_mode mode, struct chore **ret)
{
	struct chore *chore = chore_new(CHORE_LOAD);

	if (!chore)
		return -ENOMEM;
	chore->mode = mode;
	*ret = chore;
	return 0;
}

int chore_new_grow(const struct ledger *ledger, size_t n_rows, unsigned n_planes,
                   struct chore **ret)
{
	AUTO(chore) chore = chore_new(CHORE_GROW);
	int r = chore ? growth_new(ledger, n_rows, n_planes, &chore->growth) : -ENOMEM;

	if (r == 0)
		*ret = TAKE_PTR(chore);
	return r;
}

int chore_new_reattach(const struct ledger *ledger, struct chore **ret)
{
	AUTO(chore) chore = chore_new(CHORE_REATTACH);

	if (!chore)
		return -ENOMEM;
	chore->twin_fds[0] = fcntl(ledger->fds[PROGRAM_TWIN0], F_DUPFD_CLOEXEC, 3);
	chore->twin_fds[1] = fcntl(ledger->fds[PROGRAM_TWIN1], F_DUPFD_CLOEXEC, 3);
	if (chore->twin_fds[0] < 0 || chore->twin_fds[1] < 0)
		return -EMFILE;
	chore->twin = !ledger->control->newest_twin;
	*ret = TAKE_PTR(chore);
	return 0;
}

static int load(struct chore *chore)
{
	AUTO(cpu_map) possible = NULL;
	int r = cpu_map_read("/sys", "possible", &possible);

	if (r < 0)
		return error_set(&chore->error, r, "cannot list the possible CPUs: %s",
		                 strerror(-r));
	return ledger_new(chore->mode, possible->cpus[possible->count - 1] + 1, &chore->ledger,
	                  &chore->error);
}

static void run(struct job *job)
{
	struct chore *chore = (struct chore *)job;

	switch (chore->kind) {
	case CHORE_LOAD:
		chore->result = load(chore);
		break;
	case CHORE_GROW:
		chore->result = growth_run(chore->growth);
		break;
	case CHORE_REATTACH:
		chore->link_fd = programs_attach_last(chore->twin_fds, &chore->twin);
		chore->result = chore->link_fd < 0 ? chore->link_fd : 0;
		break;
	}
}

static void finish(struct job *job)
{
	struct chore *chore = (struct chore *)job;

	if (chore->callback)
		chore->callback(chore, chore->userdata);
	chore_free(chore);
}

void chore_start(struct chore *chore, struct poller *poller, chore_fn callback, void *userdata)
{
	chore->job = (struct job){ .run = run, .finish = finish };
	chore->callback = callback;
	chore->userdata = userdata;
	worker_submit(poller->opener, &chore->job);
}

void chore_cancel(struct chore *chore)
{
	if (chore)
		chore->callback = NULL;
}
