/*
 * varlink-go's certification client, against a server on lib/varlink. The client passes each reply
 * on as its next call's parameters, so every value makes the round trip.
 */
#include <poll.h>

#include "support/test.h"
#include "support/varlink.h"

#define CLIENT "varlink-go-certification"
#define STREAMED 10

#define SCALARS "\"bool\":false,\"int\":2,\"float\":3.141592653589793,\"string\":\"a \\\"\\u00e9\""

/* The replies to Test01 and onwards. */
static const char *const script[] = {
	"{\"bool\":true}",
	"{\"int\":9223372036854775807}",
	"{\"float\":1.5}",
	"{\"string\":\"ping\"}",
	"{" SCALARS "}",
	"{\"struct\":{" SCALARS "}}",
	"{\"map\":{\"a\":\"A\",\"b\":\"B\"}}",
	"{\"set\":{\"one\":{},\"two\":{}}}",
	("{\"mytype\":{\"object\":{\"a\":{\"b\":[1]}},\"enum\":\"two\",\"array\":[\"x\"],"
	 "\"struct\":{\"first\":1,\"second\":\"2\"},\"dictionary\":{\"k\":\"v\"},"
	 "\"stringset\":{\"s\":{}},\"interface\":{\"foo\":[null,{\"k\":\"bar\"}],"
	 "\"anon\":{\"foo\":true,\"bar\":false}}}}"),
};

struct session {
	size_t step;
	json_t *expected;
	bool ended;
};

static void expect_last_reply(struct session *session, const struct varlink_call *call)
{
	json_t *expected = session->expected;

	assert_string_equal(varlink_call_string(call, "client_id"), "id");
	for (void *i = json_object_iter(expected); i; i = json_object_iter_next(expected, i))
		assert_true(json_equal(json_object_iter_value(i),
		                       varlink_call_get(call, json_object_iter_key(i))));
	json_decref(TAKE_PTR(session->expected));
	session->step++;
}

static void start(struct varlink_call *call, UNUSED void *userdata)
{
	varlink_call_reply(call, json_pack("{s:s}", "client_id", "id"), false);
}

static void scripted(struct varlink_call *call, void *userdata)
{
	struct session *session = userdata;

	expect_last_reply(session, call);
	assert_in_range(session->step, 1, ARRAY_SIZE(script));
	session->expected = json_loads(script[session->step - 1], 0, NULL);
	varlink_call_reply(call, json_incref(session->expected), false);
}

static void streamed(struct varlink_call *call, void *userdata)
{
	struct session *session = userdata;
	json_t *sent = json_array();

	expect_last_reply(session, call);
	for (int i = 1; i <= STREAMED; i++) {
		json_t *text = json_sprintf("reply %d", i);

		json_array_append(sent, text);
		varlink_call_reply(call, json_pack("{s:o}", "string", text), i < STREAMED);
	}
	session->expected = json_pack("{s:o}", "last_more_replies", sent);
}

/* Were this sent, the client would take it for the reply to End. */
static void oneway(struct varlink_call *call, void *session)
{
	expect_last_reply(session, call);
	varlink_call_invalid(call, "suppressed");
}

static void end(struct varlink_call *call, void *userdata)
{
	struct session *session = userdata;

	session->ended = true;
	varlink_call_reply(call, json_pack("{s:b}", "all_ok", true), false);
}

static const struct varlink_field fields[] = {
	{ "client_id", JSON_STRING, .required = true },
	{ "bool", JSON_TRUE },
	{ "int", JSON_INTEGER },
	{ "float", JSON_REAL },
	{ "string", JSON_STRING },
	{ "struct", JSON_OBJECT },
	{ "map", JSON_OBJECT },
	{ "set", JSON_OBJECT },
	{ "mytype", JSON_OBJECT },
	{ "last_more_replies", JSON_ARRAY },
	{ 0 },
};

static const struct varlink_method methods[] = {
	{ "Start", start },
	{ "Test01", scripted, fields },
	{ "Test02", scripted, fields },
	{ "Test03", scripted, fields },
	{ "Test04", scripted, fields },
	{ "Test05", scripted, fields },
	{ "Test06", scripted, fields },
	{ "Test07", scripted, fields },
	{ "Test08", scripted, fields },
	{ "Test09", scripted, fields },
	{ "Test10", streamed, fields, .streams = true },
	{ "Test11", oneway, fields },
	{ "End", end, fields },
	{ 0 },
};

static void test_certification_client(UNUSED void **state)
{
	static const struct varlink_interface interface = { "org.varlink.certification", "",
		                                            methods };
	struct session session = { 0 };
	struct test_server test;
	char command[256], output[4096] = "";
	FILE *client;

	if (system("command -v " CLIENT " >/dev/null") != 0)
		skip_because(CLIENT " is not installed (Debian: varlink-go)");
	test_server_start(&test, &interface, &session);
	snprintf(command, sizeof(command), "timeout 60 " CLIENT " -client -varlink unix:%s 2>&1",
	         test.address.sun_path);
	client = popen(command, "re");
	assert_non_null(client);
	/* Its output fits in the pipe, which hangs up when it exits. */
	while (poll(&(struct pollfd){ .fd = fileno(client) }, 1, 1) == 0)
		test_server_settle(&test);
	assert_true(fread(output, 1, sizeof(output) - 1, client) > 0);
	assert_contains(output, "End: 'true'");
	assert_ok(pclose(client));
	assert_true(session.ended);
	assert_int_equal(session.step, 11);
	test_server_stop(&test);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_certification_client) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
