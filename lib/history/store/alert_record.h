/* An alert as a record and its data. */
#pragma once

#include "history/store/record.h"
#include "history/stored.h"

/* Appends the data. The record lacks its key and its run. */
struct record alert_record_encode(const struct stored_alert *alert, struct buffer *out);

/* The alert points into the data. -EBADMSG if that is not an alert's. */
int alert_record_decode(const struct record *record, const struct buffer *data,
                        struct stored_alert *ret);
