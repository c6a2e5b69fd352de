/* The work on a ledger that blocks, done on the opener's thread. */
#pragma once

#include "engine/bpf/growth.h"

enum chore_kind {
	CHORE_LOAD,
	CHORE_GROW,
	CHORE_REATTACH,
};

struct chore;

/* On the loop. It may take what the chore has made; the rest is freed when it returns. */
typedef void (*chore_fn)(struct chore *chore, void *userdata);

struct chore {
	struct job job;
	enum chore_kind kind;
	chore_fn callback;
	void *userdata;

	/* 0 or a negative errno; a load adds a sentence. */
	int result;
	struct error error;

	enum ledger_mode mode;
	struct ledger *ledger;

	struct growth *growth;

	int twin_fds[2];
	unsigned twin;
	int link_fd;
};

int chore_new_load(enum ledger_mode mode, struct chore **ret);
int chore_new_grow(const struct ledger *ledger, size_t n_rows, unsigned n_planes,
                   struct chore **ret);
int chore_new_reattach(const struct ledger *ledger, struct chore **ret);

/* The chore frees itself. */
void chore_start(struct chore *chore, struct poller *poller, chore_fn callback, void *userdata);

/* There will be no callback. Takes NULL. */
void chore_cancel(struct chore *chore);
