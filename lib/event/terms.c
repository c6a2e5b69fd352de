#include "event/terms.h"

#include <ctype.h>

#include "base/number.h"
#include "event/spec.h"

#define SPACE " \t\r\n"

/* Terms that perf defines for every PMU. Without a refusal, a term leaves the count as it is. */
static const struct {
	const char *key, *refusal;
} common_terms[] = {
	{ "period" },
	{ "freq" },
	{ "time" },
	{ "call-graph" },
	{ "stack-size" },
	{ "max-stack" },
	{ "branch_type" },
	{ "overwrite" },
	{ "no-overwrite" },
	{ "metric-id" },
	{ "percore" },
	{ "nr", "limits samples, and nothing is sampled here; remove it" },
	{ "aux-output", "needs a trace buffer, and nothing is traced here; remove it" },
	{ "aux-action", "needs a trace buffer, and nothing is traced here; remove it" },
	{ "aux-sample-size", "needs a trace buffer, and nothing is traced here; remove it" },
	{ "inherit", "is decided by the target; remove it" },
	{ "no-inherit", "is decided by the target; remove it" },
	{ "cpu", "is decided by the target; choose CPUs for the whole set instead" },
};

const char *terms_find_end(const char *text)
{
	for (; text && *text; text++) {
		if (*text == '/')
			return text;
		if (*text == '\'' || *text == '"') {
			text = strchr(text + 1, *text);
			if (!text)
				break;
		}
	}
	return NULL;
}

static int add_term(struct term_list *list, struct term term, struct error *error)
{
	if (list->count + list->n_ignored == TERM_LIMIT)
		return error_set(error, -EINVAL, "an event has at most %d terms", TERM_LIMIT);
	if (term.value && !*term.value)
		return error_set(error, -EINVAL, "the term \"%.64s=\" lacks its value", term.key);
	if (strcmp(term.key, "name") == 0) {
		list->name = term.value;
		return term.value ? 0 : error_set(error, -EINVAL, "write the name as name=NAME");
	}
	for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++) {
		if (strcmp(term.key, common_terms[i].key) != 0)
			continue;
		if (common_terms[i].refusal)
			return error_set(error, -EINVAL, "the term \"%s\" %s", term.key,
			                 common_terms[i].refusal);
		list->ignored[list->n_ignored++] = term.key;
		return 0;
	}
	list->terms[list->count++] = term;
	return 0;
}

static char *skip_word(char *p)
{
	while (isalnum((unsigned char)*p) || (*p && strchr("_-.:", *p)))
		p++;
	return p;
}

/* Reads KEY[=VALUE] and the comma after it. */
static int take_term(char **cursor, struct term *ret, struct error *error)
{
	char *key = *cursor, *key_end = skip_word(key), *value = NULL, *value_end = NULL;
	char *p = key_end + strspn(key_end, SPACE);

	if (*p == '=') {
		value = p + 1 + strspn(p + 1, SPACE);
		if (*value == '\'' || *value == '"') {
			value_end = strchr(value + 1, *value);
			if (!value_end)
				return error_set(error, -EINVAL, "a quote is not closed in %.64s",
				                 key);
			value++;
			p = value_end + 1;
		} else {
			p = value_end = value + strcspn(value, "," SPACE);
		}
		p += strspn(p, SPACE);
	}
	if (key_end == key || (*p && *p != ','))
		return error_set(error, -EINVAL,
		                 "cannot read the term \"%.64s\"; write terms as in event=0x3c,inv",
		                 key);
	*cursor = *p ? p + 1 : p;
	*key_end = '\0';
	if (value_end)
		*value_end = '\0';
	*ret = (struct term){ key, value };
	return 0;
}

int term_list_parse(struct term_list *list, char *text, struct error *error)
{
	while (*(text += strspn(text, "," SPACE))) {
		struct term term;
		int r = take_term(&text, &term, error);

		if (r >= 0)
			r = add_term(list, term, error);
		if (r < 0)
			return r;
	}
	return 0;
}

int term_list_apply(const struct term_list *list, struct event_spec *event, struct error *error)
{
	int r = list->name ? event_string_set(&event->name, error, "%s", list->name) : 0;

	for (size_t i = 0; r >= 0 && i < list->n_ignored; i++)
		r = event_spec_ignore(event, list->ignored[i], error);
	return r;
}

int term_number(const struct term *term, uint64_t *ret, struct error *error)
{
	if (number_parse(term->value ?: "1", 0, ret) == 0)
		return 0;
	return error_set(error, -EINVAL,
	                 "%.64s=%.64s is not a 64-bit number; write it in decimal, or as 0x3c",
	                 term->key, term->value);
}
