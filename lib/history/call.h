/* The parameters of History, AlertHistory and Export, for the daemon and for a saved file alike. */
#pragma once

#include "history/alert_request.h"
#include "history/walk.h"
#include "varlink/call.h"
#include "varlink/request.h"

extern const struct varlink_field history_fields[], alert_history_fields[], export_fields[];

/*
 * From a call of any of the three. `set` is the name that the call gave, or a copy that outlives
 * it, and is borrowed. The caller fills in `present`.
 */
struct history_request history_request_of(const struct varlink_call *call, const char *set);

/* The same set and range. */
struct alert_request alert_request_of(const struct history_request *request);
