#include "config/ini_list.h"

/* A breakpoint's length and a uprobe's path have slashes that enclose no terms. */
static bool has_plain_slashes(const char *event)
{
	static const char *const prefixes[] = { "mem:", "uprobe:", "uretprobe:" };

	event += strspn(event, " \t-{");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncasecmp(event, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static size_t measure_event(const char *text)
{
	bool in_group = false, plain = has_plain_slashes(text);
	const char *p = text;

	for (; *p; p += ini_skip(text, p)) {
		if ((*p == ',' || *p == '}') && !in_group)
			break;
		if (*p == ',')
			plain = has_plain_slashes(p + 1);
		if (*p == '{' || *p == '}')
			in_group = *p == '{';
		if (*p != '/')
			continue;
		/* Among plain slashes, terms show by their "=", as in mem:0x10/name=a,period=1/. */
		if (plain && p[1 + strcspn(p + 1, "/,=")] != '=')
			continue;
		for (p++; *p && *p != '/'; p += ini_skip(text, p))
			;
		if (!*p)
			break;
	}
	return (size_t)(p - text);
}

size_t ini_list_measure(const char *text, enum ini_list_kind kind)
{
	size_t quoted;

	if (kind == INI_LIST_EVENTS)
		return measure_event(text);
	quoted = *text && *text != ',' ? ini_skip(text, text) : 0;
	return quoted + strcspn(text + quoted, kind == INI_LIST_WORDS ? ", \t" : ",");
}

bool ini_list_next(struct ini_list *list)
{
	const char *value = list->entry->value;

	while (!report_is_full(list->report)) {
		const char *item = value + list->next + strspn(value + list->next, ", \t");
		size_t length = ini_list_measure(item, list->kind);

		if (!*item)
			return false;
		/* A stray brace stays in the item, for the event parser to name. */
		if (item[length] == '}')
			length += strcspn(item + length, ",");
		list->next = (size_t)(item - value) + length;
		list->quoted = ini_unquote(&item, &length);
		list->offset = (size_t)(item - value);
		list->origin = ini_origin_at(list->entry, list->offset);
		if (!list->quoted && (*item == '"' || *item == '\'')) {
			report_mistake(
			        list->report, list->origin,
			        "the quotes in %.*s do not enclose one item; close each, and put "
			        "commas between them",
			        length < 64 ? (int)length : 64, item);
			continue;
		}
		free(list->text);
		list->text = strndup(item, length);
		if (list->text)
			return true;
		list->report->no_memory = true;
	}
	return false;
}

void ini_list_clear(struct ini_list *list)
{
	free(TAKE_PTR(list->text));
}
