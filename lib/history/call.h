/* The parameters of History, AlertHistory and Export, for the daemon and for a saved file alike. */
#pragma once

#include "history/alert_request.h"
#include "history/walk.h"
#include "varlink/call.h"
#include "varlink/request.h"

extern const struct varlink_field history_fields[], alert_history_fields[], export_fields[];

/* Of any of the three. `set` is borrowed, and stands for the call's own. It has no present. */
struct history_request history_request_of(const struct varlink_call *call, const char *set);

/* The same set and range. */
struct alert_request alert_request_of(const struct history_request *request);
