/*
 * Checks a tracepoint filter before the kernel sees it. The kernel answers any mistake with a bare
 * EINVAL, and only once the event is open; here it is found with the config, and named.
 */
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
	"field:int CPU; signed:1;\nfield:int cpu; signed:1;\nfield:int common_cpu; signed:1;\n"    \
	"field:char * COMM;\nfield:char * comm;\n"

enum field_type {
	/* The format file cannot be read, so only the syntax is checked. */
	FIELD_ANY,
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_STRING,
};

struct field {
	char name[128];
	enum field_type type;
};

struct checker {
	const char *p;
	const char *tracepoint;
	/* The lines of the format file, or NULL. */
	const char *format;
	struct error *error;
	/* Why the filter, though valid, cannot count what it says; or empty. */
	struct error futile;
};

/* Reads the next line like "field:char comm[16]; offset:8; size:16; signed:0;". */
static bool next_field(const char **cursor, struct field *field)
{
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
	snprintf(field->name, sizeof(field->name), "%.*s", (int)(end - name), start + name);

	if ((memmem(start, name, "char", 4) && bracket) ||
	    (name == 13 && strncmp(start, "field:char * ", 13) == 0) ||
	    (name == 19 && strncmp(start, "field:const char * ", 19) == 0))
		field->type = FIELD_STRING;
	else
		field->type = memmem(start, line, "signed:1", 8) ? FIELD_SIGNED : FIELD_UNSIGNED;
	return true;
}

static int look_up(const struct checker *checker, struct field *wanted)
{
	struct suggestion nearest = { .word = wanted->name };
	AUTO_CLEAR(buffer) known = { 0 };
	bool own = true;
	struct field field;

	for (const char *p = checker->format; next_field(&p, &field);) {
		if (strcmp(field.name, wanted->name) == 0) {
			wanted->type = field.type;
			return 0;
		}
		suggestion_offer(&nearest, field.name);
		own &= strcmp(field.name, "CPU") != 0;
		if (own && strncmp(field.name, "common_", 7) != 0 && field.name[0] != '_')
			buffer_printf(&known, "%s%s", known.size ? ", " : "; it has ", field.name);
	}
	return error_set(checker->error, -ENOENT, "%s has no field \"%s\"%s", checker->tracepoint,
	                 wanted->name, nearest.hint[0] ? nearest.hint : buffer_string(&known) ?: "");
}

static bool take(struct checker *checker, const char *token)
{
	checker->p += strspn(checker->p, SPACE);
	if (strncmp(checker->p, token, strlen(token)) != 0)
		return false;
	checker->p += strlen(token);
	return true;
}

static int expected(struct checker *checker, const char *what)
{
	checker->p += strspn(checker->p, SPACE);
	if (!*checker->p)
		return error_set(checker->error, -EINVAL, "the filter ends where it needs %s",
		                 what);
	return error_set(checker->error, -EINVAL, "the filter needs %s at \"%.64s\"", what,
	                 checker->p);
}

/* The kernel accepts a name that no task can have, and then counts none or all. */
static void check_command(struct checker *checker, const struct field *field, const char *op,
                          size_t length)
{
	const char *text = checker->p + 1, *tail = strcasestr(field->name, "comm");

	if (*op == '~')
		length = MIN(length, strcspn(text, "*?[\\!"));
	if (tail && strlen(tail) == strlen("comm") && length > COMMAND_LIMIT)
		error_format(
		        &checker->futile,
		        "the kernel keeps %d bytes of a command name; compare %s with \"%.*s\"",
		        COMMAND_LIMIT, field->name, COMMAND_LIMIT, text);
}

static int check_string(struct checker *checker, const struct field *field, const char *op)
{
	const char *end = strchr(checker->p + 1, *checker->p);

	if (!end)
		return error_set(checker->error, -EINVAL,
		                 "the filter's quote at %.64s is not closed", checker->p);
	if (field->type == FIELD_SIGNED || field->type == FIELD_UNSIGNED)
		return error_set(checker->error, -EINVAL,
		                 "the field %s is a number, and cannot be compared with text",
		                 field->name);
	if (!strchr("=!~", *op))
		return error_set(checker->error, -EINVAL,
		                 "text is compared with ==, != or ~ (a glob), and not with %s", op);
	if (end - checker->p - 1 > STRING_LIMIT)
		return error_set(checker->error, -EINVAL, "text in a filter has at most %d bytes",
		                 STRING_LIMIT);
	check_command(checker, field, op, (size_t)(end - checker->p - 1));
	checker->p = end + 1;
	return 0;
}

static int check_number(struct checker *checker, const struct field *field, const char *op)
{
	bool negative = *checker->p == '-';
	const char *digits = checker->p + negative;
	int length = (int)strspn(digits, WORD) + negative;
	unsigned long long value;
	char *end;

	if (field->type == FIELD_STRING)
		return error_set(checker->error, -EINVAL,
		                 "the field %s is text; put its value in double quotes",
		                 field->name);
	if (*op == '~')
		return error_set(checker->error, -EINVAL,
		                 "~ matches text in quotes; compare a number with ==");
	errno = 0;
	value = strtoull(digits, &end, 0);
	if (!isdigit((unsigned char)*digits) || errno || end != checker->p + length ||
	    (field->type == FIELD_SIGNED && value > (uint64_t)INT64_MAX + negative))
		return error_set(checker->error, -EINVAL,
		                 "%s needs a whole number of up to 64 bits, and not \"%.*s\"",
		                 field->name, length ?: 16, checker->p);
	if (negative && field->type == FIELD_UNSIGNED)
		return error_set(checker->error, -EINVAL, "the field %s is never negative",
		                 field->name);
	checker->p = end;
	return 0;
}

/* Newer kernels have FIELD.function == NAME and FIELD & CPUS{LIST}, and judge those themselves. */
static int check_value(struct checker *checker, const struct field *field, const char *op,
                       bool function)
{
	if (take(checker, "CPUS{")) {
		checker->p += strspn(checker->p, "0123456789,-");
		return take(checker, "}") ? 0 : expected(checker, "a CPU list and }");
	}
	if (!*checker->p || strchr(")&|", *checker->p))
		return expected(checker, "a value");
	if (function) {
		checker->p += strspn(checker->p, WORD ".");
		return 0;
	}
	if (*checker->p == '"' || *checker->p == '\'')
		return check_string(checker, field, op);
	return check_number(checker, field, op);
}

static int check_comparison(struct checker *checker)
{
	static const char *const operators[] = { "==", "!=", "<=", ">=", "<", ">", "~", "&" };
	size_t length = strspn(checker->p, WORD);
	struct field field = { .type = FIELD_ANY };
	bool function;
	int r;

	if (length == 0)
		return expected(checker, "a field");
	snprintf(field.name, sizeof(field.name), "%.*s", (int)length, checker->p);
	r = checker->format ? look_up(checker, &field) : 0;
	if (r < 0)
		return r;
	checker->p += length;
	function = *checker->p == '.' && !take(checker, ".ustring") && take(checker, ".function");
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
		if (take(checker, operators[i]))
			return check_value(checker, &field, operators[i], function);
	return expected(checker, "one of == != < <= > >= & ~");
}

/* Comparisons joined by && and ||, each with any ! and ( before it, and any ) after it. */
static int check_filter(struct checker *checker)
{
	unsigned depth = 0;

	do {
		int r;

		for (bool open; (open = take(checker, "(")) || take(checker, "!");)
			depth += open;
		if (depth > DEPTH_LIMIT)
			return error_set(checker->error, -EINVAL,
			                 "the filter nests more than %d parentheses", DEPTH_LIMIT);
		r = check_comparison(checker);
		if (r < 0)
			return r;
		while (depth > 0 && take(checker, ")"))
			depth--;
	} while (take(checker, "&&") || take(checker, "||"));
	if (depth > 0)
		return expected(checker, "&&, || or )");
	return *checker->p ? expected(checker, "&& or ||") : 0;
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
	struct checker checker = { .p = filter, .tracepoint = event->tracepoint, .error = error };
	AUTO_CLEAR(buffer) format = { 0 };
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
		checker.format = format.data;
	}
	r = check_filter(&checker);
	if (r >= 0 && checker.futile.message[0])
		r = event_string_set(&event->caveat, error, "%s", checker.futile.message);
	return r < 0 ? r : event_string_set(&event->filter, error, "%s", filter);
}
