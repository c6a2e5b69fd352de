#include "alerts/cells.h"

#include "base/duration.h"
#include "remote/remote.h"
#include "set/row_title.h"
#include "view/reading.h"

void alert_add_title(struct titles *titles, const json_t *alert)
{
	const char *key = remote_text(alert, "key"), *labels[LABEL_COUNT];
	AUTO_CLEAR(buffer) title = { 0 };

	for (enum label i = 0; i < LABEL_COUNT; i++)
		labels[i] = json_string_value(
		        json_object_get(json_object_get(alert, "labels"), label_name(i)));
	row_title_add(&title, key, json_string_value(json_object_get(alert, "rowName")), labels);
	titles_add(titles, buffer_string(&title), key);
}

static struct human value_text(const json_t *alert)
{
	const json_t *value = json_object_get(alert, "value");

	return reading_text((struct reading){
	        .reason = json_is_number(value) ? NULL : "-",
	        .value = json_number_value(value),
	        .is_time = duration_is_unit(remote_text(alert, "unit")),
	});
}

void alert_add_columns(struct table *table)
{
	table_column(table, "STATE", ALIGN_LEFT);
	table_reserve(table, strlen("resolved"));
	table_column(table, "SET", ALIGN_LEFT);
	table_column(table, "ALERT", ALIGN_LEFT);
	table_column(table, "VALUE", ALIGN_RIGHT);
	table_column(table, "ROW", ALIGN_LEFT);
}

void alert_add_cells(struct table *table, const json_t *alert, const char *state, const char *title)
{
	table_cell(table, "%s", state);
	table_cell(table, "%s", remote_text(alert, "set"));
	table_cell(table, "%s", remote_text(alert, "name"));
	table_cell(table, "%s", value_text(alert).text);
	table_cell(table, "%s", title);
}
