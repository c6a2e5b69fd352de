#include "flag_lists.h"

#include "base/array.h"
#include "config/scalar.h"
#include "options.h"
#include "output/output.h"

int words_add(struct words *words, const char *text, size_t length)
{
	if (ARRAY_RESERVE(words->words, words->capacity, words->count + 1) < 0)
		return -ENOMEM;
	words->words[words->count] = strndup(text, length);
	if (!words->words[words->count])
		return -ENOMEM;
	words->count++;
	return 0;
}

void words_clear(struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->words[i]);
	free(words->words);
	*words = (struct words){ 0 };
}

static int split(struct words *words, const char *list, const char *separators, bool keep_empty)
{
	for (size_t length;; list += length + 1) {
		length = strcspn(list, separators);
		if ((length > 0 || keep_empty) && words_add(words, list, length) < 0)
			return complain_no_memory();
		if (!list[length])
			return 0;
	}
}

int words_add_presets(struct words *words, const char *list)
{
	return split(words, list, ", ", false);
}

int words_add_targets(struct words *words, enum scope scope, const char *list, bool keep_empty)
{
	/* As from $(pidof nginx), a list of ids may have spaces. */
	const char *separators = scope == SCOPE_CGROUP || scope == SCOPE_PROCESS ? "," : ", \n";

	if (!list[strspn(list, separators)])
		return complain(EXIT_USAGE, "the list of %s targets is empty", scope_name(scope));
	return split(words, list, separators, keep_empty);
}

int by_flag_parse(const char *text, enum by *ret)
{
	const char *words[BY_THREAD + 1];
	struct error error;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = by_name((enum by)i);
	r = scalar_parse_choice("--by", text, words, ARRAY_SIZE(words), &error);
	*ret = r < 0 ? BY_TOTAL : (enum by)r;
	return r < 0 ? complain(EXIT_USAGE, "%s", error.message) : 0;
}

void event_flags_clear(struct event_flags *events)
{
	free(events->items);
	*events = (struct event_flags){ 0 };
}

int event_flags_add(struct event_flags *events, const char *text)
{
	if (ARRAY_RESERVE(events->items, events->capacity, events->count + 1) < 0)
		return complain_no_memory();
	events->items[events->count++].text = text;
	return 0;
}

int event_flags_add_filter(struct event_flags *events, const char *filter)
{
	struct event_flag *last = events->count ? &events->items[events->count - 1] : NULL;

	if (!last)
		return complain(EXIT_USAGE, "--filter must follow the -e of its tracepoints");
	if (last->filter)
		return complain(EXIT_USAGE, "%s has a filter already; join the two with &&",
		                last->text);
	last->filter = filter;
	return 0;
}
