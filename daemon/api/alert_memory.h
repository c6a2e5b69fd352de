/* What the loop knows of the history of alerts, copied for a reader on any thread. */
#pragma once

#include "history/alert_source.h"
#include "manager.h"

/*
 * For the request's set, or all: what the store may lack of its range, and what fires now. It fills
 * in the request's clock and time. The list may be empty.
 */
int alert_memory_copy(const struct manager *manager, struct alert_request *request,
                      struct alert_batch **ret);
