#include "engine/bpf/shared_counter.h"

#include <assert.h>

#include "base/digest.h"
#include "event/spec.h"

/* The tokens of a tracepoint's program and link follow the instance. */
#define INSTANCE_MASK (~UINT64_C(1))

size_t shared_counter_select(const struct plan *plan, size_t column, size_t *ret_columns)
{
	size_t sched_group = plan->columns[column].sched_group, count = 0;
	bool alone = plan->sched_groups[sched_group].kind == SCHED_AUTOMATIC;

	for (size_t i = 0; i < plan->n_columns; i++)
		if (column_is_countable(&plan->columns[i]) &&
		    (plan->rotating ||
		     (alone ? i == column : plan->columns[i].sched_group == sched_group)))
			ret_columns[count++] = i;
	return count;
}

int shared_counter_identity(const struct plan *plan, const size_t *columns, size_t n_columns,
                            uint64_t *ret)
{
	const struct set_config *config = plan->config;
	AUTO_CLEAR(buffer) text = { 0 };

	if (config->cpus)
		cpu_map_format(config->cpus, &text);
	/* Turns belong to one set. */
	if (plan->rotating)
		buffer_printf(&text, " %u/%ju %s", config->slots, (uintmax_t)config->rotate_usec,
		              config->name);
	for (size_t i = 0; i < n_columns; i++) {
		const struct column *column = &plan->columns[columns[i]];
		bool strict = plan->sched_groups[column->sched_group].kind == SCHED_STRICT;
		size_t first = 0;

		while (plan->columns[columns[first]].sched_group != column->sched_group)
			first++;
		buffer_printf(&text, "\n%zu %d ", first, strict && n_columns > 1);
		event_spec_identity(column->event, &text);
	}
	*ret = digest_add(DIGEST_INITIAL, text.data, text.size);
	return text.failed ? -ENOMEM : 0;
}

static void tell_changed(struct shared_counter *counter)
{
	counter->listener.changed(counter->listener.userdata, counter);
}

static void note_gap(const struct shared_counter *counter, size_t column, int cpu)
{
	volatile struct word_info *word =
	        &counter->table->control->words[counter->columns[column].word];

	if (word->gap_cpu != cpu) {
		word->n_earlier_gaps = word->n_gaps;
		word->gap_cpu = cpu;
	}
	word->n_gaps++;
}

static void note_plugged(struct shared_counter *counter)
{
	const struct cpu_map *online = cpu_watch_online(counter->env->cpus);

	for (size_t i = 0; i < counter->plan.n_columns; i++) {
		struct shared_column *column = &counter->columns[i];

		column->plugged = false;
		for (size_t cpu = 0; cpu < online->count; cpu++)
			column->plugged |=
			        words_are_plugged(counter->table, column->word, online->cpus[cpu]);
	}
}

static void note_if_switches(const struct shared_counter *counter, const struct column *column)
{
	if (column && column->event->kind == EVENT_TRACEPOINT &&
	    strstr(column->event->text, "sched_switch"))
		counter->listener.follows_switches(counter->listener.userdata);
}

/* The slot that counts a word on a CPU, or NULL. Of several clocks there, the first serves. */
static const struct slot *find_slot(const struct shared_counter *counter,
                                    const struct column *column, int cpu)
{
	const struct evlist *evlist;

	DL_FOREACH (counter->machine.evlists, evlist) {
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
			bool its = column ? plan_column_of(&counter->plan, evsel) == column
			                  : evsel->tag == TAG_CLOCK;
			int at = its ? cpu_map_index(group->cpus, cpu) : -1;

			if (at >= 0 && evsel_slot(evsel, (size_t)at)->item.fd >= 0)
				return evsel_slot(evsel, (size_t)at);
		}
	}
	return NULL;
}

/* With a NULL column, plugs the clock. Returns whether anything is new. */
static int plug_events(struct shared_counter *counter, const struct column *column, unsigned word)
{
	int result = 0;

	for (int cpu = 0; (size_t)cpu < counter->table->n_cpus; cpu++) {
		const struct slot *slot = find_slot(counter, column, cpu);
		int r = slot ? words_plug(counter->table, word, cpu, slot->item.fd, slot->id) : 0;

		if (r != 0 && column)
			note_gap(counter, column - counter->plan.columns, r < 0 ? CPU_ANY : cpu);
		if (r < 0)
			return r;
		if (!slot)
			words_unplug(counter->table, word, cpu);
		result |= r;
	}
	if (result)
		note_if_switches(counter, column);
	return result;
}

/* Makes the programs read just the events that are open. */
static int plug_all_events(struct shared_counter *counter)
{
	int any = 0, r = 0;

	for (size_t i = 0; r >= 0 && i < counter->plan.n_columns; i++) {
		r = plug_events(counter, &counter->plan.columns[i], counter->columns[i].word);
		any |= r;
	}
	if (r >= 0 && counter->has_clock)
		any |= r = plug_events(counter, NULL, shared_counter_clock_word(counter));
	if (any)
		bpf_table_flush_all(counter->table);
	note_plugged(counter);
	return r < 0 ? r : 0;
}

static void describe_trouble(struct shared_counter *counter, int error)
{
	struct plan *plan = &counter->plan;

	counter->trouble.message[0] = '\0';
	if (error == -EMFILE)
		error_format(&counter->trouble,
		             "too few fds: %zu more are needed; raise the limit of %zu "
		             "(LimitNOFILE=, ulimit -n)",
		             counter->machine.n_wanted, counter->env->fd_limit);
	else if (error < 0)
		error_format(&counter->trouble, "cannot open the counters: %s", strerror(-error));
	for (size_t i = 0; error < 0 && i < plan->n_columns; i++)
		if (!plan->columns[i].opened && !plan->columns[i].refusal)
			column_set_note(&plan->columns[i], REASON_FAILED, "%s",
			                counter->trouble.message);
}

/* The programs keep a closed event alive, and lose none of it, until it is unplugged. */
static void on_events_changed(void *userdata, UNUSED struct target_counters *machine)
{
	struct shared_counter *counter = userdata;
	int r = plug_all_events(counter);

	if (counter_set_is_settled(&counter->counters)) {
		describe_trouble(counter, counter->counters.error ?: counter->machine.error ?: r);
		counter_set_end_trial(&counter->counters, false);
	}
	tell_changed(counter);
}

static void on_gap(void *userdata, UNUSED struct target_counters *machine, size_t column, int cpu)
{
	note_gap(userdata, column, cpu);
}

static void on_fds_changed(void *userdata)
{
	const struct shared_counter *counter = userdata;

	if (counter->started)
		counter->listener.fds_changed(counter->listener.userdata);
}

static int init_events(struct shared_counter *counter, const struct shared_counter_state *saved,
                       struct fdbag *fds)
{
	static const struct target_counters_ops ops = {
		.changed = on_events_changed,
		.gap = on_gap,
		.fds_changed = on_fds_changed,
	};
	struct target_list *list = &counter->counters.targets;
	int columns[counter->plan.n_columns];
	struct evlist_restore restore = { &counter->plan, counter->env->poller, NULL, columns,
		                          fds };
	int r = counter_set_init(&counter->counters, counter->env, &counter->plan, &ops, counter,
	                         saved ? &saved->counters : NULL);

	counter->source = counter->kind;
	if (r < 0)
		return r;
	if (!saved || !saved->counters.targets)
		return target_counters_init(&counter->machine, list,
		                            (struct target_key){ .target.kind = TARGET_MACHINE });
	if (saved->counters.n_columns != counter->plan.n_columns ||
	    saved->counters.targets->kind != TARGET_MACHINE)
		return -EBADMSG;
	restore.saved = &saved->counters;
	for (size_t i = 0; i < counter->plan.n_columns; i++)
		columns[i] = (int)i;
	return target_counters_restore(&counter->machine, list, &restore, saved->counters.targets);
}

static void on_cpu(struct cpu_listener *listener, UNUSED int cpu, UNUSED bool online)
{
	struct shared_counter *counter =
	        CONTAINER_OF(listener, struct shared_counter, cpu_listener);

	note_plugged(counter);
}

/* Without perf events there is nothing to open again when a CPU returns, so all are plugged. */
static void plug_hits(struct shared_counter *counter)
{
	bool any = false;

	for (int cpu = 0; (size_t)cpu < counter->table->n_cpus; cpu++)
		if (set_config_wants_cpu(counter->plan.config, cpu))
			any |= words_plug(counter->table, counter->first_word, cpu, -1,
			                  counter->instance) > 0;
	if (any) {
		bpf_table_flush_all(counter->table);
		note_gap(counter, 0, CPU_ANY);
	}
	counter->plan.columns[0].opened = true;
	note_plugged(counter);
}

static void assign_words(struct shared_counter *counter)
{
	for (size_t i = 0; i < counter->plan.n_columns; i++)
		words_assign(counter->table, counter->columns[i].word, counter->source,
		             counter->instance);
	if (counter->has_clock)
		words_assign(counter->table, shared_counter_clock_word(counter), WORD_TIMED,
		             counter->instance);
}

/* For a tracepoint that takes no program of ours. If perf refuses it too, perf says why. */
static void fall_back_to_events(struct shared_counter *counter)
{
	if (init_events(counter, NULL, NULL) < 0) {
		target_counters_clear(&counter->machine);
		counter_set_clear(&counter->counters);
		counter->source = WORD_HITS;
		describe_trouble(counter, -ENOMEM);
		return;
	}
	assign_words(counter);
	counter_set_start(&counter->counters);
}

static void adopt_program(struct shared_counter *counter, struct tracepoint_program program)
{
	static_assert(ACCOUNT_WORDS <= OWN_PROGRAM_LIMIT, "a word has at most one program");

	counter->program = program;
	counter->env->fds_used += 2;
	counter->env->own_programs.ids[counter->first_word] =
	        tracepoint_program_id(program.program_fd);
}

static void on_attached(void *userdata, const struct tracepoint_program *program)
{
	struct shared_counter *counter = userdata;

	if (program) {
		adopt_program(counter, *program);
		counter->trouble.message[0] = '\0';
		plug_hits(counter);
		note_if_switches(counter, &counter->plan.columns[0]);
		on_fds_changed(counter);
	} else {
		fall_back_to_events(counter);
	}
	counter->attach = NULL;
	tell_changed(counter);
}

static void start_attach(struct shared_counter *counter)
{
	/* A lost program's last hits are charged before the word moves on to others. */
	for (int cpu = 0; (size_t)cpu < counter->table->n_cpus; cpu++)
		words_unplug(counter->table, counter->first_word, cpu);
	if (counter_env_has_room(counter->env, 2, false))
		counter->attach = attach_job_start(
		        counter->env->poller, counter->plan.config, counter->plan.columns[0].event,
		        counter->table->fds[MAP_CPUS],
		        words_assign_hits(counter->table, counter->first_word), on_attached,
		        counter);
	if (!counter->attach)
		fall_back_to_events(counter);
}

static bool has_events(const struct shared_counter *counter)
{
	return counter->source == counter->kind;
}

void shared_counter_start(struct shared_counter *counter, bool paused)
{
	if (TAKE(counter->started, true))
		return;
	counter->plan.enabled = counter->n_enabled > 0;
	counter->plan.paused = paused;
	counter_env_listen(counter->env, &counter->cpu_listener);
	assign_words(counter);
	if (has_events(counter)) {
		counter_set_start(&counter->counters);
		counter_set_apply(&counter->counters, false);
		note_plugged(counter);
	} else if (counter->source == WORD_SWITCHES || counter->program.link_fd >= 0) {
		plug_hits(counter);
	} else {
		start_attach(counter);
	}
}

bool shared_counter_is_settled(const struct shared_counter *counter)
{
	return counter->started && !counter->attach &&
	       (!has_events(counter) || counter_set_is_settled(&counter->counters));
}

int shared_counter_apply(struct shared_counter *counter, bool paused)
{
	struct plan *plan = &counter->plan;
	bool was_enabled = TAKE(plan->enabled, counter->n_enabled > 0);

	if (TAKE(plan->paused, paused) == paused && was_enabled == plan->enabled)
		return 0;
	return has_events(counter)
	               ? counter_set_apply(&counter->counters, was_enabled != plan->enabled)
	               : 0;
}

static void read_machine_times(struct shared_counter *counter)
{
	struct tally *tallies = counter->scratch->tallies;

	memset(tallies, 0, counter->plan.n_columns * sizeof(*tallies));
	target_counters_count(&counter->machine, counter->scratch, NULL, true);
	for (size_t i = 0; i < counter->plan.n_columns; i++) {
		counter->columns[i].wanted_nsec += tallies[i].wanted;
		counter->columns[i].measured_nsec += tallies[i].measured;
	}
}

static void check_group(struct shared_counter *counter, struct evgroup *group)
{
	if (group->members->attr.pinned)
		evgroup_read(group);
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 && group->interrupted)
			counter->columns[counter->plan.parts[evsel->tag].column].n_interruptions++;
	group->interrupted = plan_group_is_waiting(&counter->plan, group);
}

HOT void shared_counter_check(struct shared_counter *counter)
{
	const struct evlist *evlist;
	struct evgroup *group;

	if (counter->program.program_fd >= 0) {
		struct word_info *word = &counter->table->control->words[counter->first_word];
		uint64_t n_skipped = tracepoint_program_misses(counter->program.program_fd);

		if (TAKE(word->n_skipped_runs, n_skipped) != n_skipped)
			note_gap(counter, 0, CPU_ANY);
	}
	if (!has_events(counter))
		return;
	counter_set_check_tracepoints(&counter->counters, true);
	if (counter->kind == WORD_TIMED && !counter->table->control->options.has_times)
		read_machine_times(counter);
	else if (counter->has_clock)
		DL_FOREACH (counter->machine.evlists, evlist)
			DL_FOREACH (evlist->groups, group)
				check_group(counter, group);
}

void shared_counter_retry(struct shared_counter *counter)
{
	if (!counter->trouble.message[0] || !shared_counter_is_settled(counter))
		return;
	if (has_events(counter))
		target_counters_open(&counter->machine);
	else
		start_attach(counter);
}

static bool is_context_switches(const struct event_spec *event)
{
	return event->kind == EVENT_SOFTWARE && !event_spec_excludes(event) &&
	       event->parts[0].attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

/* A software event in a hardware group is multiplexed with it. */
static void choose_words(struct shared_counter *counter)
{
	const struct plan *plan = &counter->plan;
	const struct event_spec *first = plan->columns[0].event;

	counter->has_clock = plan->rotating;
	for (size_t i = 0; i < plan->n_columns; i++)
		counter->has_clock |= plan->columns[i].event->parts[0].attr.pinned;
	counter->kind = counter->has_clock || plan_takes_counter(plan, &plan->columns[0])
	                        ? WORD_TIMED
	                        : WORD_COUNT;
	counter->n_words = (plan->n_columns + counter->has_clock) * word_width(counter->kind);

	counter->source = counter->kind;
	if (counter->n_words == 1 && is_context_switches(first))
		counter->source = WORD_SWITCHES;
	else if (counter->n_words == 1 && tracepoint_program_suits(first))
		counter->source = WORD_HITS;
}

int shared_counter_new(struct counter_env *env, struct bpf_table *table,
                       struct shared_counter_listener listener, const struct plan *plan,
                       const size_t *columns, size_t n_columns, struct shared_counter **ret)
{
	AUTO(shared_counter) counter = malloc(sizeof(*counter));

	if (!counter)
		return -ENOMEM;
	*counter = (struct shared_counter){
		.env = env,
		.table = table,
		.listener = listener,
		.instance = fdbag_new_token() & INSTANCE_MASK,
		.columns = calloc(n_columns, sizeof(*counter->columns)),
		.scratch = calloc(1, sizeof(struct row) + n_columns * sizeof(struct tally)),
		.program = { -1, -1 },
		.cpu_listener.changed = on_cpu,
	};
	if (!counter->columns || !counter->scratch ||
	    plan_init_subset(&counter->plan, plan, columns, n_columns) < 0 ||
	    shared_counter_identity(plan, columns, n_columns, &counter->identity) < 0)
		return -ENOMEM;
	/* The next set to ask for it may give the events other names. */
	for (size_t i = 0; i < n_columns; i++)
		counter->plan.columns[i].identity = i;
	choose_words(counter);
	*ret = TAKE_PTR(counter);
	return 0;
}

static void set_first_word(struct shared_counter *counter, unsigned first_word)
{
	counter->first_word = first_word;
	for (size_t i = 0; i < counter->plan.n_columns; i++)
		counter->columns[i].word = first_word + i * word_width(counter->kind);
}

int shared_counter_place(struct shared_counter *counter, unsigned first_word)
{
	set_first_word(counter, first_word);
	return has_events(counter) ? init_events(counter, NULL, NULL) : 0;
}

int shared_counter_restore(struct shared_counter *counter, const struct shared_counter_state *saved,
                           struct fdbag *fds)
{
	const struct bpf_control *control = counter->table->control;

	if (saved->first_word > ACCOUNT_WORDS - counter->n_words)
		return -ESTALE;
	for (unsigned i = 0; i < counter->n_words; i++)
		if (control->words[saved->first_word + i].instance != saved->instance)
			return -ESTALE;
	if (control->kinds[saved->first_word] != counter->source &&
	    control->kinds[saved->first_word] != counter->kind)
		return -ESTALE;
	set_first_word(counter, (unsigned)saved->first_word);
	counter->instance = saved->instance;
	counter->restored = true;
	if (control->kinds[saved->first_word] == counter->kind)
		return init_events(counter, saved, fds);
	if (fdbag_has(fds, saved->instance) && fdbag_has(fds, saved->instance + 1))
		adopt_program(counter,
		              (struct tracepoint_program){ fdbag_move(fds, saved->instance),
		                                           fdbag_move(fds, saved->instance + 1) });
	return 0;
}

void shared_counter_release_words(struct shared_counter *counter)
{
	for (unsigned i = 0; (counter->started || counter->restored) && i < counter->n_words; i++)
		words_release(counter->table, counter->first_word + i);
}

void shared_counter_free(struct shared_counter *counter)
{
	if (!counter)
		return;
	counter->started = false;
	attach_job_cancel(counter->attach);
	counter->env->fds_used -= counter->program.link_fd >= 0 ? 2 : 0;
	tracepoint_program_close(counter->env->poller, &counter->program);
	counter_env_unlisten(counter->env, &counter->cpu_listener);
	target_counters_clear(&counter->machine);
	counter_set_clear(&counter->counters);
	plan_clear(&counter->plan);
	free(counter->columns);
	free(counter->scratch);
	free(counter);
}

HOT size_t shared_counter_n_fds(const struct shared_counter *counter)
{
	return counter->machine.n_fds + (counter->program.link_fd >= 0 ? 2 : 0);
}

void shared_counter_save(const struct shared_counter *counter, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_SHARED_COUNTER), targets;

	SNAPSHOT_PUT(out, counter->identity, counter->instance, counter->first_word);
	plan_save_columns(&counter->plan, out);
	if (has_events(counter)) {
		counter_set_save(&counter->counters, out);
		targets = state_begin_section(out, SECTION_TARGETS);
		target_counters_save(&counter->machine, NULL,
		                     counter_set_is_rotating(&counter->counters), out);
		snapshot_end_section(out, targets);
	}
	snapshot_end_section(out, section);
}

void shared_counter_lend_fds(const struct shared_counter *counter, struct fdbag *fds)
{
	counter_set_lend_fds(&counter->counters, fds);
	if (counter->program.link_fd < 0)
		return;
	fdbag_add(fds, counter->instance, counter->program.program_fd);
	fdbag_add(fds, counter->instance + 1, counter->program.link_fd);
}
