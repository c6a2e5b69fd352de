#include "engine/bpf/wiring.h"

/* An event's tag is odd. */
#define CLOCK_TAG 2

static bool is_pinned(const struct event_spec *event)
{
	return event->n_parts > 0 && event->parts[0].attr.pinned;
}

static bool has_pinned(const struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		if (is_pinned(plan->columns[i].event))
			return true;
	return false;
}

/* A software event in a hardware group is multiplexed with it. */
static enum ledger_word_kind kind_of(const struct plan *plan, size_t index)
{
	const struct column *column = &plan->columns[index];

	if (index == plan->n_columns)
		return plan->rotating || has_pinned(plan) ? LEDGER_WORD_TIMED : LEDGER_WORD_FREE;
	if (column->event->unavailable || column->event->n_parts == 0)
		return LEDGER_WORD_FREE;
	if (plan->rotating || plan->units[column->unit].n_counters > 0 || is_pinned(column->event))
		return LEDGER_WORD_TIMED;
	return LEDGER_WORD_COUNT;
}

unsigned wiring_n_words(const struct plan *plan)
{
	unsigned count = 0;

	for (size_t i = 0; i <= plan->n_columns; i++)
		count += ledger_width(kind_of(plan, i));
	return count;
}

/* A place keeps times that it no longer wants, since its fds may still be in a hardware group. */
static void find_word(struct place *place, const struct ledger *ledger)
{
	place->word = -1;
	if (ledger && place->wanted != LEDGER_WORD_FREE)
		place->word = ledger_find_word(ledger, place->tag);
	place->kind = place->word >= 0 ? ledger->control->kinds[place->word] : place->wanted;
	place->plugged = false;
	for (size_t cpu = 0; place->word >= 0 && cpu < ledger->n_cpus; cpu++)
		place->plugged |= ledger_is_plugged(ledger, place->word, (int)cpu);
}

int wiring_init(struct wiring *wiring, struct engine *engine, const struct ledger *ledger)
{
	const struct plan *plan = &engine->plan;

	wiring->engine = engine;
	wiring->places = calloc(plan->n_columns + 1, sizeof(*wiring->places));
	wiring->machine = calloc(1, sizeof(struct row) + plan->n_columns * sizeof(struct tally));
	if (!wiring->places || !wiring->machine)
		return -ENOMEM;
	wiring->n_places = plan->n_columns + 1;
	for (size_t i = 0; i < wiring->n_places; i++) {
		struct place *place = &wiring->places[i];

		place->tag = i < plan->n_columns ? plan->columns[i].identity | 1 : CLOCK_TAG;
		place->wanted = kind_of(plan, i);
		find_word(place, ledger);
		place->first_mark = wiring->n_marks;
		if (place->kind == LEDGER_WORD_TIMED || place->wanted == LEDGER_WORD_TIMED)
			place->n_marks = TIMED_MARKS;
		else
			place->n_marks = place->wanted == LEDGER_WORD_COUNT;
		wiring->n_marks += place->n_marks;
	}
	return 0;
}

void wiring_clear(struct wiring *wiring)
{
	free(wiring->places);
	free(wiring->machine);
	*wiring = (struct wiring){ 0 };
}

void wiring_prune(struct wiring *wiring, struct ledger *ledger)
{
	bool kept[LEDGER_WORDS] = { 0 };

	for (size_t i = 0; i < wiring->n_places; i++) {
		struct place *place = &wiring->places[i];

		if (place->word >= 0 && place->kind < place->wanted) {
			engine_mark_gap(wiring->engine, NULL, i);
			find_word(place, NULL);
		}
		if (place->word >= 0)
			memset(&kept[place->word], true, ledger_width(place->kind));
	}
	for (unsigned word = 0; word < LEDGER_WORDS; word++)
		if (!kept[word] && ledger->control->kinds[word] != LEDGER_WORD_FREE)
			ledger_unplace(ledger, word);
}

static struct place *place_of(const struct wiring *wiring, const struct evsel *evsel)
{
	const struct plan *plan = &wiring->engine->plan;

	if (evsel->tag == TAG_CLOCK)
		return wiring_clock(wiring);
	return evsel->tag >= 0 ? &wiring->places[plan->parts[evsel->tag].column] : NULL;
}

/* `fed` has an entry for each CPU. Of several clocks on one CPU, the first serves. */
static int plug_evsel(struct ledger *ledger, const struct place *place, const struct evgroup *group,
                      const struct evsel *evsel, bool *fed)
{
	int n_new = 0;

	for (size_t i = 0; i < group->cpus->count; i++) {
		const struct slot *slot = evsel_slot(evsel, i);
		int cpu = group->cpus->cpus[i], r;

		if (!slot || slot->item.fd < 0 || (size_t)cpu >= ledger->n_cpus || fed[cpu])
			continue;
		r = ledger_plug(ledger, place->word, cpu, slot->item.fd, slot->id);
		if (r < 0)
			return r;
		ledger_activate(ledger, cpu);
		fed[cpu] = true;
		n_new += r;
	}
	return n_new;
}

static void unplug_rest(struct ledger *ledger, struct place *place, const bool *fed)
{
	place->plugged = false;
	for (size_t cpu = 0; place->word >= 0 && cpu < ledger->n_cpus; cpu++) {
		place->plugged |= fed[cpu];
		if (!fed[cpu])
			ledger_unplug(ledger, place->word, (int)cpu);
	}
}

static bool counts_switches(const struct column *column)
{
	return column && column->event->kind == EVENT_TRACEPOINT &&
	       strstr(column->event->text, "sched_switch");
}

int wiring_plug(struct wiring *wiring, struct ledger *ledger, const struct source *source)
{
	AUTO_FREE bool *fed = calloc(wiring->n_places * ledger->n_cpus, sizeof(*fed));
	const struct evlist *evlist;
	bool reorder = false;

	if (!fed)
		return -ENOMEM;
	DL_FOREACH (source->evlists, evlist) {
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
			const struct place *place = place_of(wiring, evsel);
			int r;

			if (!place || place->word < 0)
				continue;
			r = plug_evsel(ledger, place, group, evsel,
			               &fed[(place - wiring->places) * ledger->n_cpus]);
			if (r < 0)
				return r;
			reorder |= r > 0 &&
			           counts_switches(plan_column_of(&wiring->engine->plan, evsel));
		}
	}
	for (size_t i = 0; i < wiring->n_places; i++)
		unplug_rest(ledger, &wiring->places[i], &fed[i * ledger->n_cpus]);
	ledger_sync(ledger);
	return reorder;
}

HOT bool wiring_lacks_times(const struct wiring *wiring, const struct ledger *ledger)
{
	for (size_t i = 0; !ledger->control->options.has_times && i < wiring->n_places; i++)
		if (wiring->places[i].kind == LEDGER_WORD_TIMED)
			return true;
	return false;
}

static void check_group(struct wiring *wiring, const struct source *source, struct evgroup *group,
                        bool commit)
{
	if (group->members->attr.pinned)
		evgroup_read(group);
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0)
			place_of(wiring, evsel)->interrupted |= group->interrupted;
	if (commit)
		group->interrupted = source_group_is_resting(source, group);
}

HOT void wiring_check(struct wiring *wiring, const struct ledger *ledger, struct source *source,
                      bool commit)
{
	const struct evlist *evlist;
	struct evgroup *group;

	if (wiring_lacks_times(wiring, ledger)) {
		memset(wiring->machine->tallies, 0, (wiring->n_places - 1) * sizeof(struct tally));
		source->row = wiring->machine;
		source_count(source, commit);
		source->row = NULL;
	} else if (wiring_clock(wiring)->word >= 0) {
		for (size_t i = 0; i < wiring->n_places; i++)
			wiring->places[i].interrupted = false;
		DL_FOREACH (source->evlists, evlist)
			DL_FOREACH (evlist->groups, group)
				check_group(wiring, source, group, commit);
	}
}
