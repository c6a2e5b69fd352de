/*
 * Parses a tracepoint filter before the kernel sees it. The kernel answers any mistake with a bare
 * EINVAL, and only once the event is open; here it is found with the config, and named.
 */
#include "event/filter_tree.h"

#include <ctype.h>
#include <sys/param.h>

#include "event/spec.h"
#include "event/tracepoint.h"

#define DEPTH_LIMIT 32
/* The kernel's MAX_FILTER_STR_VAL, less the NUL. */
#define STRING_LIMIT 255
/* What the kernel keeps of a command name. */
#define COMMAND_LIMIT 15
#define SPACE " \t\r\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *const operators[] = {
	[FILTER_EQ] = "==", [FILTER_NE] = "!=", [FILTER_LE] = "<=",  [FILTER_GE] = ">=",
	[FILTER_LT] = "<",  [FILTER_GT] = ">",  [FILTER_GLOB] = "~", [FILTER_BITS] = "&",
};

struct parser {
	const char *p;
	/* NULL if it cannot be read. */
	const struct tracepoint_format *format;
	struct error *error;
	/* How many parentheses are open. */
	unsigned depth;
	/* Why the filter, though valid, cannot count what it says; or empty. */
	struct error futile;
	/* The filter as the kernel is to get it, up to `copied`. */
	struct buffer *for_kernel;
	const char *copied;
};

static bool take(struct parser *parser, const char *token)
{
	parser->p += strspn(parser->p, SPACE);
	if (strncmp(parser->p, token, strlen(token)) != 0)
		return false;
	parser->p += strlen(token);
	return true;
}

static int expected(struct parser *parser, const char *what)
{
	parser->p += strspn(parser->p, SPACE);
	if (!*parser->p)
		return error_set(parser->error, -EINVAL, "the filter ends where it needs %s", what);
	return error_set(parser->error, -EINVAL, "the filter needs %s at \"%.64s\"", what,
	                 parser->p);
}

/* The kernel accepts a name that no task can have, and then counts none or all. */
static void check_command(struct parser *parser, const char *name, const struct filter_node *node)
{
	size_t length = strcspn(node->text, node->op == FILTER_GLOB ? "*?[\\!" : "");
	const char *tail = strcasestr(name, "comm");

	if (tail && strlen(tail) == strlen("comm") && length > COMMAND_LIMIT)
		error_format(
		        &parser->futile,
		        "the kernel keeps %d bytes of a command name; compare %s with \"%.*s\"",
		        COMMAND_LIMIT, name, COMMAND_LIMIT, node->text);
}

/*
 * For "*SUFFIX" the kernel looks at the end of an array, and not of the text in it, and so never
 * matches. With a second star it takes its general way. `text` is just behind the opening quote.
 */
static void mend_suffix_glob(struct parser *parser, const char *text, const char *end)
{
	text += *text == '!';
	if (*text != '*' || text + 1 == end || text + 1 + strcspn(text + 1, "*?[\\") < end)
		return;
	buffer_add(parser->for_kernel, parser->copied, (size_t)(text - parser->copied));
	buffer_add_char(parser->for_kernel, '*');
	parser->copied = text;
}

static int parse_string(struct parser *parser, const char *name, struct filter_node *node)
{
	const char *end = strchr(parser->p + 1, *parser->p);

	if (!end)
		return error_set(parser->error, -EINVAL,
		                 "the filter's quote at %.64s is not closed", parser->p);
	if (node->field.type == FIELD_SIGNED || node->field.type == FIELD_UNSIGNED)
		return error_set(parser->error, -EINVAL,
		                 "the field %s is a number, and cannot be compared with text",
		                 name);
	if (node->op != FILTER_EQ && node->op != FILTER_NE && node->op != FILTER_GLOB)
		return error_set(parser->error, -EINVAL,
		                 "text is compared with ==, != or ~ (a glob), and not with %s",
		                 operators[node->op]);
	if (end - parser->p - 1 > STRING_LIMIT)
		return error_set(parser->error, -EINVAL, "text in a filter has at most %d bytes",
		                 STRING_LIMIT);
	node->type = FILTER_TEXT;
	node->text = strndup(parser->p + 1, (size_t)(end - parser->p - 1));
	if (!node->text)
		return error_no_memory(parser->error);
	check_command(parser, name, node);
	if (node->op == FILTER_GLOB)
		mend_suffix_glob(parser, parser->p + 1, end);
	parser->p = end + 1;
	return 0;
}

static int parse_number(struct parser *parser, const char *name, struct filter_node *node)
{
	bool negative = *parser->p == '-';
	const char *digits = parser->p + negative;
	int length = (int)strspn(digits, WORD) + negative;
	unsigned long long value;
	char *end;

	if (node->field.type == FIELD_STRING)
		return error_set(parser->error, -EINVAL,
		                 "the field %s is text; put its value in double quotes", name);
	if (node->op == FILTER_GLOB)
		return error_set(parser->error, -EINVAL,
		                 "~ matches text in quotes; compare a number with ==");
	errno = 0;
	value = strtoull(digits, &end, 0);
	if (!isdigit((unsigned char)*digits) || errno || end != parser->p + length ||
	    (node->field.type == FIELD_SIGNED && value > (uint64_t)INT64_MAX + negative))
		return error_set(parser->error, -EINVAL,
		                 "%s needs a whole number of up to 64 bits, and not \"%.*s\"", name,
		                 length ?: 16, parser->p);
	if (negative && node->field.type == FIELD_UNSIGNED)
		return error_set(parser->error, -EINVAL, "the field %s is never negative", name);
	node->type = FILTER_NUMBER;
	node->number = negative ? -value : value;
	parser->p = end;
	return 0;
}

/* Newer kernels have FIELD.function == NAME and FIELD & CPUS{LIST}, and judge those themselves. */
static int parse_value(struct parser *parser, const char *name, bool function,
                       struct filter_node *node)
{
	node->type = FILTER_OTHER;
	if (take(parser, "CPUS{")) {
		parser->p += strspn(parser->p, "0123456789,-");
		return take(parser, "}") ? 0 : expected(parser, "a CPU list and }");
	}
	if (!*parser->p || strchr(")&|", *parser->p))
		return expected(parser, "a value");
	if (function) {
		parser->p += strspn(parser->p, WORD ".");
		return 0;
	}
	if (*parser->p == '"' || *parser->p == '\'')
		return parse_string(parser, name, node);
	return parse_number(parser, name, node);
}

static int parse_comparison(struct parser *parser, struct filter_node *node)
{
	size_t length = strspn(parser->p, WORD);
	char name[128];
	bool function;

	if (length == 0)
		return expected(parser, "a field");
	snprintf(name, sizeof(name), "%.*s", (int)length, parser->p);
	if (parser->format) {
		const struct format_field *found =
		        tracepoint_format_find(parser->format, name, parser->error);

		if (!found)
			return -ENOENT;
		node->field = found->field;
	} else {
		snprintf(node->field.name, sizeof(node->field.name), "%s", name);
	}
	parser->p += length;
	function = *parser->p == '.' && !take(parser, ".ustring") && take(parser, ".function");
	for (node->op = 0; node->op < ARRAY_SIZE(operators); node->op++)
		if (take(parser, operators[node->op]))
			return parse_value(parser, name, function, node);
	return expected(parser, "one of == != < <= > >= & ~");
}

static int parse_list(struct parser *parser, enum filter_node_type type, struct filter_node **slot);

/*
 * A comparison or a filter in parentheses, after any number of !. Like parse_list(), it leaves what
 * it has built in `slot` even on failure, for the owner of the tree to free.
 */
static int parse_operand(struct parser *parser, struct filter_node **slot)
{
	bool negated = false;
	int r;

	while (take(parser, "!"))
		negated = !negated;
	if (!take(parser, "(")) {
		*slot = calloc(1, sizeof(**slot));
		if (!*slot)
			return error_no_memory(parser->error);
		(*slot)->negated = negated;
		return parse_comparison(parser, *slot);
	}
	if (++parser->depth > DEPTH_LIMIT)
		return error_set(parser->error, -EINVAL,
		                 "the filter nests more than %d parentheses", DEPTH_LIMIT);
	r = parse_list(parser, FILTER_OR, slot);
	if (r < 0)
		return r;
	parser->depth--;
	(*slot)->negated ^= negated;
	return take(parser, ")") ? 0 : expected(parser, "&&, || or )");
}

/* Operands joined by &&, or such lists joined by ||. A list of one is just that operand. */
static int parse_list(struct parser *parser, enum filter_node_type type, struct filter_node **slot)
{
	struct filter_node **tail = slot, *list;

	do {
		int r = type == FILTER_OR ? parse_list(parser, FILTER_AND, tail)
		                          : parse_operand(parser, tail);

		if (r < 0)
			return r;
		tail = &(*tail)->next;
	} while (take(parser, type == FILTER_OR ? "||" : "&&"));
	if (!(*slot)->next)
		return 0;
	list = malloc(sizeof(*list));
	if (!list)
		return error_no_memory(parser->error);
	*list = (struct filter_node){ .type = type, .operands = *slot };
	*slot = list;
	return 0;
}

static size_t count_glob_elements(const char *glob)
{
	size_t count = 0;

	for (const char *p = glob + (*glob == '!'); *p; p++, count++) {
		/* A ] right after [ or [! is a member of the class. */
		const char *first = p + 1 + (p[1] == '!');

		if (*p == '\\' && p[1])
			p++;
		else if (*p == '[' && *first)
			p = strchr(first + 1, ']') ?: p;
	}
	return count;
}

#define MEASURED "with sum=, until=, key= or owner, "

/* The filter of an event with a measure is judged by our BPF program, and not by the kernel. */
static int check_measurable(const struct filter_node *node, size_t *n_comparisons,
                            struct error *error)
{
	const struct tracepoint_field *field = &node->field;

	if (node->operands) {
		int r = 0;

		for (node = node->operands; r == 0 && node; node = node->next)
			r = check_measurable(node, n_comparisons, error);
		return r;
	}
	if (++*n_comparisons > MEASURE_COMPARISON_LIMIT)
		return error_set(error, -EINVAL, MEASURED "a filter has at most %d comparisons",
		                 MEASURE_COMPARISON_LIMIT);
	if (node->type == FILTER_OTHER)
		return error_set(error, -EINVAL,
		                 MEASURED
		                 "a filter cannot have .function or CPUS{}; compare %s with "
		                 "a number",
		                 field->name);
	if (field->source == FIELD_IN_HEADER)
		return error_set(error, -EINVAL,
		                 MEASURED
		                 "a filter cannot read %s, which the kernel fills in after "
		                 "BPF has run",
		                 field->name);
	if (node->type == FILTER_NUMBER && field->type != FIELD_ANY &&
	    (field->storage > FIELD_ARRAY || !field_has_integer_size(field)))
		return error_set(error, -EINVAL,
		                 "the field %s is an array, and cannot be compared with a number",
		                 field->name);
	if (node->op == FILTER_GLOB && count_glob_elements(node->text) > MEASURE_GLOB_LIMIT)
		return error_set(error, -EINVAL,
		                 MEASURED
		                 "a glob has at most %d characters, where a [class] is one; "
		                 "shorten that of %s",
		                 MEASURE_GLOB_LIMIT, field->name);
	return 0;
}

int event_spec_set_filter(struct event_spec *event, struct event_catalog *catalog,
                          const char *filter, struct error *error)
{
	AUTO_CLEAR(buffer) for_kernel = { 0 };
	struct parser parser = {
		.p = filter, .error = error, .for_kernel = &for_kernel, .copied = filter
	};
	AUTO_CLEAR(tracepoint_format) format = { 0 };
	AUTO(filter_node) tree = NULL;
	int r;

	/* An unknown event that was marked with - may well be a tracepoint elsewhere. */
	if (event->kind != EVENT_TRACEPOINT && (event->n_parts > 0 || !event->unavailable))
		return error_set(error, -EINVAL,
		                 "only tracepoints take a filter, and %.128s is none", event->text);
	if (strlen(filter) > EVENT_TEXT_LIMIT)
		return error_set(error, -E2BIG, "a filter has at most %d bytes", EVENT_TEXT_LIMIT);
	if (event->tracepoint && !event->unavailable) {
		r = tracepoint_read_format(catalog, event->tracepoint, &format, error);
		if (r < 0)
			return r;
		parser.format = &format;
	}
	r = parse_list(&parser, FILTER_OR, &tree);
	/* Once the event is unavailable, the syntax alone is left to check. */
	if (r == -ENOENT && event->optional)
		return event_spec_excuse(event, r, error)
		               ?: event_spec_set_filter(event, catalog, filter, error);
	if (r >= 0 && *parser.p)
		r = expected(&parser, "&& or ||");
	if (r >= 0 && event->measure)
		r = check_measurable(tree, &(size_t){ 0 }, error);
	if (r >= 0 && parser.futile.message[0])
		r = event_string_set(&event->caveat, error, "%s", parser.futile.message);
	buffer_add_string(&for_kernel, parser.copied);
	if (r >= 0)
		r = buffer_string(&for_kernel)
		            ? event_string_set(&event->kernel_filter, error, "%s", for_kernel.data)
		            : error_no_memory(error);
	if (r >= 0)
		r = event_string_set(&event->filter, error, "%s", filter);
	if (r < 0)
		return r;
	filter_node_free(event->filter_tree);
	event->filter_tree = TAKE_PTR(tree);
	return 0;
}
