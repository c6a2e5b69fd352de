/* What the loop knows of the history of alerts, copied for a reader on any thread. */
#pragma once

#include "history/alert_request.h"
#include "manager.h"

/*
 * For the request's set, or all: the records that are in memory, and what fires now. It fills
 * in the request's clock and time. The list may be empty.
 */
int alert_memory_copy(const struct manager *manager, struct alert_request *request,
                      struct alert_batch **ret);
