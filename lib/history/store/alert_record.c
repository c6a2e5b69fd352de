#include "history/store/alert_record.h"

#include <errno.h>

#include "base/text.h"

struct record alert_record_encode(const struct stored_alert *alert, struct buffer *out)
{
	size_t start = out->size;

	buffer_add(out, alert->set, strlen(alert->set) + 1);
	buffer_add(out, alert->epoch, strlen(alert->epoch) + 1);
	buffer_add(out, alert->json, strlen(alert->json) + 1);
	return (struct record){
		.kind = KIND_ALERT,
		.clock = alert->clock,
		.range = { 1, alert->number, alert->number, alert->time_usec, alert->time_usec },
		.size = out->size - start,
		.firing = alert->firing,
	};
}

int alert_record_decode(const struct record *record, const struct buffer *data,
                        struct stored_alert *ret)
{
	struct snapshot in = { .data = data->data, .size = data->size };
	struct stored_alert alert = { .number = record->range.last_seq,
		                      .firing = record->firing,
		                      .clock = record->clock,
		                      .time_usec = record->range.until_usec };

	alert.set = snapshot_get_bare_string(&in);
	alert.epoch = snapshot_get_bare_string(&in);
	alert.json = snapshot_get_bare_string(&in);
	if (in.failed || !text_is_valid(alert.set) || !text_is_valid(alert.epoch))
		return -EBADMSG;
	*ret = alert;
	return 0;
}
