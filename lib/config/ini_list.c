#include "config/ini_list.h"

#include "event/resolve.h"

static size_t measure_event(const char *text)
{
	const char *p = text + strspn(text, "- \t");

	if (*p != '{')
		return (size_t)(p - text) + event_entry_length(p);
	do {
		p += 1 + strspn(p + 1, "- \t");
		p += event_entry_length(p);
	} while (*p == ',');
	return (size_t)(p - text) + strcspn(p, ",");
}

size_t ini_list_measure(const char *text, enum ini_list_kind kind)
{
	size_t quoted = *text == '"' || *text == '\'' ? ini_skip(text, text) : 0;

	if (kind == INI_LIST_EVENTS && quoted == 0)
		return measure_event(text);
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
		if (item[length] == '{' || item[length] == '}')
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
