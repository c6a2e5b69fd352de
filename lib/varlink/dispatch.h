/* Finds a request's method, among them those of org.varlink.service. Private to lib/varlink. */
#pragma once

#include "varlink/call.h"

/* Runs the method, or ends the call with the standard error that says why not. */
void varlink_dispatch(struct varlink_call *call, const struct varlink_request *request);
