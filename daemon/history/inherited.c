#include "history/inherited.h"

#include "state/decode.h"

/* A damaged one is passed over. */
static int open_alerts(struct snapshot *saved, struct alert_ring **ret)
{
	AUTO(alert_ring) ring = NULL;
	int r = alert_ring_new(&ring) ?: alert_ring_load(ring, saved);

	*ret = r < 0 ? NULL : TAKE_PTR(ring);
	return r == -ENOMEM ? r : 0;
}

static int open_history(struct store *saved, struct snapshot bytes, unsigned version,
                        struct history **ret, struct alert_ring **ret_alerts)
{
	struct fdbag borrowed = *store_inherited_fds(saved);
	AUTO_CLEAR(set_state) state = { 0 };
	int r = set_state_decode(bytes, version, &state);

	borrowed.owning = false;
	/* The history has checks of its own, so damage elsewhere in the state need not cost it. */
	if (r == -ENOMEM)
		return r;
	return history_open(&state.history, &borrowed, ret)
	               ?: open_alerts(&state.alert_ring, ret_alerts);
}

struct search {
	struct store *saved;
	struct inherited_history **list;
};

static int visit(void *userdata, const char *name, struct snapshot bytes, unsigned version)
{
	const struct search *search = userdata;
	AUTO_FREE struct inherited_history *entry = NULL;
	AUTO(alert_ring) alerts = NULL;
	AUTO(history) history = NULL;
	/* Such names are not of sets. */
	int r = name[0] == '/' ? -ENOENT
	                       : open_history(search->saved, bytes, version, &history, &alerts);

	if (r < 0 || history_first_unstored(history) == 0)
		return r == -ENOMEM ? r : 0;
	entry = calloc(1, sizeof(*entry));
	if (!entry || !(entry->set = strdup(name)))
		return -ENOMEM;
	entry->history = TAKE_PTR(history);
	entry->alerts = TAKE_PTR(alerts);
	entry->next = *search->list;
	*search->list = TAKE_PTR(entry);
	return 0;
}

int inherited_history_find(struct store *saved, struct inherited_history **list)
{
	return store_for_each(saved, visit, &(struct search){ saved, list });
}

void inherited_history_free(struct inherited_history *list)
{
	while (list) {
		history_free(list->history);
		alert_ring_free(list->alerts);
		free(list->set);
		free(TAKE(list, list->next));
	}
}
