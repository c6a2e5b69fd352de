#include "history/call.h"

const struct varlink_field history_fields[] = {
	{ "set", JSON_STRING, .required = true },
	{ "sinceUsec", JSON_INTEGER },
	{ "untilUsec", JSON_INTEGER },
	{ "stepUsec", JSON_INTEGER },
	{ "summaries", JSON_TRUE },
	{ "asRecorded", JSON_TRUE },
	{ "changedOnly", JSON_TRUE },
	{ 0 },
};

const struct varlink_field alert_history_fields[] = {
	{ "set", JSON_STRING },
	{ "sinceUsec", JSON_INTEGER },
	{ "untilUsec", JSON_INTEGER },
	{ "asRecorded", JSON_TRUE },
	{ 0 },
};

const struct varlink_field export_fields[] = {
	{ "set", JSON_STRING, .required = true },
	{ "sinceUsec", JSON_INTEGER },
	{ "untilUsec", JSON_INTEGER },
	{ "asRecorded", JSON_TRUE },
	{ 0 },
};

struct history_request history_request_of(const struct varlink_call *call, const char *set)
{
	return (struct history_request){
		.set = set,
		.since_usec = varlink_call_uint(call, "sinceUsec", 0),
		.until_usec = varlink_call_uint(call, "untilUsec", UINT64_MAX),
		.step_usec = varlink_call_uint(call, "stepUsec", 0),
		.summaries = json_is_true(varlink_call_get(call, "summaries")),
		.as_recorded = json_is_true(varlink_call_get(call, "asRecorded")),
		.changed_only = json_is_true(varlink_call_get(call, "changedOnly")),
	};
}

struct alert_request alert_request_of(const struct history_request *request)
{
	return (struct alert_request){ request->set, request->since_usec, request->until_usec,
		                       request->as_recorded };
}
