#include "event/c_text.h"

#include <ctype.h>

#define SPACE " \t\r\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* The macros behind GFP_TRANSHUGE nest about 20 parentheses. */
#define DEPTH_LIMIT 128

bool c_take(const char **cursor, const char *token)
{
	*cursor += strspn(*cursor, SPACE);
	if (strncmp(*cursor, token, strlen(token)) != 0)
		return false;
	*cursor += strlen(token);
	return true;
}

size_t c_word_length(const char *text)
{
	return strspn(text, WORD);
}

/*
 * Without the declarations, (A) is a cast just if an operand follows. For (A) -1, where either
 * could be meant, it goes by the letter case: the kernel's constants are in capitals.
 */
bool c_take_cast(const char **cursor)
{
	const char *p = *cursor, *type;

	if (!c_take(&p, "("))
		return false;
	type = p + strspn(p, SPACE);
	p += strspn(p, WORD SPACE "*");
	if ((!isalpha((unsigned char)*type) && *type != '_') || !c_take(&p, ")"))
		return false;
	p += strspn(p, SPACE);
	if (c_word_length(p) == 0 && *p != '(' && *p != '~' &&
	    (*p != '-' || !islower((unsigned char)type[strspn(type, "_")])))
		return false;
	*cursor = p;
	return true;
}

/* The quote that closes the one at the start, or the end of the text. */
static const char *quote_end(const char *text)
{
	const char *p = text + 1;

	while (*p && *p != *text)
		p += *p == '\\' && p[1] ? 2 : 1;
	return p;
}

bool c_take_string(const char **cursor, struct buffer *out)
{
	bool found = false;

	while (c_take(cursor, "\"")) {
		const char *end = quote_end(*cursor - 1);

		buffer_add(out, *cursor, (size_t)(end - *cursor));
		*cursor = *end ? end + 1 : end;
		found = true;
	}
	return found;
}

const char *c_expression_end(const char *text)
{
	size_t depth = 0;

	for (; *text && (depth > 0 || !strchr(",)}]", *text)); text += *text != '\0') {
		if (*text == '"' || *text == '\'')
			text = quote_end(text);
		else if (strchr("({[", *text))
			depth++;
		else if (strchr(")}]", *text))
			depth--;
	}
	return text;
}

struct evaluator {
	const char *p;
	c_lookup_fn lookup;
	void *userdata;
	unsigned depth;
	/* It reads on past an unknown name, so that `lookup` hears of them all. */
	bool failed;
};

/* By precedence, the loosest first. */
static const char *const operators[][2] = {
	{ "|" }, { "^" }, { "&" }, { "<<", ">>" }, { "+", "-" }, { "*", "/" },
};

static uint64_t operate(struct evaluator *evaluator, char sign, uint64_t a, uint64_t b)
{
	switch (sign) {
	case '|':
		return a | b;
	case '^':
		return a ^ b;
	case '&':
		return a & b;
	case '<':
		return b < 64 ? a << b : 0;
	case '>':
		return b < 64 ? a >> b : 0;
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	default:
		evaluator->failed |= b == 0;
		return b ? a / b : 0;
	}
}

static uint64_t take_word(struct evaluator *evaluator)
{
	size_t length = c_word_length(evaluator->p);
	const char *word = TAKE(evaluator->p, evaluator->p + length);
	uint64_t value = 0;
	char *end;

	if (!isdigit((unsigned char)*word)) {
		evaluator->failed |= length == 0 ||
		                     !evaluator->lookup(evaluator->userdata, word, length, &value);
		return value;
	}
	value = strtoull(word, &end, 0);
	evaluator->failed |= end + strspn(end, "uUlL") != evaluator->p;
	return value;
}

static uint64_t take_level(struct evaluator *evaluator, size_t level);

static uint64_t take_operand(struct evaluator *evaluator)
{
	uint64_t value = 0;

	if (++evaluator->depth > DEPTH_LIMIT) {
		evaluator->failed = true;
	} else if (c_take_cast(&evaluator->p)) {
		value = take_operand(evaluator);
	} else if (c_take(&evaluator->p, "~")) {
		value = ~take_operand(evaluator);
	} else if (c_take(&evaluator->p, "-")) {
		value = -take_operand(evaluator);
	} else if (c_take(&evaluator->p, "(")) {
		value = take_level(evaluator, 0);
		evaluator->failed |= !c_take(&evaluator->p, ")");
	} else {
		value = take_word(evaluator);
	}
	evaluator->depth--;
	return value;
}

static uint64_t take_level(struct evaluator *evaluator, size_t level)
{
	uint64_t value;

	if (level == ARRAY_SIZE(operators))
		return take_operand(evaluator);
	value = take_level(evaluator, level + 1);
	for (;;) {
		const char *const *pair = operators[level];
		size_t which = 0;

		while (which < 2 && !(pair[which] && c_take(&evaluator->p, pair[which])))
			which++;
		if (which == 2)
			return value;
		value = operate(evaluator, *pair[which], value, take_level(evaluator, level + 1));
	}
}

bool c_take_constant(const char **cursor, c_lookup_fn lookup, void *userdata, uint64_t *ret)
{
	struct evaluator evaluator = { *cursor, lookup, userdata };
	uint64_t value = take_level(&evaluator, 0);

	if (evaluator.failed)
		return false;
	*cursor = evaluator.p;
	*ret = value;
	return true;
}
