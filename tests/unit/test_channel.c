/* Subscribers of a set with more rows than a tick serves at once. The test turns the loop itself.
 */
#include "support/test.h"

#include <sys/ioctl.h>

#include "api/channel.h"
#include "client/counterd.h"
#include "support/samples.h"
#include "support/varlink.h"

DEFINE_AUTO(counterd_reply, counterd_reply_free)

#define N_CLIENTS 12
#define N_ROWS 1200
#define KEYS "events = cs\ninterval = 1s\n"
#define NEVER 1000

struct client {
	struct counterd *connection;
	/* The last tick before it subscribed, and the last that it has heard of. */
	uint64_t joined_seq, seq;
	uint64_t n_samples, n_skipped;
	bool ended;
};

static struct fixture {
	struct test_server test;
	struct channel_table channels;
	struct test_samples samples;
	struct client clients[N_CLIENTS];
	size_t n_clients;
} fixture;

static void produce(void *stream)
{
	channel_step(stream);
}

static void release(void *stream)
{
	channel_remove_stream(stream);
	free(stream);
}

static void method_subscribe(struct varlink_call *call, UNUSED void *userdata)
{
	static const struct varlink_call_ops ops = { produce, release };
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		abort();
	*stream = stream_of(call);
	assert_ok(channel_add_stream(&fixture.channels, fixture.samples.sample.layout, stream));
	varlink_call_hold(call, &ops, stream);
	channel_go_live(stream, NULL);
}

static void add_rows(void)
{
	for (size_t i = 0; i < N_ROWS; i++)
		test_samples_add_row(&fixture.samples, i, "a-row.service");
}

static int set_up(UNUSED void **state)
{
	static const struct varlink_field fields[] = { { "set", JSON_STRING },
		                                       { "intervalUsec", JSON_INTEGER },
		                                       { "changedOnly", JSON_TRUE },
		                                       { 0 } };
	static const struct varlink_method methods[] = {
		{ "Subscribe", method_subscribe, fields, .streams = true }, { 0 }
	};
	static const struct varlink_interface interface = { "io.counterd", "text", methods };

	fixture = (struct fixture){ 0 };
	test_samples_start(&fixture.samples, KEYS);
	add_rows();
	test_server_start(&fixture.test, &interface, NULL);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	for (size_t i = 0; i < fixture.n_clients; i++)
		counterd_close(fixture.clients[i].connection);
	test_server_stop(&fixture.test);
	assert_null(fixture.channels.by_name);
	channel_table_clear(&fixture.channels);
	test_samples_clear(&fixture.samples);
	return 0;
}

static void subscribe(uint64_t seconds, bool changed_only)
{
	struct client *client = &fixture.clients[fixture.n_clients++];

	client->joined_seq = fixture.samples.sample.seq;
	assert_ok(counterd_connect(fixture.test.address.sun_path, &client->connection));
	counterd_use_changed_only(client->connection, changed_only);
	assert_ok(counterd_subscribe(client->connection, "test", seconds * USEC_PER_SEC, NULL, 0));
	test_server_settle(&fixture.test);
}

/* The first row counts the tick's number, so a sum tells which ticks are in it. */
static void publish(uint64_t n_ticks)
{
	while (n_ticks-- > 0) {
		test_samples_tick(&fixture.samples, USEC_PER_SEC);
		test_samples_count(&fixture.samples, 0, 0, fixture.samples.sample.seq);
		channel_publish(channel_find(&fixture.channels, "test"),
		                test_samples_done(&fixture.samples));
	}
}

static void check_reply(struct client *client, const struct counterd_reply *reply)
{
	const struct counterd_sample *sample = counterd_reply_sample(reply);
	uint64_t first, last, delta;

	if (!sample) {
		assert_string_equal(counterd_reply_error(reply), "io.counterd.SetRemoved");
		client->ended = true;
		return;
	}
	first = counterd_sample_first_seq(sample);
	last = counterd_sample_seq(sample);
	if (client->n_samples++ > 0)
		assert_int_equal(first, client->seq + 1 + counterd_reply_skipped(reply));
	else
		assert_true(first <= client->joined_seq + 1 + counterd_reply_skipped(reply));
	assert_true(last > client->joined_seq);
	assert_non_null(counterd_sample_row(sample, N_ROWS - 1));
	assert_ok(counterd_row_delta(counterd_sample_row(sample, 0), "cs", &delta));
	assert_int_equal(delta, (first + last) * (last - first + 1) / 2);
	client->n_skipped += counterd_reply_skipped(reply);
	client->seq = last;
}

static void read_all(void)
{
	for (bool any = true; TAKE(any, false);) {
		test_server_settle(&fixture.test);
		for (struct client *client = fixture.clients;
		     client < fixture.clients + fixture.n_clients; client++) {
			AUTO(counterd_reply) reply = NULL;
			int bytes;

			assert_ok(ioctl(counterd_fd(client->connection), FIONREAD, &bytes));
			if (counterd_receive(client->connection, &reply) > 0)
				check_reply(client, reply);
			any |= reply || bytes > 0;
		}
	}
}

static void end_set(void)
{
	channel_end(channel_find(&fixture.channels, "test"));
	read_all();
	for (size_t i = 0; i < fixture.n_clients; i++)
		assert_true(fixture.clients[i].ended);
}

static size_t n_clients_with_input(void)
{
	size_t count = 0;

	for (size_t i = 0; i < fixture.n_clients; i++) {
		int bytes;

		assert_ok(ioctl(counterd_fd(fixture.clients[i].connection), FIONREAD, &bytes));
		count += bytes > 0;
	}
	return count;
}

/* The user's quota is too small for a copy of both samples for each. */
static void test_a_tick_goes_to_a_few_at_once_and_the_others_share_one_copy(UNUSED void **state)
{
	for (size_t i = 0; i < N_CLIENTS; i++)
		subscribe(0, false);
	publish(1);
	assert_in_range(n_clients_with_input(), 1, N_CLIENTS - 3);
	publish(1);
	read_all();
	for (size_t i = 0; i < N_CLIENTS; i++)
		assert_int_equal(fixture.clients[i].n_samples, 2);
}

static void test_intervals_past_the_budget_are_merged_later_and_lose_nothing(UNUSED void **state)
{
	for (size_t i = 0; i < N_CLIENTS; i++)
		subscribe(NEVER + i, i % 2);
	publish(BACKLOG_TICKS - 1);
	test_samples_reload(&fixture.samples, KEYS);
	add_rows();
	publish(1);
	assert_in_range(n_clients_with_input(), 1, 3);
	end_set();
	for (size_t i = 0; i < N_CLIENTS; i++) {
		assert_int_equal(fixture.clients[i].n_samples, 2);
		assert_int_equal(fixture.clients[i].n_skipped, 0);
		assert_int_equal(fixture.clients[i].seq, BACKLOG_TICKS);
	}
}

static void test_an_interval_that_falls_too_far_behind_skips_and_says_so(UNUSED void **state)
{
	const struct client *first = &fixture.clients[0], *last = &fixture.clients[N_CLIENTS - 1];

	for (size_t i = 0; i < N_CLIENTS; i++)
		subscribe(NEVER + i, false);
	publish(2);
	read_all();
	publish(BACKLOG_TICKS + 1);
	end_set();
	assert_int_equal(first->n_samples, 1);
	assert_int_equal(first->n_skipped, 0);
	assert_int_equal(last->n_samples, 2);
	assert_int_equal(last->n_skipped, BACKLOG_TICKS);
	assert_int_equal(last->seq, first->seq);
}

static void test_every_tick_is_sent_or_skipped_whatever_happens(UNUSED void **state)
{
	uint64_t seed = 1;

	subscribe(0, true);
	for (int round = 0; round < 24; round++) {
		if (fixture.n_clients < N_CLIENTS)
			subscribe(test_random(&seed) % 12, test_random(&seed) % 4 > 0);
		if (test_random(&seed) % 5 == 0) {
			test_samples_reload(
			        &fixture.samples,
			        test_random(&seed) % 2 ? KEYS : "events = cs\ninterval = 5s\n");
			add_rows();
		}
		publish(test_random(&seed) % 4 == 0 ? BACKLOG_TICKS + 2 : 1);
		if (test_random(&seed) % 3 == 0)
			read_all();
		else
			event_base_loop(fixture.test.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
	}
	read_all();
	publish(1);
	end_set();
	for (size_t i = 0; i < N_CLIENTS; i++)
		assert_int_equal(fixture.clients[i].seq, fixture.samples.sample.seq);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_tick_goes_to_a_few_at_once_and_the_others_share_one_copy),
		TEST(test_intervals_past_the_budget_are_merged_later_and_lose_nothing),
		TEST(test_an_interval_that_falls_too_far_behind_skips_and_says_so),
		TEST(test_every_tick_is_sent_or_skipped_whatever_happens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
