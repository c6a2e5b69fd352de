#include "remote/question.h"

#include "output/output.h"
#include "remote/ranking.h"

/* For a daemon with no set to take events from. */
#define DEFAULT_EVENTS "events = task-clock, context-switches, page-faults\n"

void question_clear(struct question *question)
{
	event_flags_clear(&question->events);
	words_clear(&question->presets);
	words_clear(&question->targets);
	buffer_clear(&question->title);
}

static int take_targets(struct question *question, enum scope scope)
{
	if (question->scope != SCOPE_MACHINE && question->scope != scope)
		return complain(EXIT_USAGE, "choose one of --unit, --container, --pod, --cgroup, "
		                            "--process, -p and -t");
	question->scope = scope;
	return words_add_targets(&question->targets, scope, optarg, false);
}

static int take_by(struct question *question)
{
	enum by by;
	int status = by_flag_parse(optarg, &by);

	if (status == 0)
		question->by = by_name(by);
	return status;
}

int question_take_flag(struct question *question, int flag)
{
	question->asked = true;
	switch (flag) {
	case 'e':
		if (!optarg[strspn(optarg, ", \t")])
			return complain(EXIT_USAGE,
			                "-e has no events; counterctl events shows some");
		return event_flags_add(&question->events, optarg);
	case QUESTION_FILTER:
		return event_flags_add_filter(&question->events, optarg);
	case 'M':
		if (!optarg[strspn(optarg, ", ")])
			return complain(EXIT_USAGE, "--use needs a preset, such as waiting");
		return words_add_presets(&question->presets, optarg);
	case 'C':
		question->cpus = optarg;
		return 0;
	case QUESTION_BY:
		return take_by(question);
	case QUESTION_UNIT:
		return take_targets(question, SCOPE_UNIT);
	case QUESTION_CONTAINER:
		return take_targets(question, SCOPE_CONTAINER);
	case QUESTION_POD:
		return take_targets(question, SCOPE_POD);
	case 'G':
		return take_targets(question, SCOPE_CGROUP);
	case QUESTION_PROCESS:
		return take_targets(question, SCOPE_PROCESS);
	default:
		return take_targets(question, flag == 'p' ? SCOPE_PID : SCOPE_TID);
	}
}

/* Turns the result of writing a flag's value as a line into an exit status. */
static int check_written(int result, const char *flag, const char *value)
{
	if (result != -EINVAL)
		return result < 0 ? complain_no_memory() : 0;
	return complain(EXIT_USAGE,
	                "--%s: \"%.200s\" cannot be asked for; it must be one line of UTF-8, "
	                "without control characters or stray quotes",
	                flag, value);
}

/* A filter takes a line of its own, on which the event needs a name: that of its tracepoint. */
static int write_filtered_event(struct buffer *lines, const struct event_flag *event, size_t number)
{
	const char *name = strchr(event->text, ':') ? strchr(event->text, ':') + 1 : event->text;
	const char *filter = event->filter + strspn(event->filter, " \t");
	int length = (int)strlen(filter);
	AUTO_CLEAR(buffer) key = { 0 };
	AUTO_CLEAR(buffer) value = { 0 };

	while (length > 0 && strchr(" \t", filter[length - 1]))
		length--;
	if (length == 0)
		return complain(EXIT_USAGE, "--filter is empty; write it like 'count > 4096'");
	buffer_printf(&key, "event.%.*s", (int)strcspn(name, "/:=, \t"), name);
	if (buffer_string(&key) && strstr(buffer_string(lines) ?: "", key.data))
		buffer_printf(&key, "-%zu", number);
	buffer_printf(&value, "%s if %.*s", event->text + strspn(event->text, " \t"), length,
	              filter);
	if (!buffer_string(&key) || !buffer_string(&value))
		return complain_no_memory();
	return check_written(opening_add_line(lines, key.data, value.data), "filter", value.data);
}

static int write_items(struct buffer *lines, const char *key, const struct words *items)
{
	int status = 0;

	for (size_t i = 0; status == 0 && i < items->count; i++)
		status = check_written(opening_add_item(lines, key, items->words[i]), key,
		                       items->words[i]);
	return status;
}

static int write_events(const struct question *question, struct buffer *lines)
{
	int status = 0;

	for (size_t i = 0; status == 0 && i < question->events.count; i++) {
		const struct event_flag *event = &question->events.items[i];

		status = event->filter
		                 ? write_filtered_event(lines, event, i + 1)
		                 : check_written(opening_add_item(lines, "events", event->text),
		                                 "event", event->text);
	}
	return status ?: write_items(lines, "use", &question->presets);
}

static int write_title(struct question *question, const char *set)
{
	struct buffer *title = &question->title;
	const struct words *targets = &question->targets;

	if (targets->count == 0)
		buffer_printf(title, "%s", set ?: "machine");
	else if (question->scope == SCOPE_PID || question->scope == SCOPE_TID)
		buffer_printf(title, "%s %s", scope_name(question->scope), *targets->words);
	else
		buffer_add_string(title, *targets->words);
	if (targets->count > 1)
		buffer_printf(title, " +%zu", targets->count - 1);
	/* It would else have the name of the tab of its set. */
	if (targets->count == 0 && set)
		buffer_printf(title, question->by ? " by %s" : "*", question->by);
	return buffer_string(title) ? 0 : complain_no_memory();
}

/* A row for each target. */
static const char *usual_by(enum scope scope)
{
	if (scope == SCOPE_MACHINE)
		return NULL;
	return by_name(scope_is_cgroups(scope) ? BY_CGROUP
	               : scope == SCOPE_TID    ? BY_THREAD
	                                       : BY_PROCESS);
}

static int add_call_like(const struct question *question, struct open_call call,
                         const struct catalog_set *set, struct opening *opening)
{
	return opening_add_like(opening, call, set,
	                        call.interval_usec > 0 ? 0 : question->usual_interval_usec);
}

/* Only the daemon knows which sets cover the target for this user, so each is tried in turn. */
static int add_calls_like_sets(const struct question *question, struct open_call call,
                               const struct catalog *catalog, const char *socket,
                               struct opening *opening)
{
	AUTO_CLEAR(ranking) ranking = { 0 };
	int r = ranking_build(&ranking, catalog, socket, question->scope, &question->targets);

	for (size_t i = 0; r == 0 && i < ranking.count; i++) {
		/* With no target, the call would have that of the set. */
		if (call.target || ranking.entries[i].whole_machine)
			r = add_call_like(question, call, ranking.entries[i].set, opening);
	}
	if (r < 0 || opening->n_calls > 0)
		return r;
	call.events = DEFAULT_EVENTS;
	return opening_add(opening, &call);
}

static int add_calls(const struct question *question, struct open_call call,
                     const struct catalog *catalog, const char *socket, struct opening *opening)
{
	struct open_call first = call;
	int r = 0;

	if (call.like)
		return add_call_like(question, call, catalog_find(catalog, call.like, NULL),
		                     opening);
	if (!call.events)
		return add_calls_like_sets(question, call, catalog, socket, opening);
	first.by = question->machine_by;
	first.optional = true;
	if (!call.by && first.by)
		r = opening_add(opening, &first);
	return r ?: opening_add(opening, &call);
}

int question_plan(struct question *question, const char *set, uint64_t interval_usec,
                  const struct catalog *catalog, const char *socket, struct opening *opening)
{
	AUTO_CLEAR(buffer) events = { 0 };
	AUTO_CLEAR(buffer) target = { 0 };
	AUTO_CLEAR(buffer) cpus = { 0 };
	struct open_call call;
	struct error error;
	int status = write_events(question, &events)
	                     ?: write_items(&target, scope_name(question->scope), &question->targets)
	                        ?: write_title(question, set);

	if (status == 0 && question->cpus)
		status = check_written(opening_add_item(&cpus, "cpus", question->cpus), "cpu",
		                       question->cpus);
	if (status != 0)
		return status;
	if (set && !catalog_find(catalog, set, &error))
		return complain(EXIT_FAILURE, "%s", error.message);
	call = (struct open_call){ set,          NULL,
		                   events.data,  target.data,
		                   cpus.data,    question->by ?: usual_by(question->scope),
		                   interval_usec };
	opening->from_flags = true;
	return add_calls(question, call, catalog, socket, opening) < 0 ? complain_no_memory() : 0;
}
