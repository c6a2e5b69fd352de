/* The list syntax: entries, commas, {groups} and the `-` of an event that may be unknown. */
#include <ctype.h>

#include "event/catalog.h"
#include "event/modifiers.h"
#include "event/resolve.h"
#include "event/spec.h"

#define SPACE " \t\r\n"

struct parser {
	const char *p;
	struct event_catalog *catalog;
	struct event_list *list;
	struct error *error;
};

/* Takes the next `length` bytes, and returns them without the space at their end. */
static int take_text(struct parser *parser, size_t length, char **ret)
{
	const char *start = parser->p;

	parser->p += length;
	while (length > 0 && isspace((unsigned char)start[length - 1]))
		length--;
	if (length > EVENT_TEXT_LIMIT)
		return error_set(parser->error, -E2BIG, "\"%.32s...\" is longer than %d bytes",
		                 start, EVENT_TEXT_LIMIT);
	*ret = strndup(start, length);
	return *ret ? 0 : error_no_memory(parser->error);
}

static bool take_char(struct parser *parser, char c)
{
	parser->p += strspn(parser->p, SPACE);
	if (*parser->p != c)
		return false;
	parser->p += 1 + strspn(parser->p + 1, SPACE);
	return true;
}

static int add_unknown(struct parser *parser, const char *text)
{
	struct error *error = parser->error;
	struct event_spec *event;
	int r = event_list_add(parser->list, EVENT_SOFTWARE, &event, error);

	if (r >= 0)
		r = event_spec_set_unavailable(event, error->message, error);
	return r < 0 ? r : event_entry_describe(text, event, error);
}

static int parse_entry(struct parser *parser, bool optional)
{
	size_t first = parser->list->count;
	AUTO_FREE char *text = NULL;
	int r = take_text(parser, event_entry_length(parser->p), &text);

	if (r < 0)
		return r;
	if (*parser->p == '{')
		return error_set(parser->error, -EINVAL,
		                 "a { must start an entry, after a comma and outside any group");
	if (!*text)
		return error_set(parser->error, -EINVAL, "a - must have an event after it");
	r = event_resolve(parser->catalog, text, optional, parser->list, parser->error);
	if (r != -ENOENT || !optional)
		return r;
	event_list_truncate(parser->list, first);
	return add_unknown(parser, text);
}

static int close_group(struct parser *parser, size_t first)
{
	struct event_list *list = parser->list;
	AUTO_FREE char *modifiers = NULL;
	bool colon = take_char(parser, ':'), weak = false;
	int r = take_text(parser, strcspn(parser->p, ","), &modifiers);

	if (r < 0)
		return r;
	if (!colon && *modifiers)
		return error_set(parser->error, -EINVAL,
		                 "\"%.64s\" follows a group; put a comma or a colon after the }",
		                 modifiers);
	if (first == list->count)
		return error_set(parser->error, -EINVAL, "a group is empty; put events in the {}");
	r = modifiers_check(modifiers, parser->error);
	list->n_groups++;
	for (size_t i = first; r >= 0 && i < list->count; i++) {
		struct event_spec *event = &list->events[i];

		event->group = list->n_groups;
		r = modifiers_apply(modifiers, event, i == first, parser->error)
		            ?: modifiers_append(&event->text, modifiers, parser->error);
		weak |= event->weak;
	}
	for (size_t i = first; i < list->count; i++)
		list->events[i].weak = weak;
	return r;
}

static int parse_group(struct parser *parser, bool optional)
{
	size_t first = parser->list->count;

	while (!take_char(parser, '}')) {
		int r;

		if (!*parser->p)
			return error_set(parser->error, -EINVAL, "a group lacks its closing }");
		if (take_char(parser, ','))
			continue;
		r = parse_entry(parser, take_char(parser, '-') || optional);
		if (r < 0)
			return r;
	}
	return close_group(parser, first);
}

/* What would open, or fail obscurely, and never count. It depends on the group's modifiers too. */
static const char *find_contradiction(const struct event_spec *event)
{
	const struct perf_event_attr *attr = event->n_parts ? &event->parts[0].attr : NULL;

	if (!attr)
		return NULL;
	if (event->kind == EVENT_MSR && event_spec_excludes(event))
		return "the msr PMU counts all the time and at every level; remove the modifiers";
	/* libpfm4 reads :u=0 alone as "no level", and not as "the other levels". */
	if (attr->exclude_user && attr->exclude_kernel &&
	    (attr->exclude_hv || (strstr(event->text, "=0") && !strstr(event->text, ":h"))))
		return "its modifiers leave no level to count; add :u or :k";
	return NULL;
}

/* A clock runs at every level, whatever is asked. Its :u only lowers the privilege needed. */
static int ignore_levels(struct event_spec *event, struct error *error)
{
	const struct perf_event_attr *attr = event->n_parts ? &event->parts[0].attr : NULL;

	if (!attr || !event_spec_is_clock(event) || attr->exclude_user == attr->exclude_kernel)
		return 0;
	return event_spec_ignore(event, attr->exclude_kernel ? ":u" : ":k", error);
}

static int parse_list(struct parser *parser)
{
	struct event_list *list = parser->list;
	size_t first = list->count;
	int r = event_catalog_load(parser->catalog, parser->error);

	while (r >= 0 && *(parser->p += strspn(parser->p, "," SPACE))) {
		bool optional = take_char(parser, '-');

		if (take_char(parser, '{'))
			r = parse_group(parser, optional);
		else if (*parser->p == '}')
			r = error_set(parser->error, -EINVAL, "a } closes no group");
		else
			r = parse_entry(parser, optional);
	}
	for (size_t i = first; r >= 0 && i < list->count; i++) {
		const char *reason = find_contradiction(&list->events[i]);

		r = reason ? event_spec_set_unavailable(&list->events[i], reason, parser->error)
		           : ignore_levels(&list->events[i], parser->error);
	}
	return r;
}

int event_list_parse(struct event_list *list, struct event_catalog *catalog, const char *text,
                     struct error *error)
{
	struct error own = { "" };
	struct parser parser = { text, catalog, list, &own };
	unsigned n_groups = list->n_groups;
	size_t count = list->count;
	int r = parse_list(&parser);

	if (r >= 0)
		return 0;
	event_list_truncate(list, count);
	list->n_groups = n_groups;
	return error_set(error, r, "%s", own.message);
}
