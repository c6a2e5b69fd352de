#include "varlink/request.h"

#include <math.h>
#include <string.h>

/* jansson's own limit is fixed at 2048 levels, each of them a stack frame. */
static bool is_too_deep(const char *text, size_t size)
{
	bool in_string = false;
	int depth = 0;

	for (size_t i = 0; i < size && depth <= VARLINK_MAX_REQUEST_DEPTH; i++) {
		if (text[i] == '"')
			in_string = !in_string;
		else if (in_string)
			i += text[i] == '\\';
		else if (text[i] == '{' || text[i] == '[')
			depth++;
		else if (text[i] == '}' || text[i] == ']')
			depth--;
	}
	return depth > VARLINK_MAX_REQUEST_DEPTH;
}

/*
 * An integer past 64 bits is valid JSON and is owed an InvalidParameter, but jansson refuses the
 * whole text. Read as reals, only the parameters that do not fit end up with the wrong type.
 */
static json_t *load_with_huge_integers(const char *text, size_t size, json_error_t *problem)
{
	json_t *message = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, problem);
	json_t *parameters = json_object_get(message, "parameters");

	for (void *i = json_object_iter(parameters); i; i = json_object_iter_next(parameters, i)) {
		const json_t *value = json_object_iter_value(i);
		double real = json_real_value(value);

		if (json_is_real(value) && fabs(real) < 0x1p63)
			json_object_iter_set_new(parameters, i, json_integer((json_int_t)real));
	}
	return message;
}

static bool is_c_string(const json_t *value)
{
	return json_is_string(value) &&
	       strlen(json_string_value(value)) == json_string_length(value);
}

static bool *find_flag(struct varlink_request *request, const char *key)
{
	if (strcmp(key, "more") == 0)
		return &request->more;
	if (strcmp(key, "oneway") == 0)
		return &request->oneway;
	return strcmp(key, "upgrade") == 0 ? &request->upgrade : NULL;
}

static int read_member(struct varlink_request *request, const char *key, json_t *value,
                       struct error *error)
{
	bool *flag = find_flag(request, key);

	if (flag) {
		if (!json_is_boolean(value) && !json_is_null(value))
			return error_set(error, -EBADMSG, "\"%s\" is not true or false", key);
		*flag = json_is_true(value);
	} else if (strcmp(key, "method") == 0) {
		request->method = is_c_string(value) ? json_string_value(value) : NULL;
	} else if (strcmp(key, "parameters") == 0) {
		request->parameters = json_is_null(value) ? NULL : value;
	} else if (!strchr(key, '.')) {
		/* Members with a dot are vendors' extensions, and are passed over. */
		return error_set(error, -EBADMSG, "a call has no member \"%.64s\"", key);
	}
	return 0;
}

int varlink_request_parse(const char *text, size_t size, struct varlink_request *ret,
                          struct error *error)
{
	AUTO_CLEAR(varlink_request) request = { 0 };
	json_error_t problem;
	const char *key;
	json_t *value;

	if (is_too_deep(text, size))
		return error_set(error, -ELOOP, "nested more than %d deep",
		                 VARLINK_MAX_REQUEST_DEPTH);
	request.message = json_loadb(text, size, JSON_ALLOW_NUL, &problem);
	if (!request.message && json_error_code(&problem) == json_error_numeric_overflow)
		request.message = load_with_huge_integers(text, size, &problem);
	if (!request.message)
		return error_set(error, -EBADMSG, "not a JSON object: %s", problem.text);

	json_object_foreach (request.message, key, value) {
		int r = read_member(&request, key, value, error);

		if (r < 0)
			return r;
	}
	if (!request.method)
		return error_set(error, -EBADMSG, "no \"method\" is named");
	if (request.more + request.oneway + request.upgrade > 1)
		return error_set(error, -EBADMSG, "more, oneway and upgrade exclude each other");
	*ret = request;
	request.message = NULL;
	return 0;
}

void varlink_request_clear(struct varlink_request *request)
{
	json_decref(request->message);
	*request = (struct varlink_request){ 0 };
}

static bool field_accepts(const struct varlink_field *field, const json_t *value)
{
	if (!value || json_is_null(value))
		return !field->required;
	switch (field->type) {
	case JSON_STRING:
		return is_c_string(value);
	case JSON_INTEGER:
		return json_is_integer(value) && json_integer_value(value) >= field->minimum;
	case JSON_REAL:
		return json_is_number(value);
	case JSON_TRUE:
	case JSON_FALSE:
		return json_is_boolean(value);
	default:
		return json_typeof(value) == field->type;
	}
}

static bool is_field(const struct varlink_field *fields, const char *name)
{
	for (; fields && fields->name; fields++)
		if (strcmp(fields->name, name) == 0)
			return true;
	return false;
}

const char *varlink_request_check(const struct varlink_request *request,
                                  const struct varlink_field *fields)
{
	json_t *parameters = request->parameters;

	if (parameters && !json_is_object(parameters))
		return "parameters";
	for (void *i = json_object_iter(parameters); i; i = json_object_iter_next(parameters, i))
		if (!is_field(fields, json_object_iter_key(i)))
			return json_object_iter_key(i);
	for (; fields && fields->name; fields++)
		if (!field_accepts(fields, json_object_get(parameters, fields->name)))
			return fields->name;
	return NULL;
}
