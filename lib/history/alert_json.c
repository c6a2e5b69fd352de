#include "history/alert_json.h"

#include <math.h>
#include <sys/param.h>

#include "base/json_text.h"
#include "base/text.h"
#include "history/clock_steps.h"

static const char *const event_names[ALERT_EVENT_COUNT] = {
	[ALERT_FIRED] = "fired",    [ALERT_RESOLVED] = "resolved", [ALERT_ONGOING] = "ongoing",
	[ALERT_CURRENT] = "firing", [ALERT_UNKNOWN] = "unknown",
};

/* An object that is being filled. After a failure it is NULL, and takes no more. */
static void put(json_t **object, const char *key, json_t *value)
{
	if (json_object_set_new(*object, key, value) < 0)
		json_decref(TAKE_PTR(*object));
}

static void put_text(json_t **object, const char *key, const char *text)
{
	AUTO_FREE char *valid = text ? text_dup_valid(text) : NULL;

	if (text)
		put(object, key, json_string(valid));
}

static void put_number(json_t **object, const char *key, uint64_t number)
{
	put(object, key, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

static void put_value(json_t **object, const char *key, double value)
{
	if (isfinite(value))
		put(object, key, json_real(value));
}

/* What a record and a Firing have in common. */
static void put_firing(json_t **object, const struct alert_record *record)
{
	json_t *labels = json_object();

	put_text(object, "name", record->name);
	put_text(object, "rule", record->rule);
	put_text(object, "key", record->key);
	put_text(object, "rowName", record->row_name);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		put_text(&labels, label_name(label), record->labels[label]);
	if (labels && json_object_size(labels) == 0)
		json_decref(labels);
	else
		put(object, "labels", labels);
	put_text(object, "state", event_names[record->event]);
	put_number(object, "sinceUsec", record->since_usec);
	put_value(object, "value", record->first_value);
	put_value(object, "lastValue", record->value);
	put_text(object, "unit", record->unit);
}

static int add_text(const char *text, size_t size, void *out)
{
	buffer_add(out, text, size);
	return 0;
}

int alert_json_add(struct buffer *out, json_t *value)
{
	if (json_dump_callback(value, add_text, out, JSON_COMPACT | JSON_ENCODE_ANY) < 0)
		out->failed = true;
	json_decref(value);
	return out->failed ? -ENOMEM : 0;
}

int alert_json_encode(const char *set, const char *epoch, const struct alert_record *record,
                      struct buffer *text, struct stored_alert *ret)
{
	json_t *object = json_object();

	put_firing(&object, record);
	put_number(&object, "checkpoint", record->checkpoint);
	if (record->lost > 0)
		put_number(&object, "lost", record->lost);
	if (record->since_offset_usec != record->clock.offset_usec)
		put(&object, "sinceOffsetUsec", json_integer(record->since_offset_usec));
	buffer_reset(text);
	if (alert_json_add(text, object) < 0 || !buffer_string(text))
		return -ENOMEM;
	*ret = (struct stored_alert){
		set,       epoch, record->number, record->firing, record->clock, record->time_usec,
		text->data
	};
	return 0;
}

int alert_json_decode(const struct stored_alert *alert, struct alert_record *ret, json_t **ret_json)
{
	struct alert_record record = {
		.number = alert->number,
		.firing = alert->firing,
		.time_usec = alert->time_usec,
		.clock = alert->clock,
		.value = NAN,
		.first_value = NAN,
	};
	json_int_t since, checkpoint, lost = 0, offset = alert->clock.offset_usec;
	json_t *labels = NULL;
	json_auto_t *json = NULL;
	const char *state;
	int r = json_parse(alert->json, strlen(alert->json), 0, NULL, &json);

	if (r < 0)
		return r;
	if (json_unpack(json, "{s:s,s:s,s:s,s?s,s?o,s:s,s:I,s?F,s?F,s?s,s:I,s?I,s?I}", "name",
	                &record.name, "rule", &record.rule, "key", &record.key, "rowName",
	                &record.row_name, "labels", &labels, "state", &state, "sinceUsec", &since,
	                "value", &record.first_value, "lastValue", &record.value, "unit",
	                &record.unit, "checkpoint", &checkpoint, "lost", &lost, "sinceOffsetUsec",
	                &offset) < 0)
		return errno == ENOMEM ? -ENOMEM : -EBADMSG;
	while (record.event < ALERT_EVENT_COUNT && strcmp(event_names[record.event], state) != 0)
		record.event++;
	if (record.event == ALERT_EVENT_COUNT || since < 0 || checkpoint < 0 || lost < 0 ||
	    record.firing == 0 || record.firing > record.number)
		return -EBADMSG;
	for (enum label label = 0; label < LABEL_COUNT; label++)
		record.labels[label] =
		        json_string_value(json_object_get(labels, label_name(label)));
	record.since_usec = (uint64_t)since;
	record.since_offset_usec = offset;
	record.checkpoint = (uint64_t)checkpoint;
	record.lost = (uint64_t)lost;
	*ret = record;
	*ret_json = TAKE_PTR(json);
	return 0;
}

int alert_json_add_firing(const char *set, const char *epoch, const struct alert_record *last,
                          int64_t since_step_usec, int64_t step_usec, struct buffer *out)
{
	uint64_t since = time_add_step(last->since_usec, since_step_usec);
	uint64_t until = time_add_step(last->time_usec, step_usec);
	json_t *object = json_object();

	put_text(&object, "set", set);
	put_firing(&object, last);
	put_text(&object, "epoch", epoch);
	put_number(&object, "number", last->firing);
	put_number(&object, "untilUsec", last->time_usec);
	put_number(&object, "durationUsec", until - MIN(until, since));
	if (since_step_usec != 0)
		put(&object, "clockStepUsec", json_integer(since_step_usec));
	return alert_json_add(out, object);
}
