#include "event/format.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/suggest.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define PRINT_MARK "\nprint fmt:"

/* The kernel's filters know these on every tracepoint, and no format file lists them. */
static const struct format_field implicit_fields[] = {
	{ { "CPU", FIELD_CURRENT_CPU, FIELD_SIGNED, FIELD_SCALAR, .size = 4 }, "int" },
	{ { "cpu", FIELD_CURRENT_CPU, FIELD_SIGNED, FIELD_SCALAR, .size = 4 }, "int" },
	{ { "common_cpu", FIELD_CURRENT_CPU, FIELD_SIGNED, FIELD_SCALAR, .size = 4 }, "int" },
	{ { "COMM", FIELD_CURRENT_COMM, FIELD_STRING, FIELD_ARRAY, .size = 16 }, "char" },
	{ { "comm", FIELD_CURRENT_COMM, FIELD_STRING, FIELD_ARRAY, .size = 16 }, "char" },
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The number after a key such as "size:", or 0 if the line has none. */
static unsigned line_number(const char *line, const char *key)
{
	const char *found = strstr(line, key);

	return found ? (unsigned)strtoul(found + strlen(key), NULL, 10) : 0;
}

static enum field_source source_of(const char *name)
{
	if (strcmp(name, "common_pid") == 0)
		return FIELD_CURRENT_PID;
	return starts_with(name, "common_") ? FIELD_IN_HEADER : FIELD_IN_RECORD;
}

static enum field_storage storage_of(const char *type, bool brackets)
{
	if (starts_with(type, "__data_loc "))
		return FIELD_DATA_LOC;
	if (starts_with(type, "__rel_loc "))
		return FIELD_REL_LOC;
	if (brackets)
		return FIELD_ARRAY;
	return strcmp(type, "char *") == 0 || strcmp(type, "const char *") == 0 ? FIELD_POINTER
	                                                                        : FIELD_SCALAR;
}

/* Reads what follows "field:" in a line like "field:char comm[16]; offset:8; size:16; signed:0;" */
static void parse_field(const char *line, struct format_field *ret)
{
	struct tracepoint_field *field = &ret->field;
	size_t length = strcspn(line, ";"), name, type;
	const char *bracket = memchr(line, '[', length);
	size_t end = bracket && line[length - 1] == ']' ? (size_t)(bracket - line) : length;

	for (name = end; name > 0 && strchr(WORD, line[name - 1]);)
		name--;
	for (type = name; type > 0 && line[type - 1] == ' ';)
		type--;
	snprintf(field->name, sizeof(field->name), "%.*s", (int)(end - name), line + name);
	snprintf(ret->type, sizeof(ret->type), "%.*s", (int)type, line);

	field->source = source_of(field->name);
	field->storage = storage_of(ret->type, bracket);
	if (field->storage == FIELD_POINTER || (bracket && strstr(ret->type, "char")))
		field->type = FIELD_STRING;
	else
		field->type = line_number(line + length, "signed:") ? FIELD_SIGNED : FIELD_UNSIGNED;
	field->offset = line_number(line + length, "offset:");
	field->size = line_number(line + length, "size:");
}

int tracepoint_format_parse(struct tracepoint_format *format, const char *name, const char *text)
{
	/* The C expression at the end could hold anything. */
	const char *print = strstr(text, PRINT_MARK);
	AUTO_FREE char *lines = print ? strndup(text, (size_t)(print - text)) : strdup(text);

	format->name = strdup(name);
	format->print = strdup(print ? print + strlen(PRINT_MARK) : "");
	if (!lines || !format->name || !format->print)
		return -ENOMEM;
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		line = strstr(line, "field:");
		if (!line)
			continue;
		if (ARRAY_RESERVE(format->fields, format->capacity, format->n_listed + 1) < 0)
			return -ENOMEM;
		parse_field(line + strlen("field:"), &format->fields[format->n_listed++]);
	}
	if (ARRAY_RESERVE(format->fields, format->capacity,
	                  format->n_listed + ARRAY_SIZE(implicit_fields)) < 0)
		return -ENOMEM;
	memcpy(format->fields + format->n_listed, implicit_fields, sizeof(implicit_fields));
	format->n_fields = format->n_listed + ARRAY_SIZE(implicit_fields);
	return 0;
}

void tracepoint_format_clear(struct tracepoint_format *format)
{
	free(format->name);
	free(format->fields);
	free(format->print);
	*format = (struct tracepoint_format){ 0 };
}

void tracepoint_format_list(const struct tracepoint_format *format, const char *lead,
                            bool (*suits)(const struct tracepoint_field *field),
                            struct error *error)
{
	for (size_t i = 0; error && i < format->n_listed; i++) {
		const struct tracepoint_field *field = &format->fields[i].field;

		if (field->source == FIELD_IN_RECORD && field->name[0] != '_' &&
		    (!suits || suits(field)))
			error_format(error, "%s%s%s", error->message, TAKE(lead, ", "),
			             field->name);
	}
}

const struct format_field *tracepoint_format_find(const struct tracepoint_format *format,
                                                  const char *name, struct error *error)
{
	struct suggestion nearest = { .word = name };

	for (size_t i = 0; i < format->n_fields; i++) {
		if (strcmp(format->fields[i].field.name, name) == 0)
			return &format->fields[i];
		suggestion_offer(&nearest, format->fields[i].field.name);
	}
	error_format(error, "%s has no field \"%.128s\"%s", format->name, name, nearest.hint);
	tracepoint_format_list(format, nearest.hint[0] ? " It has " : "; it has ", NULL, error);
	return NULL;
}
