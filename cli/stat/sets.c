#include "stat/sets.h"

#include <sys/param.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "event/modifiers.h"
#include "event/spec.h"
#include "output/output.h"
#include "stat/metrics.h"

#define DEFAULT_EVENTS                                                                             \
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,"     \
	"branch-misses"
/* Clocks ignore the level, so :u changes nothing but the privilege that is needed. */
#define HIDDEN_CLOCK "task-clock:u"

static const char *const detailed_events[] = {
	"L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
	("L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,"
	 "iTLB-loads,iTLB-load-misses"),
	"L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

/* Which of the request's events and targets make one set. */
struct share {
	enum scope scope;
	char *const *targets;
	size_t n_targets;
	enum {
		ALL_EVENTS,
		/* Those of the machine are uncore events, and any that follow the last -G. */
		TARGET_EVENTS,
		MACHINE_EVENTS,
		/* The event at the place of its one target. */
		PAIRED_EVENT,
		/* Those at an empty entry, or beyond the list. */
		UNPAIRED_EVENTS,
	} events;
};

struct planner {
	struct stat_sets *sets;
	const struct stat_request *request;
	struct event_catalog *catalog;
	/* Without the privilege to count the kernel, tasks are counted in user space. */
	bool user_only, told_user_only;
	/* The ordinals of the events that follow the last -G. From list_events(). */
	size_t trailing_start, trailing_end;
};

static int refuse(int r, const struct error *error)
{
	return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", error->message);
}

static int add_events(const struct planner *planner, struct event_list *list,
                      struct event_flag events)
{
	size_t first = list->count;
	struct error error;
	int r = event_list_parse(list, planner->catalog, events.text, &error);

	if (r == 0 && list->count == first)
		return complain(EXIT_USAGE, "-e has no events; counterctl events shows some");
	for (size_t i = first; r == 0 && events.filter && i < list->count; i++)
		r = event_spec_set_filter(&list->events[i], planner->catalog, events.filter,
		                          &error);
	return r < 0 ? refuse(r, &error) : 0;
}

static int list_events(struct planner *planner, struct event_list *list)
{
	const struct stat_request *request = planner->request;
	int status = 0;

	if (request->events.count == 0 && request->metrics.count == 0 && !request->null_run)
		status = add_events(planner, list, (struct event_flag){ DEFAULT_EVENTS });
	for (size_t i = 0; status == 0 && i < request->events.count; i++) {
		status = add_events(planner, list, request->events.items[i]);
		if (i < request->n_cgroup_events || request->n_cgroup_events == 0)
			planner->trailing_start = list->count;
		planner->trailing_end = list->count;
	}
	for (size_t i = 0; status == 0 && i < MIN(request->detail, ARRAY_SIZE(detailed_events));
	     i++)
		status = add_events(planner, list, (struct event_flag){ detailed_events[i] });
	return status;
}

static bool shares_event(const struct planner *planner, const struct share *share, size_t ordinal,
                         const struct event_spec *event)
{
	bool trailing = ordinal >= planner->trailing_start && ordinal < planner->trailing_end;
	const struct words *all_targets = &planner->request->targets;

	switch (share->events) {
	case TARGET_EVENTS:
	case MACHINE_EVENTS:
		return (event->kind == EVENT_UNCORE || trailing) ==
		       (share->events == MACHINE_EVENTS);
	case PAIRED_EVENT:
		return ordinal == (size_t)(share->targets - all_targets->words);
	case UNPAIRED_EVENTS:
		return ordinal >= all_targets->count || !*all_targets->words[ordinal];
	default:
		return true;
	}
}

static int take_events(struct planner *planner, const struct share *share,
                       struct set_builder *builder, struct stat_set *set)
{
	const struct set_config *config = builder->config;
	AUTO_CLEAR(event_list) list = { 0 };
	int status = list_events(planner, &list);
	struct error error;

	builder->config->events.n_groups = list.n_groups;
	for (size_t i = 0; status == 0 && i < list.count; i++) {
		if (!shares_event(planner, share, i, &list.events[i]))
			continue;
		if (list.events[i].kind == EVENT_UNCORE &&
		    (config->scope != SCOPE_MACHINE ||
		     (config->by != BY_TOTAL && config->by != BY_SOCKET)))
			return complain(EXIT_USAGE,
			                "%s is an uncore event, which has lines only for the whole "
			                "machine or, with --per-socket, for sockets",
			                list.events[i].name);
		set->ordinals[config->events.count] = i;
		if (set_builder_take_event(builder, &list.events[i], (struct origin){ 0 }, &error) <
		    0)
			return refuse(-ENOMEM, &error);
	}
	for (size_t i = config->events.count; i < EVENT_LIST_LIMIT; i++)
		set->ordinals[i] = list.count + i;
	return status;
}

static int take_targets(const struct planner *planner, const struct share *share,
                        struct set_builder *builder, struct stat_set *set)
{
	const struct stat_request *request = planner->request;
	struct set_config *config = builder->config;
	/* -C does not narrow an uncore event. */
	bool all_cpus =
	        share->events == MACHINE_EVENTS && !stat_request_has_trailing_events(request);
	struct error error;

	for (size_t i = 0; i < share->n_targets; i++) {
		const char *spelled;
		int r;

		if (!*share->targets[i])
			continue;
		r = set_builder_add_target(builder, share->scope, share->targets[i],
		                           (struct origin){ 0 }, &error);
		if (r < 0)
			return refuse(r, &error);
		spelled = scope_is_cgroups(share->scope) ? config->patterns[config->n_patterns - 1]
		                                         : NULL;
		if (spelled && words_add(&set->patterns, spelled, strlen(spelled)) < 0)
			return complain_no_memory();
	}
	config->by =
	        scope_is_cgroups(share->scope) && request->by == BY_TOTAL ? BY_CGROUP : request->by;
	config->cpus = request->cpus && !all_cpus ? cpu_map_copy(request->cpus) : NULL;
	return request->cpus && !all_cpus && !config->cpus ? complain_no_memory() : 0;
}

/* A name that the user chose stays as it is. Any other shows a :u that was not asked for. */
static int name_event(struct planner *planner, struct stat_set *set, struct event_spec *event,
                      bool on_tasks)
{
	bool unchosen = strncmp(event->name, event->text, strlen(event->name)) == 0;
	int r = words_add(&set->names, event->name, strlen(event->name));

	if (r == 0 && planner->request->level)
		return event_spec_restrict(event, planner->request->level, NULL);
	if (r < 0 || !planner->user_only || !on_tasks || !event_spec_counts_in_user_mode(event))
		return r;
	r = event_spec_restrict(event, "u", NULL);
	if (r > 0 && !TAKE(planner->told_user_only, true))
		stat_tell(planner->request,
		          "counting user space only (:u); to count the kernel too, "
		          "run as root or with CAP_PERFMON");
	return r > 0 && unchosen
	               ? modifiers_append(&set->names.words[set->names.count - 1], "u", NULL)
	               : r;
}

/*
 * The kernel itself follows a task's descendants with plain events, which take hardware counters
 * only while those run. It cannot do so for uprobes, give each thread a row, or measure more than a
 * count.
 */
static bool inherits_counters(const struct set_config *config)
{
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].kind == EVENT_UPROBE ||
		    config->events.events[i].measure)
			return false;
	return (config->scope == SCOPE_PID || config->scope == SCOPE_TID) && config->by == BY_TOTAL;
}

static int finish(struct planner *planner, const struct stat_metrics *metrics,
                  struct set_builder *builder, struct stat_set *set)
{
	struct set_config *config = builder->config;
	AUTO_CLEAR(problem_list) problems = { 0 };
	struct error error;
	int r = 0;

	set->n_events = config->events.count;
	for (size_t i = 0; r >= 0 && i < set->n_events; i++)
		r = name_event(planner, set, &config->events.events[i],
		               scope_is_tasks(config->scope));
	if (r < 0)
		return complain_no_memory();
	r = set_builder_add_events(builder, planner->catalog, HIDDEN_CLOCK, &error);
	if (r < 0)
		return refuse(r, &error);
	if (stat_metrics_add(metrics, config, set->shown) != 0)
		return EXIT_FAILURE;

	/* The run ends the intervals, so that the first begins when the counting does. */
	config->interval_usec = INTERVAL_MAX_USEC;
	config->enabled = set->counts_command && !planner->request->delay_usec;
	if (inherits_counters(config))
		config->engine = ENGINE_PERF;
	if (set_builder_finish(builder, &set->config, &problems) == 0)
		return 0;
	for (size_t i = 0; i < problems.count; i++)
		complain(0, "%s", problems.problems[i].message);
	return problems.count > 0 ? EXIT_USAGE : complain_no_memory();
}

static void stat_set_clear(struct stat_set *set)
{
	set_config_unref(set->config);
	words_clear(&set->names);
	words_clear(&set->patterns);
	free(set->ordinals);
}

/* With -n, the hidden clock alone tells of the targets, and gives --json a sample. */
static bool needs_empty_set(const struct planner *planner, const struct share *share)
{
	const struct stat_request *request = planner->request;

	if (!request->null_run || share->events == MACHINE_EVENTS)
		return false;
	return request->scope != SCOPE_MACHINE || request->format == STAT_JSON;
}

/* Any other share without events makes no set. */
static int add_set(struct planner *planner, struct share share)
{
	const struct stat_request *request = planner->request;
	AUTO_CLEAR(stat_set) set = { .ordinals = calloc(EVENT_LIST_LIMIT, sizeof(size_t)) };
	AUTO_CLEAR(stat_metrics) metrics = { 0 };
	AUTO_CLEAR(set_builder) builder = { 0 };
	struct stat_sets *sets = planner->sets;
	char name[256] = "stat";
	int status;

	if (sets->count > 0)
		snprintf(name, sizeof(name), "stat:%s",
		         share.n_targets ? *share.targets : "machine");
	if (!set.ordinals || set_builder_start(&builder, name, (struct origin){ 0 }) < 0 ||
	    ARRAY_RESERVE(sets->sets, sets->capacity, sets->count + 1) < 0)
		return complain_no_memory();
	set.counts_command = request->counts_command && share.scope != SCOPE_MACHINE;
	status = take_targets(planner, &share, &builder, &set)
	                 ?: take_events(planner, &share, &builder, &set);
	if (status == 0 && share.events != MACHINE_EVENTS)
		status = stat_metrics_add_events(&metrics, &request->metrics, planner->catalog,
		                                 &builder);
	if (status != 0 || (builder.config->events.count == 0 && !needs_empty_set(planner, &share)))
		return status;
	status = finish(planner, &metrics, &builder, &set);
	if (status == 0)
		sets->sets[sets->count++] = TAKE(set, (struct stat_set){ 0 });
	return status;
}

/* perf pairs the entries of -G with the events, and only that gives an empty entry a meaning. */
static int decide_pairing(struct planner *planner)
{
	const struct stat_request *request = planner->request;
	AUTO_CLEAR(event_list) list = { 0 };
	int status = list_events(planner, &list);

	planner->sets->paired = request->events.count > 0 && request->metrics.count == 0 &&
	                        list.count >= request->targets.count;
	return status;
}

static int add_cgroup_sets(struct planner *planner)
{
	const struct words *targets = &planner->request->targets;
	struct share each = { planner->request->scope, targets->words, targets->count,
		              TARGET_EVENTS };
	struct share machine = { SCOPE_MACHINE, .events = MACHINE_EVENTS };
	int status = 0;

	for (size_t i = 0; i < targets->count; i++)
		if (!*targets->words[i])
			machine.events = ALL_EVENTS;
	if (machine.events == ALL_EVENTS)
		status = decide_pairing(planner);
	if (planner->sets->paired) {
		each.events = PAIRED_EVENT;
		machine.events = UNPAIRED_EVENTS;
	}
	if (!planner->sets->paired && planner->request->by == BY_TOTAL)
		return status ?: add_set(planner, each) ?: add_set(planner, machine);
	each.n_targets = 1;
	for (; status == 0 && each.targets < targets->words + targets->count; each.targets++)
		if (**each.targets)
			status = add_set(planner, each);
	return status ?: add_set(planner, machine);
}

static bool mixes_measure_and_uncore(const struct set_config *config)
{
	bool measure = false, uncore = false;

	for (size_t i = 0; i < config->events.count; i++) {
		measure |= config->events.events[i].measure != NULL;
		uncore |= config->events.events[i].kind == EVENT_UNCORE;
	}
	return measure && uncore;
}

/* A measure needs BPF, which cannot count uncore events. Those then get a set of their own. */
static int add_machine_sets(struct planner *planner)
{
	struct stat_sets *sets = planner->sets;
	int status = add_set(planner, (struct share){ SCOPE_MACHINE, .events = ALL_EVENTS });

	if (status != 0 || sets->count == 0 || !mixes_measure_and_uncore(sets->sets[0].config))
		return status;
	stat_set_clear(&sets->sets[--sets->count]);
	return add_set(planner, (struct share){ SCOPE_MACHINE, .events = TARGET_EVENTS })
	               ?: add_set(planner,
	                          (struct share){ SCOPE_MACHINE, .events = MACHINE_EVENTS });
}

static bool may_count(bool kernel)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = !kernel,
	};
	AUTO_CLOSE int fd =
	        (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd >= 0;
}

int stat_sets_build(struct stat_sets *sets, const struct stat_request *request)
{
	struct share share = { request->scope, request->targets.words, request->targets.count,
		               TARGET_EVENTS };
	struct planner planner = { sets, request };
	AUTO(event_catalog) catalog = NULL;
	/* Until stat_sets_aim(). */
	char any_pid[] = "1", *command[] = { any_pid };
	size_t n_before;
	int status;

	if (event_catalog_new(NULL, &catalog) < 0)
		return complain_no_memory();
	planner.catalog = catalog;
	if (scope_is_cgroups(request->scope))
		return add_cgroup_sets(&planner);
	if (request->counts_command)
		share = (struct share){ request->no_inherit ? SCOPE_TID : SCOPE_PID, command, 1,
			                TARGET_EVENTS };
	if (share.scope == SCOPE_MACHINE && !request->cpus)
		return add_machine_sets(&planner);

	planner.user_only = !may_count(true) && may_count(false);
	status = add_set(&planner, share);
	n_before = sets->count;
	if (status == 0)
		status = add_set(&planner,
		                 (struct share){ SCOPE_MACHINE, .events = MACHINE_EVENTS });
	if (sets->count > n_before)
		stat_tell(request, "uncore events, such as %s, count the whole machine",
		          sets->sets[n_before].names.words[0]);
	return status;
}

void stat_sets_aim(struct stat_sets *sets, pid_t command)
{
	for (size_t i = 0; i < sets->count; i++)
		if (sets->sets[i].counts_command)
			sets->sets[i].config->pids[0] = command;
}

void stat_sets_clear(struct stat_sets *sets)
{
	for (size_t i = 0; i < sets->count; i++)
		stat_set_clear(&sets->sets[i]);
	free(sets->sets);
}
