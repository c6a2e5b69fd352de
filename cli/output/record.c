#include "output/record.h"

#include <errno.h>
#include <string.h>

#include "output/csv.h"
#include "output/output.h"

void record_begin(enum format format, const char *fields)
{
	if (format == FORMAT_CSV)
		csv_header(stdout, fields);
}

static void add_value(struct csv *csv, const json_t *value)
{
	if (json_is_integer(value))
		csv_number(csv, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		csv_number(csv, "%.15g", json_real_value(value));
	else if (json_is_boolean(value))
		csv_text(csv, json_is_true(value) ? "true" : "false");
	else
		csv_text(csv, json_string_value(value));
}

int record_print(enum format format, const char *fields, json_t *object)
{
	struct csv csv = { .out = stdout };

	if (format != FORMAT_CSV)
		return output_json(object);
	if (!object)
		return -ENOMEM;
	while (*fields) {
		size_t length = strcspn(fields, ",");
		char name[32];

		snprintf(name, sizeof(name), "%.*s", (int)length, fields);
		add_value(&csv, json_object_get(object, name));
		fields += length + (fields[length] == ',');
	}
	json_decref(object);
	return csv_end(&csv);
}
