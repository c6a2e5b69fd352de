#include "engine/bpf/event_feeder.h"

int event_feeder_init(struct event_feeder *feeder, struct counter_env *env, struct plan *plan,
                      const struct target_counters_ops *ops, void *userdata,
                      const struct counters_state *saved, struct fdbag *fds)
{
	struct target_list *list = &feeder->counters.targets;
	int columns[plan->n_columns];
	const struct evlist_restore restore = { plan, env->poller, saved, columns, fds };
	int r = counter_set_init(&feeder->counters, env, plan, ops, userdata, saved, fds);

	feeder->counters.foreign.has_bpf = true;
	feeder->scratch = calloc(1, sizeof(struct row) + plan->n_columns * sizeof(struct tally));
	if (r < 0 || !feeder->scratch)
		return r ?: -ENOMEM;
	if (!saved || !saved->targets)
		return target_counters_init(&feeder->machine, list,
		                            (struct target_key){ .target.kind = TARGET_MACHINE });
	if (saved->n_columns != plan->n_columns || saved->targets->kind != TARGET_MACHINE)
		return -EBADMSG;
	for (size_t i = 0; i < plan->n_columns; i++)
		columns[i] = (int)i;
	return target_counters_restore(&feeder->machine, list, &restore, saved->targets);
}

void event_feeder_clear(struct event_feeder *feeder)
{
	target_counters_clear(&feeder->machine);
	counter_set_clear(&feeder->counters);
	free(TAKE_PTR(feeder->scratch));
}

static const struct plan *plan_of(const struct event_feeder *feeder)
{
	return feeder->counters.targets.plan;
}

/* The slot that counts a word on a CPU, or NULL. Of several clocks there, the first serves. */
static const struct slot *find_slot(const struct event_feeder *feeder, const struct column *column,
                                    int cpu)
{
	const struct evlist *evlist;

	DL_FOREACH (feeder->machine.evlists, evlist) {
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
			bool its = column ? plan_column_of(plan_of(feeder), evsel) == column
			                  : evsel->tag == TAG_CLOCK;
			int at = its ? cpu_map_index(group->cpus, cpu) : -1;

			if (at >= 0 && evsel_slot(evsel, (size_t)at)->item.fd >= 0)
				return evsel_slot(evsel, (size_t)at);
		}
	}
	return NULL;
}

int event_feeder_plug(const struct event_feeder *feeder, struct bpf_table *table,
                      const struct column *column, unsigned word)
{
	int result = 0;

	for (int cpu = 0; (size_t)cpu < table->n_cpus; cpu++) {
		const struct slot *slot = find_slot(feeder, column, cpu);
		int r = slot ? words_plug(table, word, cpu, slot->item.fd, slot->id) : 0;

		if (r != 0 && column)
			words_note_gap(table, word, r < 0 ? CPU_ANY : cpu);
		if (r < 0)
			return r;
		if (!slot)
			words_unplug(table, word, cpu);
		result |= r;
	}
	return result;
}

void event_feeder_read_times(struct event_feeder *feeder, struct shared_column *columns)
{
	struct tally *tallies = feeder->scratch->tallies;

	memset(tallies, 0, plan_of(feeder)->n_columns * sizeof(*tallies));
	target_counters_count(&feeder->machine, feeder->scratch, NULL, true);
	for (size_t i = 0; i < plan_of(feeder)->n_columns; i++) {
		columns[i].wanted_nsec += tallies[i].wanted;
		columns[i].measured_nsec += tallies[i].measured;
	}
}

static void check_group(const struct plan *plan, struct evgroup *group,
                        struct shared_column *columns)
{
	if (group->members->attr.pinned)
		evgroup_read(group);
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 && group->interrupted)
			columns[plan->parts[evsel->tag].column].n_interruptions++;
	group->interrupted = plan_group_is_waiting(plan, group);
}

HOT void event_feeder_check_groups(struct event_feeder *feeder, struct shared_column *columns)
{
	const struct evlist *evlist;
	struct evgroup *group;

	DL_FOREACH (feeder->machine.evlists, evlist)
		DL_FOREACH (evlist->groups, group)
			check_group(plan_of(feeder), group, columns);
}

void event_feeder_save(const struct event_feeder *feeder, struct buffer *out)
{
	size_t section;

	counter_set_save(&feeder->counters, out);
	section = state_begin_section(out, SECTION_TARGETS);
	target_counters_save(&feeder->machine, NULL, counter_set_is_rotating(&feeder->counters),
	                     out);
	snapshot_end_section(out, section);
}
