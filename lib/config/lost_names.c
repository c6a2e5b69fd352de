#include "config/lost_names.h"

#include "base/suggest.h"

void lost_names_clear(struct lost_names *lost)
{
	buffer_clear(&lost->texts);
}

void lost_names_add(struct lost_names *lost, const char *text)
{
	buffer_add(&lost->texts, text, strlen(text) + 1);
}

bool lost_names_explain(const struct lost_names *lost, const char *name)
{
	const struct buffer *texts = &lost->texts;
	struct suggestion near = { .word = name };

	for (size_t at = 0; at < texts->size; at += strlen(texts->data + at) + 1) {
		if (strstr(texts->data + at, name))
			return true;
		suggestion_offer(&near, texts->data + at);
	}
	return lost->anything || near.hint[0];
}
