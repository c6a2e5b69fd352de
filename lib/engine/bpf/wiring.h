/* Which words of the ledger count which of the set's events, and which fds feed them. */
#pragma once

#include "engine/bpf/ledger.h"
#include "engine/source.h"

/* Where one event is counted. */
struct place {
	uint64_t tag;
	/* What the event needs: LEDGER_WORD_FREE if it has no counter. */
	enum ledger_word_kind wanted;
	/* What it has. The word is -1 while it has none. */
	enum ledger_word_kind kind;
	int word;
	/* Where its marks are in an account, and how many. */
	unsigned first_mark;
	unsigned n_marks;

	/* Some CPU's counter feeds it. */
	bool plugged;
	/* Its own times do not tell how long it was wanted: ask the clock. */
	bool interrupted;
};

/* The marks of a timed place: its three sums as last seen, and the time it is owed. */
enum {
	MARK_VALUE,
	MARK_RUNNING,
	MARK_MISSED,
	MARK_OWED,
	TIMED_MARKS,
};

struct wiring {
	struct engine *engine;
	/* One for each column, then one for the clock. */
	struct place *places;
	size_t n_places;
	unsigned n_marks;
	/*
	 * Where the ledger has no times: the machine's, since the last commit, stand in for a
	 * row's.
	 */
	struct row *machine;
};

/* How many words the set's events take. */
unsigned wiring_n_words(const struct plan *plan);

/* Finds the places that the events have in `ledger`, which may be NULL, and changes nothing. */
int wiring_init(struct wiring *wiring, struct engine *engine, const struct ledger *ledger);
void wiring_clear(struct wiring *wiring);

static inline struct place *wiring_clock(const struct wiring *wiring)
{
	return &wiring->places[wiring->n_places - 1];
}

/* Frees the words of events that have left the set, or that now need another kind. */
void wiring_prune(struct wiring *wiring, struct ledger *ledger);

/*
 * Makes the ledger read just the counters that the source has open. Returns 1 if a sched_switch
 * event is among the new ones: see programs_attach_last().
 */
int wiring_plug(struct wiring *wiring, struct ledger *ledger, const struct source *source);

/* Whether some event has to be scaled by the machine's times. */
bool wiring_lacks_times(const struct wiring *wiring, const struct ledger *ledger);

/*
 * Call it before collecting accounts, with `commit` if all are to be committed. It revives evicted
 * groups, and brings `interrupted` and `machine` up to date.
 */
void wiring_check(struct wiring *wiring, const struct ledger *ledger, struct source *source,
                  bool commit);
