/*
 * Parses a tracepoint filter before the kernel sees it. The kernel answers any mistake with a bare
 * EINVAL, and only once the event is open; here it is found with the config, and named.
 */
#include "event/filter_tree.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/suggest.h"
#include "event/spec.h"
#include "event/tracepoint.h"

#define DEPTH_LIMIT 32
/* The kernel's MAX_FILTER_STR_VAL, less the NUL. */
#define STRING_LIMIT 255
/* What the kernel keeps of a command name. */
#define COMMAND_LIMIT 15
#define SPACE " \t\r\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* The kernel gives every tracepoint these, and lists them nowhere. */
#define IMPLICIT_FIELDS                                                                            \
	"field:int CPU; size:4; signed:1;\nfield:int cpu; size:4; signed:1;\n"                     \
	"field:int common_cpu; size:4; signed:1;\nfield:char * COMM;\nfield:char * comm;\n"

static const char *const operators[] = {
	[FILTER_EQ] = "==", [FILTER_NE] = "!=", [FILTER_LE] = "<=",  [FILTER_GE] = ">=",
	[FILTER_LT] = "<",  [FILTER_GT] = ">",  [FILTER_GLOB] = "~", [FILTER_BITS] = "&",
};

struct named_field {
	char name[128];
	struct tracepoint_field field;
};

struct parser {
	const char *p;
	const char *tracepoint;
	/* The lines of the format file, or NULL. */
	const char *format;
	struct error *error;
	/* How many parentheses are open. */
	unsigned depth;
	/* Why the filter, though valid, cannot count what it says; or empty. */
	struct error futile;
};

/* The number after a key such as "size:", or 0 if the line has none. */
static unsigned line_number(const char *line, size_t length, const char *key)
{
	const char *found = memmem(line, length, key, strlen(key));

	return found ? (unsigned)strtoul(found + strlen(key), NULL, 10) : 0;
}

static enum field_source source_of(const char *name, enum field_type type, bool implicit)
{
	if (implicit)
		return type == FIELD_STRING ? FIELD_CURRENT_COMM : FIELD_CURRENT_CPU;
	if (strcmp(name, "common_pid") == 0)
		return FIELD_CURRENT_PID;
	return strncmp(name, "common_", 7) == 0 ? FIELD_IN_HEADER : FIELD_IN_RECORD;
}

/* Reads the next line like "field:char comm[16]; offset:8; size:16; signed:0;". */
static bool next_field(const char **cursor, struct named_field *ret)
{
	struct tracepoint_field *field = &ret->field;
	const char *start = strstr(*cursor, "field:"), *bracket;
	size_t length, line, name, end;

	if (!start)
		return false;
	length = strcspn(start, ";\n");
	line = strcspn(start, "\n");
	*cursor = start + line;
	bracket = memrchr(start, '[', length);
	end = bracket && start[length - 1] == ']' ? (size_t)(bracket - start) : length;
	for (name = end; name > 0 && strchr(WORD, start[name - 1]);)
		name--;
	snprintf(ret->name, sizeof(ret->name), "%.*s", (int)(end - name), start + name);

	if ((memmem(start, name, "char", 4) && bracket) ||
	    (name == 13 && strncmp(start, "field:char * ", 13) == 0) ||
	    (name == 19 && strncmp(start, "field:const char * ", 19) == 0))
		field->type = FIELD_STRING;
	else
		field->type = memmem(start, line, "signed:1", 8) ? FIELD_SIGNED : FIELD_UNSIGNED;
	field->offset = line_number(start, line, "offset:");
	field->size = line_number(start, line, "size:");
	field->source = source_of(ret->name, field->type, !memmem(start, line, "offset:", 7));
	return true;
}

static int look_up(const struct parser *parser, struct named_field *wanted)
{
	struct suggestion nearest = { .word = wanted->name };
	AUTO_CLEAR(buffer) known = { 0 };
	bool own = true;
	struct named_field field;

	for (const char *p = parser->format; next_field(&p, &field);) {
		if (strcmp(field.name, wanted->name) == 0) {
			wanted->field = field.field;
			return 0;
		}
		suggestion_offer(&nearest, field.name);
		own &= strcmp(field.name, "CPU") != 0;
		if (own && strncmp(field.name, "common_", 7) != 0 && field.name[0] != '_')
			buffer_printf(&known, "%s%s", known.size ? ", " : "; it has ", field.name);
	}
	return error_set(parser->error, -ENOENT, "%s has no field \"%s\"%s", parser->tracepoint,
	                 wanted->name, nearest.hint[0] ? nearest.hint : buffer_string(&known) ?: "");
}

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
	struct named_field named = { .field.type = FIELD_ANY };
	bool function;
	int r;

	if (length == 0)
		return expected(parser, "a field");
	snprintf(named.name, sizeof(named.name), "%.*s", (int)length, parser->p);
	r = parser->format ? look_up(parser, &named) : 0;
	if (r < 0)
		return r;
	node->field = named.field;
	parser->p += length;
	function = *parser->p == '.' && !take(parser, ".ustring") && take(parser, ".function");
	for (node->op = 0; node->op < ARRAY_SIZE(operators); node->op++)
		if (take(parser, operators[node->op]))
			return parse_value(parser, named.name, function, node);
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

static int read_fields(struct event_catalog *catalog, const char *tracepoint, struct buffer *out)
{
	int r = tracepoint_read_format(catalog, tracepoint, out);
	const char *end;

	if (r < 0)
		return r;
	/* The C expression at the end could hold anything. */
	end = strstr(out->data, "\nprint fmt:");
	if (end)
		out->size = (size_t)(end - out->data);
	buffer_add_string(out, "\n" IMPLICIT_FIELDS);
	return buffer_string(out) ? 0 : -ENOMEM;
}

int event_spec_set_filter(struct event_spec *event, struct event_catalog *catalog,
                          const char *filter, struct error *error)
{
	struct parser parser = { .p = filter, .tracepoint = event->tracepoint, .error = error };
	AUTO_CLEAR(buffer) format = { 0 };
	AUTO(filter_node) tree = NULL;
	int r;

	/* An unknown event that was marked with - may well be a tracepoint elsewhere. */
	if (event->kind != EVENT_TRACEPOINT && (event->n_parts > 0 || !event->unavailable))
		return error_set(error, -EINVAL,
		                 "only tracepoints take a filter, and %.128s is none", event->text);
	if (strlen(filter) > EVENT_TEXT_LIMIT)
		return error_set(error, -E2BIG, "a filter has at most %d bytes", EVENT_TEXT_LIMIT);
	if (event->tracepoint && !event->unavailable) {
		r = read_fields(catalog, event->tracepoint, &format);
		if (r < 0)
			return error_set(error, r, "cannot read the fields of %s: %s",
			                 event->tracepoint, strerror(-r));
		parser.format = format.data;
	}
	r = parse_list(&parser, FILTER_OR, &tree);
	if (r >= 0 && *parser.p)
		r = expected(&parser, "&& or ||");
	if (r >= 0 && parser.futile.message[0])
		r = event_string_set(&event->caveat, error, "%s", parser.futile.message);
	if (r >= 0)
		r = event_string_set(&event->filter, error, "%s", filter);
	if (r < 0)
		return r;
	filter_node_free(event->filter_tree);
	event->filter_tree = TAKE_PTR(tree);
	return 0;
}
