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

struct human alert_value_text(const json_t *alert)
{
	const json_t *value = json_object_get(alert, "value");

	return reading_text((struct reading){
	        .reason = json_is_number(value) ? NULL : "-",
	        .value = json_number_value(value),
	        .is_time = duration_is_unit(remote_text(alert, "unit")),
	});
}
