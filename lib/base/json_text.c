/*
 * When jansson cannot grow its buffer for a token, it drops one byte and goes on. It then succeeds
 * with a wrong name or number or, if that byte was a closing quote, overruns the buffer.
 *
 * So the buffer is grown before the text begins. jansson is given ["PADDING",TEXT], where the
 * padding is longer than any token of the text. It gets the padding a byte at a time, and the input
 * ends as soon as errno shows that an allocation has failed.
 */
#include "base/json_text.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* The buffer starts at this size, and doubles. */
#define FIRST_BUFFER_BYTES 16

struct piece {
	/* NULL for the padding. */
	const char *data;
	size_t size;
};

struct input {
	struct piece *next, *end;
};

/* No token is longer than the longest run without a comma between values. */
static size_t longest_token(const char *data, size_t size)
{
	size_t longest = 0, start = 0;
	bool in_string = false;

	for (size_t i = 0; i < size; i++) {
		if (data[i] == '\\') {
			i++;
		} else if (data[i] == '"') {
			in_string = !in_string;
		} else if (data[i] == ',' && !in_string) {
			longest = MAX(longest, i - start);
			start = i;
		}
	}
	return MAX(longest, size - start);
}

/* With a power of two, the buffer last grows within the padding, and to twice its size. */
static size_t padding_for(size_t token_size)
{
	size_t size = FIRST_BUFFER_BYTES;

	while (size < token_size)
		size *= 2;
	return size;
}

/* Any other text is wrong. Left open, it gets a message about its own end. */
static bool ends_with_bracket(const char *data, size_t size)
{
	while (size > 0 && isspace((unsigned char)data[size - 1]))
		size--;
	return size > 0 && (data[size - 1] == '}' || data[size - 1] == ']');
}

static size_t read_input(void *buffer, size_t room, void *userdata)
{
	struct input *input = userdata;
	struct piece *piece;
	size_t size;

	while (input->next < input->end && input->next->size == 0)
		input->next++;
	if (errno == ENOMEM || input->next == input->end)
		return 0;
	piece = input->next;
	size = piece->data ? MIN(piece->size, room) : 1;
	memcpy(buffer, piece->data ?: " ", size);
	piece->size -= size;
	if (piece->data)
		piece->data += size;
	return size;
}

int json_parse(const char *data, size_t size, size_t flags, json_error_t *problem, json_t **ret)
{
	struct piece pieces[] = {
		{ "[\"", 2 },   { NULL, padding_for(longest_token(data, size)) }, { "\",", 2 },
		{ data, size }, { "]", ends_with_bracket(data, size) },
	};
	struct input input = { pieces, pieces + ARRAY_SIZE(pieces) };
	json_auto_t *list = NULL;

	errno = 0;
	list = json_load_callback(read_input, &input, flags, problem);
	if (!list)
		return errno == ENOMEM ? -ENOMEM : -EBADMSG;
	if (json_array_size(list) != 2) {
		if (problem)
			*problem = (json_error_t){ .line = 1, .text = "end of file expected" };
		return -EBADMSG;
	}
	*ret = json_incref(json_array_get(list, 1));
	return 0;
}
