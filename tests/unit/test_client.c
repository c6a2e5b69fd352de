/* libcounterd against a scripted peer. tests/integration/test_library.py has the real daemon. */
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "client/counterd.h"

DEFINE_AUTO(counterd_reply, counterd_reply_free)

struct pair {
	struct counterd *client;
	int peer;
};

static const char sample_reply[] =
        "{\"parameters\":{\"sample\":{\"set\":\"s\",\"epoch\":\"e\",\"generation\":2,"
        "\"firstSeq\":5,\"seq\":7,\"timeUsec\":11,\"durationUsec\":13,\"omittedRows\":3,"
        "\"partial\":null,\"targets\":0,\"incomplete\":true,"
        "\"rows\":[{\"key\":\"1\",\"name\":\"a\\nb\",\"id\":9,\"gone\":true,"
        "\"labels\":{\"cgroup\":\"a/b\"},"
        "\"values\":{\"exact\":{\"delta\":0,\"total\":9223372036854775807},"
        "\"guess\":{\"delta\":4,\"total\":8,\"coverage\":0.25,\"estimated\":true,"
        "\"incomplete\":true},"
        "\"none\":{\"reason\":\"paused\"}}},"
        "{\"key\":\"2\",\"name\":null,\"values\":{},\"metrics\":{\"m\":2}}]},\"skipped\":6},"
        "\"error\":null,\"continues\":true}";

static int connect_pair(void **state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	char directory[] = "/tmp/counterd-XXXXXX";
	static struct pair pair;

	assert_non_null(mkdtemp(directory));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", directory);
	assert_ok(bind(listener, (struct sockaddr *)&address, sizeof(address)));
	assert_ok(listen(listener, 1));
	assert_ok(counterd_connect(address.sun_path, &pair.client));
	pair.peer = accept(listener, NULL, NULL);
	assert_ok(unlink(address.sun_path));
	assert_ok(rmdir(directory));
	*state = &pair;
	return 0;
}

static int close_pair(void **state)
{
	struct pair *pair = *state;

	counterd_close(pair->client);
	auto_close(&pair->peer);
	return 0;
}

static void answer(const struct pair *pair, const char *message)
{
	assert_int_equal(write(pair->peer, message, strlen(message) + 1), strlen(message) + 1);
}

static void assert_request(const struct pair *pair, const char *expected)
{
	char request[512];

	assert_int_equal(read(pair->peer, request, sizeof(request)), strlen(expected) + 1);
	assert_string_equal(request, expected);
}

static void test_sample_outlives_its_connection(void **state)
{
	struct pair *pair = *state;
	AUTO(counterd_reply) reply = NULL;
	const struct counterd_sample *sample;
	const struct counterd_row *row;
	uint64_t count = 77;
	double metric = 0;

	answer(pair, sample_reply);
	assert_int_equal(counterd_wait(pair->client, -1, &reply), 1);
	counterd_close(TAKE_PTR(pair->client));
	assert_string_equal(counterd_reply_json(reply), sample_reply);
	assert_int_equal(counterd_reply_skipped(reply), 6);

	sample = counterd_reply_sample(reply);
	assert_string_equal(counterd_sample_set(sample), "s");
	assert_string_equal(counterd_sample_epoch(sample), "e");
	assert_int_equal(counterd_sample_generation(sample), 2);
	assert_int_equal(counterd_sample_first_seq(sample), 5);
	assert_int_equal(counterd_sample_seq(sample), 7);
	assert_int_equal(counterd_sample_time_usec(sample), 11);
	assert_int_equal(counterd_sample_duration_usec(sample), 13);
	assert_int_equal(counterd_sample_omitted_rows(sample), 3);
	assert_true(counterd_sample_incomplete(sample));
	assert_false(counterd_sample_partial(sample));
	assert_string_equal(counterd_sample_event(sample, 2), "none");
	assert_null(counterd_sample_event(sample, 3));
	assert_string_equal(counterd_sample_metric(sample, 0), "m");
	assert_null(counterd_sample_row(sample, 2));

	row = counterd_sample_row(sample, 0);
	assert_string_equal(counterd_row_name(row), "a\nb");
	assert_int_equal(counterd_row_id(row), 9);
	assert_true(counterd_row_gone(row));
	assert_int_equal(counterd_row_delta(row, "none", &count), -ENODATA);
	assert_int_equal(counterd_row_delta(row, "other", &count), -ENOENT);
	assert_int_equal(count, 77);
	assert_string_equal(counterd_row_reason(row, "none"), "paused");
	assert_ok(counterd_row_total(row, "exact", &count));
	assert_int_equal(count, INT64_MAX);
	assert_true(counterd_row_coverage(row, "exact") == 1);
	assert_true(counterd_row_coverage(row, "guess") == 0.25);
	assert_true(counterd_row_coverage(row, "none") == 0);
	assert_true(counterd_row_estimated(row, "guess"));
	assert_false(counterd_row_estimated(row, "exact"));
	assert_true(counterd_row_incomplete(row, "guess"));
	assert_false(counterd_row_incomplete(row, "exact"));
	assert_string_equal(counterd_row_label(row, "cgroup"), "a/b");
	assert_null(counterd_row_label(row, "pid"));
	assert_int_equal(counterd_row_metric(row, "m", &metric), -ENODATA);

	row = counterd_sample_row(sample, 1);
	assert_null(counterd_row_name(row));
	assert_ok(counterd_row_metric(row, "m", &metric));
	assert_true(metric == 2);
	assert_null(counterd_row_label(row, "cgroup"));
	assert_ok(counterd_sample_targets(sample, &count));
	assert_int_equal(count, 0);
}

#define SAMPLE_WITH(values)                                                                        \
	"{\"parameters\":{\"sample\":{\"set\":\"s\",\"epoch\":\"e\",\"generation\":1,\"seq\":1,"   \
	"\"timeUsec\":1,\"durationUsec\":1,\"rows\":[{\"key\":\"k\",\"values\":{" values "}}]}}}"

static void test_parts_and_buckets(void **state)
{
	static const uint64_t bounds[] = { 0, 8, 10, UINT64_C(1) << 63 };
	struct pair *pair = *state;
	AUTO(counterd_reply) reply = NULL;
	const struct counterd_row *row;
	uint64_t count;

	answer(pair, SAMPLE_WITH("\"e\":{\"delta\":3,\"total\":9,"
	                         "\"parts\":{\"a\\n\":{\"delta\":3,\"total\":5}},"
	                         "\"buckets\":{\"10\":{\"delta\":1,\"total\":2},\"8\":{},\"0\":{},"
	                         "\"9223372036854775808\":{\"delta\":6,\"total\":7}}},"
	                         "\"off\":{\"reason\":\"disabled\",\"total\":4,"
	                         "\"parts\":{\"b\":{\"delta\":0,\"total\":4}}},"
	                         "\"plain\":{\"delta\":1,\"total\":1,\"parts\":null}"));
	assert_int_equal(counterd_wait(pair->client, -1, &reply), 1);
	row = counterd_sample_row(counterd_reply_sample(reply), 0);

	assert_string_equal(counterd_row_part(row, "e", 0), "a\n");
	assert_null(counterd_row_part(row, "e", 1));
	assert_null(counterd_row_part(row, "plain", 0));
	assert_ok(counterd_row_part_delta(row, "e", "a\n", &count));
	assert_int_equal(count, 3);
	assert_ok(counterd_row_part_total(row, "e", "a\n", &count));
	assert_int_equal(count, 5);
	assert_ok(counterd_row_part_delta(row, "e", "unchanged", &count));
	assert_int_equal(count, 0);
	assert_int_equal(counterd_row_part_total(row, "e", "unchanged", &count), -ENODATA);
	assert_int_equal(counterd_row_part_delta(row, "unknown", "b", &count), -ENOENT);
	assert_int_equal(counterd_row_part_delta(row, "off", "b", &count), -ENODATA);
	assert_ok(counterd_row_part_total(row, "off", "b", &count));
	assert_int_equal(count, 4);

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		assert_ok(counterd_row_bucket(row, "e", i, &count));
		assert_int_equal(count, bounds[i]);
	}
	assert_int_equal(counterd_row_bucket(row, "e", ARRAY_SIZE(bounds), &count), -ENOENT);
	assert_int_equal(counterd_row_bucket(row, "off", 0, &count), -ENOENT);
	assert_ok(counterd_row_bucket_delta(row, "e", bounds[3], &count));
	assert_int_equal(count, 6);
	assert_ok(counterd_row_bucket_total(row, "e", 10, &count));
	assert_int_equal(count, 2);
}

static void test_replies_split_anywhere(void **state)
{
	enum {
		COUNT = 200
	};
	static char bytes[COUNT][sizeof(sample_reply)];
	struct pair *pair = *state;
	size_t received = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < COUNT; i++)
		memcpy(bytes[i], sample_reply, sizeof(sample_reply));
	for (size_t sent = 0; sent < sizeof(bytes);) {
		size_t size = 1 + test_random(&seed) % (sent % 2 ? 9 : 1500);
		struct counterd_reply *reply;
		int r;

		size = MIN(size, sizeof(bytes) - sent);
		assert_int_equal(write(pair->peer, (char *)bytes + sent, size), size);
		sent += size;
		for (; (r = counterd_receive(pair->client, &reply)) > 0; received++) {
			assert_string_equal(counterd_reply_json(reply), sample_reply);
			counterd_reply_free(reply);
		}
		assert_ok(r);
		assert_int_equal(received, sent / sizeof(sample_reply));
	}
}

static void finish_call(const struct pair *pair, const char *message)
{
	AUTO(counterd_reply) reply = NULL;

	answer(pair, message);
	assert_int_equal(counterd_receive(pair->client, &reply), 1);
}

static void test_one_call_at_a_time(void **state)
{
	struct pair *pair = *state;
	struct counterd_reply *reply;

	assert_true(fcntl(counterd_fd(pair->client), F_GETFD) & FD_CLOEXEC);
	assert_ok(counterd_subscribe(pair->client, "a\"", 5, "e", 0));
	assert_request(pair,
	               "{\"method\":\"io.counterd.Subscribe\",\"parameters\":{\"set\":\"a\\\"\","
	               "\"epoch\":\"e\",\"afterSeq\":0,\"intervalUsec\":5},\"more\":true}");
	assert_ok(counterd_wait(pair->client, 1, &reply));
	finish_call(pair, sample_reply);
	assert_int_equal(counterd_read(pair->client, "a"), -EBUSY);
	finish_call(pair, "{\"error\":\"io.counterd.SetRemoved\"}");

	assert_int_equal(counterd_open_set(pair->client, "", "a", "\xff"), -EINVAL);
	assert_ok(counterd_open_set(pair->client, "by = process\n", "a", "b"));
	assert_request(pair, "{\"method\":\"io.counterd.Open\",\"parameters\":{\"config\":"
	                     "\"by = process\\n\",\"like\":\"a\",\"row\":\"b\"},\"more\":true}");
	finish_call(pair, "{\"error\":\"io.counterd.NotCovered\"}");

	assert_ok(counterd_history(pair->client, "a", 0, 2, 3));
	assert_request(pair, "{\"method\":\"io.counterd.History\",\"parameters\":{\"set\":\"a\","
	                     "\"untilUsec\":2,\"stepUsec\":3},\"more\":true}");
	finish_call(pair, "{\"parameters\":{\"sample\":null}}");
	assert_ok(counterd_call(pair->client, "a.B", NULL, 0));
	assert_request(pair, "{\"method\":\"a.B\"}");
}

static void test_bad_calls_send_nothing(void **state)
{
	static char huge[70000];
	struct pair *pair = *state;
	struct counterd *other;

	memset(huge, 'a', sizeof(huge) - 1);
	assert_int_equal(counterd_call(pair->client, "a.B", "[]", 0), -EINVAL);
	assert_int_equal(counterd_call(pair->client, "a.B", "{", 0), -EINVAL);
	assert_int_equal(counterd_call(pair->client, "a.B", NULL, 2), -EINVAL);
	assert_int_equal(counterd_read(pair->client, "\xff"), -EINVAL);
	assert_int_equal(counterd_read(pair->client, huge), -EMSGSIZE);
	assert_int_equal(counterd_history(pair->client, "a", UINT64_MAX, 0, 0), -ERANGE);
	assert_int_equal(counterd_connect(huge, &other), -ENAMETOOLONG);
	assert_ok(counterd_read(pair->client, "a"));
	assert_request(pair, "{\"method\":\"io.counterd.Read\",\"parameters\":{\"set\":\"a\"}}");
}

static void test_refusal_is_read_after_the_close(void **state)
{
	struct pair *pair = *state;
	AUTO(counterd_reply) reply = NULL;

	answer(pair, "{\"error\":\"io.counterd.LimitExceeded\"}");
	close(TAKE_FD(pair->peer));
	assert_ok(counterd_read(pair->client, "a"));
	assert_int_equal(counterd_wait(pair->client, -1, &reply), 1);
	assert_string_equal(counterd_reply_error(reply), "io.counterd.LimitExceeded");
	assert_int_equal(counterd_wait(pair->client, -1, &reply), -ECONNRESET);
	assert_int_equal(counterd_read(pair->client, "a"), -ECONNRESET);
}

static void test_nonsense_is_final(void **state)
{
	static const char *const messages[] = {
		"",
		"HTTP/1.1 400",
		"[]",
		"{\"error\":1}",
		"{\"parameters\":{\"sample\":{}}}",
		("{\"parameters\":{\"sample\":{\"set\":\"s\",\"epoch\":\"e\",\"generation\":1,"
		 "\"seq\":1,\"timeUsec\":1,\"durationUsec\":1,\"rows\":[{\"key\":1}]}}}"),
		(SAMPLE_WITH("\"e\":{\"buckets\":{\"-1\":{}}}")),
		(SAMPLE_WITH("\"e\":{\"buckets\":{\"18446744073709551616\":{}}}")),
	};

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		struct counterd_reply *reply;
		struct pair *pair;

		connect_pair(state);
		pair = *state;
		answer(pair, messages[i]);
		answer(pair, "{}");
		assert_int_equal(counterd_receive(pair->client, &reply), -EBADMSG);
		assert_int_equal(counterd_receive(pair->client, &reply), -EBADMSG);
		close_pair(state);
	}
}

static void test_endless_reply_is_refused(void **state)
{
	static char spaces[32 * 1024];
	struct pair *pair = *state;
	struct counterd_reply *reply;
	size_t sent = 0;

	memset(spaces, ' ', sizeof(spaces));
	while (counterd_receive(pair->client, &reply) == 0 && sent < 20 << 20)
		sent += (size_t)write(pair->peer, spaces, sizeof(spaces));
	assert_int_equal(sent, (16 << 20) + sizeof(spaces));
	assert_int_equal(counterd_receive(pair->client, &reply), -EMSGSIZE);
}

#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, connect_pair, close_pair)

int main(void)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(test_sample_outlives_its_connection),
		PAIR_TEST(test_parts_and_buckets),
		PAIR_TEST(test_replies_split_anywhere),
		PAIR_TEST(test_one_call_at_a_time),
		PAIR_TEST(test_bad_calls_send_nothing),
		PAIR_TEST(test_refusal_is_read_after_the_close),
		cmocka_unit_test(test_nonsense_is_final),
		PAIR_TEST(test_endless_reply_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
