#include "remote/opening.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/duration.h"
#include "config/ini.h"

#define HURRIED_USEC (400 * USEC_PER_MSEC)

static void free_string(const char *string)
{
	free((char *)string);
}

void opening_clear(struct opening *opening)
{
	for (struct open_call *call = opening->calls; opening->n_calls > 0;
	     opening->n_calls--, call++) {
		free_string(call->like);
		free_string(call->row);
		free_string(call->events);
		free_string(call->target);
		free_string(call->cpus);
		free_string(call->by);
	}
	free(opening->calls);
	catalog_clear(&opening->described);
	*opening = (struct opening){ 0 };
}

static const char *copy_string(const char *string, bool *failed)
{
	char *copy = string ? strdup(string) : NULL;

	*failed |= string && !copy;
	return copy;
}

int opening_add(struct opening *opening, const struct open_call *call)
{
	bool failed = false;

	if (ARRAY_RESERVE(opening->calls, opening->capacity, opening->n_calls + 1) < 0)
		return -ENOMEM;
	opening->calls[opening->n_calls++] = (struct open_call){
		copy_string(call->like, &failed),
		copy_string(call->row, &failed),
		copy_string(call->events, &failed),
		copy_string(call->target, &failed),
		copy_string(call->cpus, &failed),
		copy_string(call->by, &failed),
		call->interval_usec,
		call->optional,
	};
	return failed ? -ENOMEM : 0;
}

int opening_add_like(struct opening *opening, struct open_call call, const struct catalog_set *set,
                     uint64_t wanted_usec)
{
	struct open_call faster;

	call.like = set->name;
	if (wanted_usec > set->interval_usec)
		call.interval_usec = roundup(wanted_usec, set->interval_usec);
	faster = call;
	faster.interval_usec = wanted_usec;
	faster.optional = true;
	if (wanted_usec > 0 && wanted_usec < set->interval_usec &&
	    opening_add(opening, &faster) < 0)
		return -ENOMEM;
	return opening_add(opening, &call);
}

static const char *write_config(const struct open_call *call, struct buffer *config)
{
	buffer_printf(config, "%s%s%s", call->events ?: "", call->target ?: "", call->cpus ?: "");
	if (call->by)
		buffer_printf(config, "by = %s\n", call->by);
	if (call->interval_usec > 0)
		buffer_printf(config, "interval = %s\n", duration_format(call->interval_usec).text);
	return buffer_string(config);
}

int opening_call(const struct opening *opening, struct counterd *connection)
{
	const struct open_call *call = &opening->calls[opening->current];
	AUTO_CLEAR(buffer) config = { 0 };
	json_auto_t *parameters = NULL;
	AUTO_FREE char *text = NULL;

	if (!write_config(call, &config))
		return -ENOMEM;
	parameters = json_pack("{s:s, s:s*, s:s*, s:o*, s:b}", "config", config.data, "like",
	                       call->like, "row", call->row, "firstAfterUsec",
	                       opening->hurried ? json_integer(HURRIED_USEC) : NULL, "changedOnly",
	                       true);
	text = json_dumps(parameters, 0);
	return text ? counterd_call(connection, "io.counterd.Open", text, COUNTERD_MORE) : -ENOMEM;
}

/* Appends the flag that a line of the call was written for, and a colon. */
static void add_flag(struct buffer *out, const struct open_call *call, uint64_t line)
{
	AUTO_CLEAR(buffer) config = { 0 };
	const char *key = line > 0 ? write_config(call, &config) : NULL;

	while (key && --line > 0)
		key = strchr(key, '\n') ? strchr(key, '\n') + 1 : NULL;
	if (!key || !*key)
		return;
	if (strncmp(key, "event", strlen("event")) == 0)
		buffer_add_string(out, key[strlen("event")] == '.' ? "-e with --filter: " : "-e: ");
	else if (strncmp(key, "cpus", strlen("cpus")) == 0)
		buffer_add_string(out, "--cpu: ");
	else
		buffer_printf(out, "--%.*s: ", (int)strcspn(key, " "), key);
}

/* The daemon speaks of a config file, and the user has none in front of them. */
static void add_reworded(struct buffer *out, const char *message)
{
	static const struct {
		const char *from, *to;
		/* The rest of the message is left out. */
		bool ends;
	} phrases[] = {
		{ "by = ", "--by " },
		{ "interval = ", "" },
		{ "cpus does", "--cpu does" },
		{ "remove cpus", "remove --cpu" },
		{ "use \"cgroup\"", "use --cgroup" },
		{ "or \"process\"", "or --process" },
		{ "; move it to a set with ", "; use " },
		{ "; move it to a set without", "", true },
		{ ": line ", "", true },
		{ ", and line ", ", and -e has another of that name", true },
		{ "needs a key of its own", "is written -e EVENT --filter FILTER", true },
	};

	while (*message) {
		size_t i = 0;

		while (i < ARRAY_SIZE(phrases) &&
		       strncmp(message, phrases[i].from, strlen(phrases[i].from)) != 0)
			i++;
		if (i == ARRAY_SIZE(phrases)) {
			buffer_add_char(out, *message++);
			continue;
		}
		buffer_add_string(out, phrases[i].to);
		message += strlen(phrases[i].ends ? message : phrases[i].from);
	}
}

static int describe_mistake(const struct opening *opening, const struct counterd_reply *reply,
                            struct error *error)
{
	json_auto_t *details = remote_parameters(reply);
	const json_t *problem = json_array_get(json_object_get(details, "problems"), 0);
	AUTO_CLEAR(buffer) text = { 0 };

	if (!opening->from_flags)
		return error_set(error, -EINVAL, "%s", remote_text(problem, "message"));
	add_flag(&text, &opening->calls[opening->current], remote_number(problem, "line"));
	add_reworded(&text, remote_text(problem, "message"));
	return buffer_string(&text) ? error_set(error, -EINVAL, "%s", text.data)
	                            : error_no_memory(error);
}

static int take_reply(struct opening *opening, const struct counterd_reply *reply,
                      const char *socket, struct error *error)
{
	json_auto_t *parameters = NULL;

	if (remote_is_error(reply, "io.counterd.InvalidConfig"))
		return describe_mistake(opening, reply, error);
	if (remote_is_error(reply, "org.varlink.service.MethodNotFound"))
		return error_set(error, -EOPNOTSUPP,
		                 "the running counterd is too old to open a set; restart it");
	if (counterd_reply_error(reply))
		return remote_check_reply(reply, socket, error);
	parameters = remote_parameters(reply);
	return remote_check(catalog_hold(&opening->described, json_object_get(parameters, "set")),
	                    socket, error);
}

int opening_check(struct opening *opening, const struct counterd_reply *reply, const char *socket,
                  struct error *error)
{
	int r = take_reply(opening, reply, socket, error);

	if (r == 0 || opening->current == 0)
		opening->failure = 0;
	if (r == 0)
		return 0;
	if (opening->failure == 0 && !opening->calls[opening->current].optional) {
		opening->failure = r;
		opening->refusal = *error;
	}
	if (++opening->current < opening->n_calls)
		return 1;
	opening->current = 0;
	*error = opening->refusal;
	return opening->failure;
}

int opening_describe(struct opening *opening, const struct catalog *catalog)
{
	const struct catalog_set *own = opening_set(opening);
	const struct catalog_set *fresh = own ? catalog_find(catalog, own->name, NULL) : NULL;

	return fresh ? catalog_hold(&opening->described, fresh->json) : 0;
}

int opening_add_line(struct buffer *lines, const char *key, const char *value)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	struct report report = { .problems = &problems };
	AUTO_CLEAR(ini_file) file = { 0 };
	AUTO_CLEAR(buffer) line = { 0 };
	const struct ini_entry *entry;

	buffer_printf(&line, "%s = %s\n", key, value);
	if (!buffer_string(&line))
		return -ENOMEM;
	ini_file_parse(&file, "", line.data, line.size, &report);
	if (report_result(&report) < 0)
		return report_result(&report);
	entry = file.count == 1 && file.sections->count == 1 ? file.sections->entries : NULL;
	if (!entry || strcmp(entry->key, key) != 0 || strcmp(entry->value, value) != 0)
		return -EINVAL;
	buffer_add(lines, line.data, line.size);
	return buffer_string(lines) ? 0 : -ENOMEM;
}

int opening_add_item(struct buffer *lines, const char *key, const char *item)
{
	char quote = strchr(item, '"') ? '\'' : '"';
	AUTO_CLEAR(buffer) value = { 0 };

	if (strchr(item, quote))
		return -EINVAL;
	/* Without the comma, the quotes would be those of the whole list. */
	buffer_printf(&value, "%c%s%c,", quote, item, quote);
	return buffer_string(&value) ? opening_add_line(lines, key, value.data) : -ENOMEM;
}
