/*
 * Recursive descent into steps for a stack machine:
 *
 *   sum     = product { ("+" | "-") product }
 *   product = factor { ("*" | "/") factor }
 *   factor  = ("+" | "-") factor | "(" sum ")" | call | NUMBER | name
 *   call    = ("min" | "max") "(" sum "," sum { "," sum } ")" | "or_zero" "(" name ")"
 *   name    = NAME | QUOTED NAME
 */
#include "config/expr.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/suggest.h"

/* Each level of nesting leaves at most the left side of a call, a sum and a product waiting. */
#define STACK_SIZE (3 * (EXPR_DEPTH_LIMIT + 1) + 1)
#define SHOWN_LIMIT 128

enum operation {
	OP_NUMBER = '#',
	OP_INPUT = '$',
	OP_INPUT_OR_ZERO = '?',
	OP_SECONDS = 's',
	OP_NEGATE = '~',
	OP_ADD = '+',
	OP_SUBTRACT = '-',
	OP_MULTIPLY = '*',
	OP_DIVIDE = '/',
	OP_MIN = '<',
	OP_MAX = '>',
};

struct step {
	enum operation operation;
	unsigned input;
	double number;
};

struct expr {
	struct step *steps;
	size_t n_steps;
	size_t capacity;
	struct buffer identity;
};

struct parser {
	const char *cursor;
	const char *const *names;
	size_t n_names;
	struct expr *expr;
	struct error *error;
	/* How many calls the cursor is in. */
	unsigned n_calls;
};

static int parse_sum(struct parser *parser, unsigned depth);

static bool reads_input(const struct step *step)
{
	return step->operation == OP_INPUT || step->operation == OP_INPUT_OR_ZERO;
}

static int emit(struct parser *parser, struct step step)
{
	struct expr *expr = parser->expr;

	if (expr->n_steps == EXPR_STEP_LIMIT)
		return error_set(parser->error, -E2BIG,
		                 "the expression has more than %d terms and operators; split it "
		                 "into several metrics",
		                 EXPR_STEP_LIMIT);
	if (ARRAY_RESERVE(expr->steps, expr->capacity, expr->n_steps + 1) < 0)
		return error_no_memory(parser->error);
	expr->steps[expr->n_steps++] = step;

	buffer_add_char(&expr->identity, (char)step.operation);
	if (step.operation == OP_NUMBER)
		buffer_printf(&expr->identity, "%a;", step.number);
	if (reads_input(&step))
		buffer_printf(&expr->identity, "%zu:%s", strlen(parser->names[step.input]),
		              parser->names[step.input]);
	return 0;
}

static char peek(struct parser *parser)
{
	parser->cursor += strspn(parser->cursor, " \t");
	return *parser->cursor;
}

static size_t bare_name_length(const char *text)
{
	const unsigned char *p = (const unsigned char *)text;

	while (isalnum(*p) || *p >= 0x80 || *p == '_' || *p == '.' || *p == '-')
		p++;
	return (size_t)((const char *)p - text);
}

static bool find_name(const struct parser *parser, const char *name, size_t length,
                      struct step *ret)
{
	for (size_t i = 0; i < parser->n_names; i++)
		if (strncmp(parser->names[i], name, length) == 0 && !parser->names[i][length]) {
			*ret = (struct step){ .operation = OP_INPUT, .input = (unsigned)i };
			return true;
		}
	if (length != strlen("seconds") || strncasecmp(name, "seconds", length) != 0)
		return false;
	*ret = (struct step){ .operation = OP_SECONDS };
	return true;
}

/* The longest name that stands at the cursor but is cut short for want of quotes, or NULL. */
static const char *find_unquoted(const struct parser *parser)
{
	size_t longest = bare_name_length(parser->cursor);
	const char *found = NULL;

	for (size_t i = 0; i < parser->n_names; i++) {
		size_t length = strlen(parser->names[i]);

		if (length > longest && strncmp(parser->names[i], parser->cursor, length) == 0) {
			found = parser->names[i];
			longest = length;
		}
	}
	return found;
}

static int refuse_name(const struct parser *parser, const char *name, size_t length)
{
	const char *unquoted = find_unquoted(parser);
	char word[SHOWN_LIMIT + 1] = { 0 };
	struct suggestion suggestion = { .word = word };
	struct step step;

	if (unquoted)
		return error_set(parser->error, -EINVAL, "this name needs quotes; write \"%s\"",
		                 unquoted);
	memcpy(word, name, length < SHOWN_LIMIT ? length : SHOWN_LIMIT);
	for (size_t i = 0; i < parser->n_names; i++)
		suggestion_offer(&suggestion, parser->names[i]);
	suggestion_offer(&suggestion, "seconds");

	for (const char *dash = word; (dash = strchr(dash, '-')); dash++)
		if (find_name(parser, word, (size_t)(dash - word), &step) &&
		    (!suggestion.hint[0] || suggestion.distance > 1 || !dash[1]))
			return error_set(parser->error, -ENOENT,
			                 "unknown name \"%s\"; a subtraction needs spaces, as in "
			                 "\"%.*s - %s\"",
			                 word, (int)(dash - word), word, dash[1] ? dash + 1 : "1");
	return error_set(parser->error, -ENOENT, "unknown name \"%s\"%s", word,
	                 suggestion.hint[0]
	                         ? suggestion.hint
	                         : " in this set; add it to \"events\", or define it as a metric");
}

static int refuse_text(const struct parser *parser, const char *wanted)
{
	if (!*parser->cursor)
		return error_set(parser->error, -EINVAL, "the expression ends where %s should be",
		                 wanted);
	return error_set(parser->error, -EINVAL, "found \"%.32s\" where %s should be",
	                 parser->cursor, wanted);
}

const char *expr_scan_number(const char *text, double *ret)
{
	const char *digits = text + (*text == '+' || *text == '-');
	locale_t locale;
	double number;
	char *end;

	if (!isdigit((unsigned char)digits[*digits == '.']))
		return NULL;
	/* glibc hands out one static object for "C", so this cannot run out of memory. */
	locale = newlocale(LC_ALL_MASK, "C", NULL);
	if (!locale)
		return NULL;
	number = strtod_l(text, &end, locale);
	freelocale(locale);
	if (!isfinite(number))
		return NULL;
	*ret = number;
	return end;
}

static int parse_number(struct parser *parser)
{
	struct step step = { .operation = OP_NUMBER };
	const char *end = expr_scan_number(parser->cursor, &step.number);
	/* In a call a comma parts the arguments, but 1,000 is no two of them. */
	bool grouped =
	        end && *end == ',' && (parser->n_calls == 0 || strspn(end + 1, "0123456789") == 3);

	if (!end || grouped || (*end != '-' && bare_name_length(end) > 0))
		return error_set(parser->error, -EINVAL,
		                 "cannot read the number at \"%.32s\"; write it like 50000, 0.25 "
		                 "or 1e6",
		                 parser->cursor);
	parser->cursor = end;
	return emit(parser, step);
}

static int parse_quoted_name(struct parser *parser)
{
	const char *name = parser->cursor + 1, *end = strchr(name, *parser->cursor);
	struct step step;

	if (!end)
		return error_set(parser->error, -EINVAL, "the quote before %.32s is never closed",
		                 name);
	if (!find_name(parser, name, (size_t)(end - name), &step))
		return refuse_name(parser, name, (size_t)(end - name));
	parser->cursor = end + 1;
	return emit(parser, step);
}

static int parse_word(struct parser *parser)
{
	const char *word = parser->cursor;
	size_t length = bare_name_length(word);
	struct step step;

	if (length == 0)
		return refuse_text(parser, "a name, a number or \"(\"");
	if (word[length] == ':')
		return refuse_name(parser, word, strcspn(word, " \t+*/()"));
	/* A metric named "2" must not change what 2 means. */
	if ((isdigit((unsigned char)*word) || *word == '.') &&
	    (strspn(word, "0123456789.e-") >= length || !find_name(parser, word, length, &step)))
		return parse_number(parser);
	if (!find_name(parser, word, length, &step))
		return refuse_name(parser, word, length);
	parser->cursor += length;
	return emit(parser, step);
}

/* A function's name is one only with a "(" behind it. Takes both. 0 if there is none. */
static enum operation take_function(struct parser *parser)
{
	static const struct {
		const char *name;
		enum operation operation;
	} functions[] = { { "min", OP_MIN }, { "max", OP_MAX }, { "or_zero", OP_INPUT_OR_ZERO } };
	size_t length = bare_name_length(parser->cursor);
	const char *after = parser->cursor + length + strspn(parser->cursor + length, " \t");

	for (size_t i = 0; *after == '(' && i < ARRAY_SIZE(functions); i++)
		if (length == strlen(functions[i].name) &&
		    strncasecmp(parser->cursor, functions[i].name, length) == 0) {
			parser->cursor = after + 1;
			return functions[i].operation;
		}
	return 0;
}

static int parse_or_zero(struct parser *parser)
{
	bool quoted = peek(parser) == '"' || *parser->cursor == '\'';
	const char *name = parser->cursor + quoted;
	size_t length = quoted ? strcspn(name, (char[]){ name[-1], '\0' }) : bare_name_length(name);
	struct step step;

	if (length == 0 || (quoted && !name[length]))
		return refuse_text(parser, "an event's name");
	if (!find_name(parser, name, length, &step))
		return refuse_name(parser, name, length);
	if (step.operation == OP_INPUT)
		step.operation = OP_INPUT_OR_ZERO;
	parser->cursor = name + length + quoted;
	return peek(parser) == ')' ? emit(parser, step) : refuse_text(parser, "\")\"");
}

/* Up to the closing parenthesis. */
static int parse_call(struct parser *parser, enum operation function, unsigned depth)
{
	int r;

	if (function == OP_INPUT_OR_ZERO)
		return parse_or_zero(parser);
	parser->n_calls++;
	r = parse_sum(parser, depth);
	if (r == 0 && peek(parser) != ',')
		r = refuse_text(parser, "a comma and a second value");
	while (r == 0 && peek(parser) == ',') {
		parser->cursor++;
		r = parse_sum(parser, depth)
		            ?: emit(parser, (struct step){ .operation = function });
	}
	parser->n_calls--;
	return r;
}

static int parse_factor(struct parser *parser, unsigned depth)
{
	char first = peek(parser);
	enum operation function = take_function(parser);
	int r;

	if (first == '"' || first == '\'')
		return parse_quoted_name(parser);
	if (!function && first != '(' && first != '+' && first != '-')
		return parse_word(parser);

	if (depth == EXPR_DEPTH_LIMIT)
		return error_set(parser->error, -E2BIG,
		                 "the expression nests more than %d deep; split it into several "
		                 "metrics",
		                 EXPR_DEPTH_LIMIT);
	parser->cursor += !function;
	if (function)
		r = parse_call(parser, function, depth + 1);
	else
		r = first == '(' ? parse_sum(parser, depth + 1) : parse_factor(parser, depth + 1);
	if (r < 0 || first == '+')
		return r;
	if (first == '-')
		return emit(parser, (struct step){ .operation = OP_NEGATE });
	if (peek(parser) != ')')
		return refuse_text(parser, "+, -, *, / or \")\"");
	parser->cursor++;
	return 0;
}

static int parse_chain(struct parser *parser, unsigned depth, const char operators[2],
                       int (*parse_operand)(struct parser *parser, unsigned depth))
{
	int r = parse_operand(parser, depth);

	while (r == 0 && (peek(parser) == operators[0] || *parser->cursor == operators[1])) {
		struct step step = { .operation = (enum operation)parser->cursor[0] };

		parser->cursor++;
		r = parse_operand(parser, depth) ?: emit(parser, step);
	}
	return r;
}

static int parse_product(struct parser *parser, unsigned depth)
{
	return parse_chain(parser, depth, "*/", parse_factor);
}

static int parse_sum(struct parser *parser, unsigned depth)
{
	return parse_chain(parser, depth, "+-", parse_product);
}

int expr_parse_located(const char *text, const char *const *names, size_t n_names,
                       struct expr **ret, struct error *error, size_t *error_offset)
{
	AUTO(expr) expr = calloc(1, sizeof(*expr));
	struct parser parser = { text, names, n_names, expr, error };
	int r = expr ? parse_sum(&parser, 0) : error_no_memory(error);

	if (r == 0 && peek(&parser))
		r = refuse_text(&parser, "+, -, *, / or the end");
	if (r == 0 && !buffer_string(&expr->identity))
		r = error_no_memory(error);
	if (r < 0) {
		*error_offset = (size_t)(parser.cursor - text);
		return r;
	}
	*ret = TAKE_PTR(expr);
	return 0;
}

int expr_parse(const char *text, const char *const *names, size_t n_names, struct expr **ret,
               struct error *error)
{
	size_t offset;

	return expr_parse_located(text, names, n_names, ret, error, &offset);
}

void expr_free(struct expr *expr)
{
	if (!expr)
		return;
	buffer_clear(&expr->identity);
	free(expr->steps);
	free(expr);
}

static double combine(enum operation operation, double left, double right)
{
	switch (operation) {
	case OP_ADD:
		return left + right;
	case OP_SUBTRACT:
		return left - right;
	case OP_MULTIPLY:
		return left * right;
	case OP_DIVIDE:
		return left / right;
	default:
		return (left < right) == (operation == OP_MIN) ? left : right;
	}
}

double expr_evaluate(const struct expr *expr, const double *inputs, double seconds)
{
	double waiting[STACK_SIZE], top = 0;
	size_t count = 0;

	for (const struct step *step = expr->steps; step < expr->steps + expr->n_steps; step++) {
		enum operation operation = step->operation;

		if (operation == OP_NEGATE) {
			top = -top;
		} else if (operation == OP_NUMBER || operation == OP_SECONDS) {
			waiting[count++] = top;
			top = operation == OP_NUMBER ? step->number : seconds;
		} else if (reads_input(step)) {
			waiting[count++] = top;
			top = inputs[step->input];
			if (operation == OP_INPUT_OR_ZERO && isnan(top) && signbit(top))
				top = 0;
		} else {
			top = combine(operation, count > 0 ? waiting[--count] : NAN, top);
		}
		/* At every step, or 1 / (1 / 0) would pass for 0. */
		if (!isfinite(top))
			return NAN;
	}
	/* Turns -0 into 0. */
	return top + 0.0;
}

bool expr_uses(const struct expr *expr, size_t index)
{
	for (size_t i = 0; i < expr->n_steps; i++)
		if (reads_input(&expr->steps[i]) && expr->steps[i].input == index)
			return true;
	return false;
}

const char *expr_identity(const struct expr *expr)
{
	return expr->identity.data;
}
