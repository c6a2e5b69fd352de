#include "event/measure_terms.h"

#include <endian.h>

#include "base/suggest.h"
#include "base/text.h"
#include "event/catalog.h"
#include "event/key_names.h"
#include "event/print_format.h"
#include "event/spec.h"
#include "event/tracepoint.h"
#include "event/unknown.h"

enum {
	TERM_SUM,
	TERM_UNTIL,
	TERM_MATCH,
	TERM_KEY,
	TERM_HIST,
	TERM_OWNER,
	TERM_COUNT
};

static const struct {
	const char *key;
	/* NULL if it takes no value. */
	const char *value;
} known_terms[TERM_COUNT] = {
	[TERM_SUM] = { "sum", "FIELD" },
	[TERM_UNTIL] = { "until", "SUBSYSTEM:NAME" },
	[TERM_MATCH] = { "match", "FIELD+FIELD" },
	[TERM_KEY] = { "key", "FIELD" },
	[TERM_HIST] = { "hist" },
	[TERM_OWNER] = { "owner" },
};

/* What was written, with its syntax checked. */
struct request {
	/* NULL for a term that is absent, and empty for one that takes no value. */
	const char *values[TERM_COUNT];
	char match[MATCH_LIMIT][128];
	size_t n_match;
};

static int find_term(const char *key)
{
	for (int i = 0; i < TERM_COUNT; i++)
		if (strcmp(key, known_terms[i].key) == 0)
			return i;
	return -1;
}

const char *measure_terms_find(const struct term_list *terms)
{
	for (size_t i = 0; i < terms->count; i++)
		if (find_term(terms->terms[i].key) >= 0)
			return terms->terms[i].key;
	return NULL;
}

static int refuse_term(const char *key, struct error *error)
{
	struct suggestion nearest = { .word = key };

	for (size_t i = 0; i < TERM_COUNT; i++)
		suggestion_offer(&nearest, known_terms[i].key);
	return error_set(error, -EINVAL, "a tracepoint has no term \"%.64s\"%s", key,
	                 nearest.hint[0]
	                         ? nearest.hint
	                         : "; it takes sum=, until=, match=, key=, hist, owner and name=");
}

static int read_term(struct request *request, const struct term *term, struct error *error)
{
	int index = find_term(term->key);

	/* The comma of match=dev,sector is an easy slip. */
	if (index < 0 && !term->value && request->values[TERM_MATCH])
		return error_set(error, refuse_term(term->key, error),
		                 "%s (the fields of match= are joined with +)", error->message);
	if (index < 0)
		return refuse_term(term->key, error);
	if (request->values[index])
		return error_set(error, -EINVAL, "the term \"%s\" is repeated; keep one of them",
		                 term->key);
	if (term->value && !known_terms[index].value)
		return error_set(error, -EINVAL, "the term \"%s\" takes no value", term->key);
	if (!term->value && known_terms[index].value)
		return error_set(error, -EINVAL, "the term \"%s\" lacks its value; write %s=%s",
		                 term->key, term->key, known_terms[index].value);
	request->values[index] = term->value ?: "";
	return 0;
}

static int split_match(struct request *request, struct error *error)
{
	const char *p = request->values[TERM_MATCH];

	do {
		size_t length = strcspn(p, "+");

		if (length == 0)
			return error_set(
			        error, -EINVAL,
			        "match=%.128s lacks a field; write it like match=dev+sector",
			        request->values[TERM_MATCH]);
		if (request->n_match == MATCH_LIMIT)
			return error_set(error, -EINVAL, "match= takes at most %d fields",
			                 MATCH_LIMIT);
		snprintf(request->match[request->n_match++], sizeof(request->match[0]), "%.*s",
		         (int)length, p);
		p += length;
	} while (*p++);
	return 0;
}

static bool is_one_tracepoint(const char *name)
{
	const char *colon = strchr(name, ':');

	return colon && colon > name && colon[1] && !strpbrk(colon + 1, ":/") &&
	       !memchr(name, '/', (size_t)(colon - name)) && !text_has_wildcard(name);
}

static int read_request(struct request *request, const struct term_list *terms, struct error *error)
{
	const char **values = request->values;

	for (size_t i = 0; i < terms->count; i++) {
		int r = read_term(request, &terms->terms[i], error);

		if (r < 0)
			return r;
	}
	if (values[TERM_SUM] && values[TERM_UNTIL])
		return error_set(error, -EINVAL,
		                 "an event has either sum= or until=; make two events of it");
	if (values[TERM_MATCH] && !values[TERM_UNTIL])
		return error_set(error, -EINVAL,
		                 "match= pairs an event with its end; name that with until=");
	if (values[TERM_HIST] && !values[TERM_SUM] && !values[TERM_UNTIL])
		return error_set(error, -EINVAL,
		                 "hist needs an amount to sort into buckets; add sum= or until=");
	if (values[TERM_UNTIL] && !is_one_tracepoint(values[TERM_UNTIL]))
		return error_set(error, -EINVAL,
		                 "until= takes one tracepoint, as SUBSYSTEM:NAME with no glob or "
		                 "modifier, and not \"%.128s\"",
		                 values[TERM_UNTIL]);
	return values[TERM_MATCH] ? split_match(request, error) : 0;
}

static bool is_integer(const struct tracepoint_field *field)
{
	return field->storage == FIELD_SCALAR && field_has_integer_size(field);
}

static bool can_match(const struct tracepoint_field *field)
{
	return is_integer(field) || (field->type == FIELD_STRING && field->size > 0);
}

static bool can_be_key(const struct tracepoint_field *field)
{
	return can_match(field) ||
	       (field->storage == FIELD_ARRAY && field->size > 0 && field->size <= KEY_TEXT_SIZE);
}

static const char *describe(const struct tracepoint_field *field)
{
	if (field->storage == FIELD_SCALAR)
		return is_integer(field) ? "a number" : "a structure";
	if (field->type == FIELD_STRING && field->size > 0)
		return "text";
	return field->storage == FIELD_ARRAY && field->size > 0 ? "an array"
	                                                        : "an array of varying length";
}

/*
 * A system call's argument is recorded as its whole register, unsigned, whatever its type. The
 * kernel ignores the bits above that type, and so must we, or an fd of -100 would be 4294967196.
 */
static void narrow_argument(const char *type, struct tracepoint_field *field)
{
	static const struct {
		const char *name;
		unsigned size;
		enum field_type type;
	} types[] = {
		{ "int", 4, FIELD_SIGNED },        { "pid_t", 4, FIELD_SIGNED },
		{ "clockid_t", 4, FIELD_SIGNED },  { "timer_t", 4, FIELD_SIGNED },
		{ "mqd_t", 4, FIELD_SIGNED },      { "key_t", 4, FIELD_SIGNED },
		{ "__s32", 4, FIELD_SIGNED },      { "key_serial_t", 4, FIELD_SIGNED },
		{ "unsigned", 4, FIELD_UNSIGNED }, { "unsigned int", 4, FIELD_UNSIGNED },
		{ "u32", 4, FIELD_UNSIGNED },      { "__u32", 4, FIELD_UNSIGNED },
		{ "uid_t", 4, FIELD_UNSIGNED },    { "gid_t", 4, FIELD_UNSIGNED },
		{ "umode_t", 2, FIELD_UNSIGNED },  { "long", 8, FIELD_SIGNED },
		{ "off_t", 8, FIELD_SIGNED },      { "loff_t", 8, FIELD_SIGNED },
	};

	if (strncmp(type, "const ", strlen("const ")) == 0)
		type += strlen("const ");
	for (size_t i = 0; is_integer(field) && i < ARRAY_SIZE(types); i++) {
		if (strcmp(type, types[i].name) != 0)
			continue;
		field->type = types[i].type;
		if (types[i].size >= field->size)
			return;
		if (BYTE_ORDER == BIG_ENDIAN)
			field->offset += field->size - types[i].size;
		field->size = types[i].size;
	}
}

/* What a term asks of its field. */
struct role {
	const char *term, *wanted;
	bool (*suits)(const struct tracepoint_field *field);
};

static int take_field(const struct tracepoint_format *format, const char *name, struct role role,
                      struct format_field *ret, struct error *error)
{
	const struct format_field *found = tracepoint_format_find(format, name, error);

	if (!found)
		return -ENOENT;
	if (found->field.source == FIELD_IN_HEADER) {
		error_format(error,
		             "%s= cannot read %s, which the kernel fills in after BPF has run",
		             role.term, name);
	} else if (!role.suits(&found->field)) {
		error_format(error, "%s= needs %s, but the field %s of %s is %s", role.term,
		             role.wanted, name, format->name, describe(&found->field));
	} else {
		*ret = *found;
		if (strncmp(format->name, "syscalls:", strlen("syscalls:")) == 0)
			narrow_argument(ret->type, &ret->field);
		return 0;
	}
	tracepoint_format_list(format, "; it can take ", role.suits, error);
	return -EINVAL;
}

static int set_sum(struct measure *measure, const struct tracepoint_format *format,
                   const char *name, struct error *error)
{
	struct format_field sum;
	int r = take_field(format, name, (struct role){ "sum", "an integer", is_integer }, &sum,
	                   error);

	if (r >= 0)
		measure->sum = sum.field;
	return r;
}

static int set_key(struct measure *measure, const struct event_catalog *catalog,
                   const struct tracepoint_format *format, const char *name, struct error *error)
{
	static const struct role role = { "key",
		                          "an integer, text or an array of at most 224 bytes",
		                          can_be_key };
	struct format_field key;
	int r = take_field(format, name, role, &key, error);

	_Static_assert(KEY_TEXT_SIZE == 224, "the message above has the limit");
	if (r < 0)
		return r;
	/* Filters take any array of char as text, but an address goes on past a zero byte. */
	if (key.field.storage == FIELD_ARRAY && strcmp(key.type, "unsigned char") == 0 &&
	    key.field.size <= KEY_TEXT_SIZE && *print_format_conversion(format->print, name) != 's')
		key.field.type = FIELD_UNSIGNED;
	measure->key = key.field;
	r = key_names_new(catalog->sysfs, format, &key, &measure->key_names);
	return r < 0 ? error_no_memory(error) : 0;
}

static int add_match(struct measure *measure, const struct tracepoint_format formats[2],
                     const char *name, struct error *error)
{
	static const struct role role = { "match", "an integer or text", can_match };
	struct format_field sides[2];

	for (size_t side = 0; side < 2; side++) {
		int r = take_field(&formats[side], name, role, &sides[side], error);

		if (r < 0)
			return r;
		measure->match[side][measure->n_match] = sides[side].field;
	}
	if ((sides[0].field.type == FIELD_STRING) != (sides[1].field.type == FIELD_STRING))
		return error_set(
		        error, -EINVAL,
		        "match= cannot compare the field %s, which is %s in %s and %s in %s", name,
		        describe(&sides[0].field), formats[0].name, describe(&sides[1].field),
		        formats[1].name);
	measure->n_match++;
	return 0;
}

/* Gives the event its reason, if the tracepoint is one that a measure cannot use. */
static int check_usable(struct event_spec *event, const struct event_spec *tracepoint,
                        struct error *error)
{
	event->denied |= tracepoint->denied;
	if (tracepoint->unavailable)
		return event_spec_set_unavailable(event, tracepoint->unavailable, error);
	if (!tracepoint->dynamic)
		return 0;
	return event_string_set(
	        &event->unavailable, error,
	        "%s is a probe or another dynamic event, which can only be counted; "
	        "sum=, until=, key= and owner need static tracepoints",
	        tracepoint->tracepoint);
}

static int set_until(struct event_spec *event, struct event_catalog *catalog, const char *name,
                     struct error *error)
{
	AUTO_CLEAR(event_list) list = { 0 };
	struct event_spec *until;
	int r;

	error->message[0] = '\0';
	r = tracepoint_resolve(catalog, name, &list, error);
	if (r == -ENOENT && !error->message[0])
		r = unknown_event(catalog, name, error);
	if (r < 0)
		return r == -ENOENT ? error_set(error, r, "until=: %s", error->message) : r;
	until = event->measure->until = malloc(sizeof(*until));
	if (!until)
		return error_no_memory(error);
	*until = list.events[--list.count];
	return event_string_set(&until->name, error, "%s", name)
	               ?: event_string_set(&until->text, error, "%s", name)
	               ?: check_usable(event, until, error);
}

static int copy_fields(struct measure *measure, const struct tracepoint_format *format,
                       struct error *error)
{
	measure->fields = calloc(format->n_listed + 1, sizeof(*measure->fields));
	if (!measure->fields)
		return error_no_memory(error);
	for (; measure->n_fields < format->n_listed; measure->n_fields++)
		measure->fields[measure->n_fields] = format->fields[measure->n_fields].field;
	return 0;
}

static int set_fields(struct event_spec *event, struct event_catalog *catalog,
                      const struct request *request, struct error *error)
{
	struct tracepoint_format formats[2] = { 0 };
	struct measure *measure = event->measure;
	int r = tracepoint_read_format(catalog, event->tracepoint, &formats[0], error)
	                ?: copy_fields(measure, &formats[0], error);

	if (r >= 0 && request->values[TERM_SUM])
		r = set_sum(measure, &formats[0], request->values[TERM_SUM], error);
	if (r >= 0 && request->values[TERM_KEY])
		r = set_key(measure, catalog, &formats[0], request->values[TERM_KEY], error);
	if (r >= 0 && measure->until)
		r = tracepoint_read_format(catalog, measure->until->tracepoint, &formats[1], error);
	for (size_t i = 0; r >= 0 && i < request->n_match; i++)
		r = add_match(measure, formats, request->match[i], error);
	tracepoint_format_clear(&formats[0]);
	tracepoint_format_clear(&formats[1]);
	return r;
}

/* The part that needs no format file, and that expressions and clients need to know. */
static int add_measure(struct event_spec *event, enum measure_amount amount,
                       const struct request *request, struct error *error)
{
	event->measure = malloc(sizeof(*event->measure));
	if (!event->measure)
		return error_no_memory(error);
	*event->measure = (struct measure){
		.amount = amount,
		.keyed = request->values[TERM_KEY],
		.hist = request->values[TERM_HIST],
	};
	return amount == AMOUNT_DURATION ? event_spec_set_nanoseconds(event, error) : 0;
}

static int apply_to_cpu_wait(const struct term_list *terms, struct event_spec *event,
                             struct error *error)
{
	struct request request = { 0 };

	for (size_t i = 0; i < terms->count; i++) {
		const struct term *term = &terms->terms[i];
		int index = find_term(term->key), r;

		if (index != TERM_HIST && index != TERM_KEY)
			return error_set(
			        error, -EINVAL,
			        "cpu-wait has no term \"%.64s\"; it takes key=cause, hist and "
			        "name=",
			        term->key);
		if (index == TERM_KEY && strcmp(term->value ?: "", "cause") != 0)
			return error_set(error, -EINVAL,
			                 "cpu-wait has no key \"%.64s\"; write key=cause",
			                 term->value ?: "");
		r = read_term(&request, term, error);
		if (r < 0)
			return r;
	}
	return add_measure(event, AMOUNT_CPU_WAIT, &request, error);
}

static enum measure_amount amount_of(const struct request *request)
{
	if (request->values[TERM_UNTIL])
		return AMOUNT_DURATION;
	return request->values[TERM_SUM] ? AMOUNT_FIELD : AMOUNT_ONE;
}

int measure_terms_apply(const struct term_list *terms, struct event_catalog *catalog,
                        struct event_spec *event, struct error *error)
{
	struct request request = { 0 };
	int r;

	if (event->kind == EVENT_CPU_WAIT)
		return apply_to_cpu_wait(terms, event, error);
	if (terms->count == 0)
		return 0;
	r = read_request(&request, terms, error)
	            ?: add_measure(event, amount_of(&request), &request, error)
	            ?: check_usable(event, event, error);
	if (r >= 0 && !event->unavailable && request.values[TERM_UNTIL])
		r = set_until(event, catalog, request.values[TERM_UNTIL], error);
	if (r >= 0 && !event->unavailable)
		r = set_fields(event, catalog, &request, error);
	if (r != -EACCES && r != -EPERM)
		return event_spec_excuse(event, r, error);
	event->denied = true;
	return event_spec_set_unavailable(event, TRACEFS_UNREADABLE, error);
}
