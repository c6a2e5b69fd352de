/*
 * A set's state as each version has it, written out word by word. Every later release must go on
 * from it, so add cases for new versions and leave the old ones as they are.
 */
#include "base/clock.h"
#include "build-config.h"
#include "config/config.h"
#include "set/set.h"
#include "state/decode.h"
#include "state/watch_state.h"
#include "support/samples.h"
#include "support/test.h"

static const char text[] = "[set s]\ncpus = 0\nevents = task-clock:u, page-faults:u\n";

#define TARGET_DIGEST UINT64_C(0x4940b346d38fdb90)
#define PAGE_FAULTS_DIGEST UINT64_C(0xbe185c4fea6802a3)

static void write_engine(struct buffer *out)
{
	/* The last serial, enabled, the wall mark and the target; then one column. */
	SNAPSHOT_PUT(out, 1, 13, 1, TARGET_DIGEST);
	SNAPSHOT_PUT(out, 1, PAGE_FAULTS_DIGEST, 0, 0, 0);

	/* One row: flags, id, serial and absence; a total of 4000 with 200 more since the tick. */
	SNAPSHOT_PUT(out, 1);
	snapshot_put_string(out, "all");
	snapshot_put_string(out, NULL);
	SNAPSHOT_PUT(out, 0, 0, 1, REASON_UNSUPPORTED);
	SNAPSHOT_PUT(out, 4000, 11, 200, 0, 0, 0, 0);

	/* CPU 0 was online, in a stay that is over by now, and added to the row "all". */
	SNAPSHOT_PUT(out, 1, 0, 2);
	snapshot_put_string(out, "all");
	snapshot_put(out, 0);
	snapshot_put_string(out, NULL);

	/* No fall back. The perf engine has two empty watches, and one target: the machine. */
	snapshot_put_string(out, "");
	snapshot_put_string(out, "perf");
	SNAPSHOT_PUT(out, 0, 0);
	snapshot_put_string(out, NULL);
	SNAPSHOT_PUT(out, 0, 0, 0, 0);

	/* One evlist of one thread and one enabled group on CPU 0, whose slot has lost its fd. */
	SNAPSHOT_PUT(out, 1, 1, 1);
	SNAPSHOT_PUT(out, 1, 1, 4, 1);
	SNAPSHOT_PUT(out, 0, 0, 99, 4200, 5, 5, 0);
}

static void write_set(struct buffer *out)
{
	size_t section;

	snapshot_put_string(out, "0123456789abcdef0123456789abcdef");
	/* Generation, config digest, enabled, interval, seq, since, deadline and late ticks. */
	SNAPSHOT_PUT(out, 3, 0, 1, 1000000, 77, 1, 1000001, 5);
	section = snapshot_begin_section(out);
	write_engine(out);
	snapshot_end_section(out, section);
	/* No alerts and no history. */
	SNAPSHOT_PUT(out, 0, 0);
}

struct bench {
	struct poller *poller;
	struct host *host;
	struct config *config;
	struct buffer state;
};

static int setup(void **state)
{
	static struct bench bench;
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;

	*state = &bench;
	write_set(&bench.state);
	return event_catalog_new(NULL, &catalog) ||
	       config_parse("test", text, strlen(text), catalog, &bench.config, &problems) ||
	       poller_new(&bench.poller) || host_new(bench.poller, &bench.host);
}

static int teardown(void **state)
{
	struct bench *bench = *state;

	host_free(bench->host);
	poller_free(bench->poller);
	config_free(bench->config);
	buffer_clear(&bench->state);
	return 0;
}

static int restore(const struct bench *bench, const char *data, size_t size, struct set **ret)
{
	static const struct set_ops ops;
	struct fdbag fds = { .owning = true };
	const struct saved_set saved = { { data, size }, 1, &fds };

	return set_new(bench->host, bench->config->sets[0], &ops, NULL, &saved, ret);
}

static void version_1_goes_on(void **state)
{
	const struct bench *bench = *state;
	const struct sample *sample;
	AUTO(set) set = NULL;

	assert_ok(restore(bench, bench->state.data, bench->state.size, &set));
	sample = set_read(set);
	assert_string_equal(sample->layout->epoch, "0123456789abcdef0123456789abcdef");
	assert_int_equal(sample->layout->generation, 4);
	assert_int_equal(sample->seq, 77);
	assert_int_equal(set_status(set).late_ticks, 5);
	assert_int_equal(sample->n_rows, 1);
	assert_int_equal(sample->rows[0].values[0].reason, REASON_PENDING);
	assert_int_equal(sample->rows[0].values[1].total, 4200);
	assert_true(sample->rows[0].values[1].estimated);
}

/* The sanitizers are the other half of this test. */
static void any_damaged_byte_is_refused_or_harmless(void **state)
{
	const struct bench *bench = *state;
	AUTO_FREE char *copy = malloc(bench->state.size);
	size_t n_refused = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < 4 * bench->state.size; i++) {
		AUTO(set) set = NULL;
		int r;

		memcpy(copy, bench->state.data, bench->state.size);
		copy[i / 4] ^= (char)(1 << test_random(&seed) % 8);
		r = restore(bench, copy, bench->state.size, &set);
		n_refused += r == -EBADMSG;
		assert_true(r == -EBADMSG || (r == 0 && set_read(set)));
	}
	assert_true(n_refused > bench->state.size);
}

/* Tags are spelt as numbers, since those are the format. */
#define WRITE_SECTION(out, tag)                                                                    \
	for (size_t at_ = (snapshot_put(out, tag), snapshot_begin_section(out)); at_;              \
	     snapshot_end_section(out, TAKE(at_, 0)))

/* What a later release may add. */
static void write_unknown(struct buffer *out, bool wanted)
{
	if (wanted)
		WRITE_SECTION (out, 1000)
			snapshot_put_string(out, "not a whole number of words");
}

/* CPU 0 was online, in a stay that is over by now. */
static void write_counters_2(struct buffer *out)
{
	WRITE_SECTION (out, 8)
		SNAPSHOT_PUT(out, 1, 0, 2);
	WRITE_SECTION (out, 9) {
		/* No row of its own, and not unsure; then the machine's kind, number, ids and role.
		 */
		snapshot_put_string(out, NULL);
		SNAPSHOT_PUT(out, 0, 0, 0, 0, 0);
		/* The evlist of version 1. */
		SNAPSHOT_PUT(out, 1, 1, 1);
		SNAPSHOT_PUT(out, 1, 1, 4, 1);
		SNAPSHOT_PUT(out, 0, 0, 99, 4200, 5, 5, 0);
	}
}

static void write_columns_2(struct buffer *out)
{
	WRITE_SECTION (out, 5)
		SNAPSHOT_PUT(out, 1, PAGE_FAULTS_DIGEST, 0, 0, 0);
}

/* The set of version 1, with a label. Back end 1 is plain events, and 2 the BPF core. */
static void write_set_2(struct buffer *out, uint64_t backend, bool with_unknown)
{
	write_unknown(out, with_unknown);
	WRITE_SECTION (out, 1) {
		snapshot_put_string(out, "0123456789abcdef0123456789abcdef");
		SNAPSHOT_PUT(out, 3, 0, 1, 1000000, 77, 1, 1000001, 5);
	}
	/* Flags, the last serial, the wall mark, the target, omitted gone rows and the back end. */
	WRITE_SECTION (out, 4)
		SNAPSHOT_PUT(out, 29, 1, 1, TARGET_DIGEST, 0, backend);
	write_columns_2(out);
	write_unknown(out, with_unknown);
	WRITE_SECTION (out, 6) {
		SNAPSHOT_PUT(out, 1);
		snapshot_put_string(out, "all");
		snapshot_put_string(out, NULL);
		/* Flags, id, serial and absence; one label, the cgroup; and the tally. */
		SNAPSHOT_PUT(out, 0, 0, 1, 1);
		SNAPSHOT_PUT(out, 1, 0);
		snapshot_put_string(out, "a/b");
		SNAPSHOT_PUT(out, 4000, 11, 200, 0, 0, 0, 0);
	}
	WRITE_SECTION (out, 7) {
		snapshot_put_string(out, "all");
		snapshot_put(out, 0);
		snapshot_put_string(out, NULL);
	}
	if (backend == 1)
		write_counters_2(out);
	else
		WRITE_SECTION (out, 12) {
			/* The core, the serial and losses seen, it has members, and they are tasks.
			 */
			SNAPSHOT_PUT(out, 50, 51, 52, 53, 1, 1);
			/* The column's counter, its gaps, and how many values it has. */
			SNAPSHOT_PUT(out, 60, 61, 2);
			/* One binding: account, role, blurs, pid, tid, two times, and the values.
			 */
			SNAPSHOT_PUT(out, 1, 70, 3, 71, 72, 73, 74, 75, 76, 77);
		}
	write_unknown(out, with_unknown);
}

static const struct set_ops no_ops;

static void version_2_goes_on_past_unknown_sections(void **state)
{
	const struct bench *bench = *state;

	for (int with_unknown = 0; with_unknown < 2; with_unknown++) {
		AUTO_CLEAR(buffer) bytes = { 0 };
		struct fdbag fds = { .owning = true };
		const struct sample *sample;
		AUTO(set) set = NULL;

		write_set_2(&bytes, 1, with_unknown);
		assert_ok(set_new(bench->host, bench->config->sets[0], &no_ops, NULL,
		                  &(struct saved_set){ { bytes.data, bytes.size }, 2, &fds },
		                  &set));
		sample = set_read(set);
		assert_string_equal(sample->layout->epoch, "0123456789abcdef0123456789abcdef");
		assert_int_equal(sample->layout->generation, 4);
		assert_int_equal(sample->seq, 77);
		assert_int_equal(set_status(set).late_ticks, 5);
		assert_int_equal(sample->n_rows, 1);
		assert_string_equal(sample->rows[0].labels[LABEL_CGROUP], "a/b");
		assert_int_equal(sample->rows[0].values[0].reason, REASON_PENDING);
		assert_int_equal(sample->rows[0].values[1].total, 4200);
		assert_true(sample->rows[0].values[1].estimated);
	}
}

static void version_2_has_views(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(set_state) set = { 0 };
	const struct view_state *view = &set.engine.view;

	write_set_2(&bytes, 2, true);
	assert_ok(set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set));
	assert_int_equal(set.engine.backend, BACKEND_BPF);
	assert_int_equal(view->core_instance, 50);
	assert_int_equal(view->seen_serial, 51);
	assert_int_equal(view->seen_losses[0], 52);
	assert_int_equal(view->seen_losses[1], 53);
	assert_true(view->has_members);
	assert_int_equal(view->feeds[0].instance, 60);
	assert_int_equal(view->feeds[0].n_gaps, 61);
	assert_int_equal(view->n_bindings, 1);
	assert_int_equal(view->bindings[0].account, 70);
	assert_int_equal(view->bindings[0].role, 3);
	assert_int_equal(view->bindings[0].n_blurred, 71);
	assert_int_equal(view->bindings[0].pid, 72);
	assert_int_equal(view->bindings[0].tid, 73);
	assert_int_equal(view->bindings[0].start_nsec, 74);
	assert_int_equal(view->bindings[0].since_nsec, 75);
	assert_int_equal(view->bindings[0].last[0], 76);
	assert_int_equal(view->bindings[0].last[1], 77);
}

/* The tally of write_set_2() is at 4000, with 200 more since the tick. */
#define BREAKDOWN_HEAD "\1\0\1\2\2"
#define PART_READ "read\0\xe8\x07\x00"
#define PART_WRITE "write\0\x80\x19\xc8\x01"
#define BUCKETS "\x08\x05\x00\x80\x20\x03\x01"
#define BYTES(text) ((struct snapshot){ text, sizeof(text) - 1 })

static void write_breakdowns(struct buffer *out, struct snapshot section)
{
	write_set_2(out, 1, false);
	WRITE_SECTION (out, 19)
		buffer_add(out, section.data, section.size);
}

static void assert_subtotal(const struct subtotal_state *subtotal, uint64_t total, uint64_t delta)
{
	assert_int_equal(subtotal->total, total);
	assert_int_equal(subtotal->delta, delta);
}

/*
 * All in varints: the row's serial, the column, the flag for deltas, and how many parts and
 * buckets; then for each its name or bound, its total and its delta.
 */
static void version_2_has_breakdowns(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(set_state) set = { 0 };
	const struct breakdown_state *breakdown;

	write_breakdowns(&bytes, BYTES(BREAKDOWN_HEAD PART_READ PART_WRITE BUCKETS));
	assert_ok(set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set));
	breakdown = set.engine.rows[0].tallies[0].breakdown;
	assert_true(breakdown->n_parts == 2 && breakdown->n_buckets == 2);
	assert_string_equal(breakdown->parts[0].name, "read");
	assert_subtotal(&breakdown->parts[0], 1000, 0);
	assert_string_equal(breakdown->parts[1].name, "write");
	assert_subtotal(&breakdown->parts[1], 3200, 200);
	assert_int_equal(breakdown->buckets[0].bound, 8);
	assert_subtotal(&breakdown->buckets[0], 5, 0);
	assert_int_equal(breakdown->buckets[1].bound, 4096);
	assert_subtotal(&breakdown->buckets[1], 3, 1);
}

static void nonsense_in_breakdowns_is_refused(UNUSED void **state)
{
	const struct snapshot sections[] = {
		/* No such row, no such column, and one tally twice. */
		BYTES("\2\0\0\0\0"),
		BYTES("\1\1\0\0\0"),
		BYTES("\1\0\0\0\0\1\0\0\0\0"),
		/* Out of order, and cut short. */
		BYTES(BREAKDOWN_HEAD PART_WRITE PART_READ BUCKETS),
		BYTES("\1\0\0\0\2\x08\x05\x08\x05"),
		BYTES(BREAKDOWN_HEAD PART_READ PART_WRITE "\x08\x05\x00\x80"),
		BYTES("\1\0\0\1\0read"),
		/* Totals or deltas that do not add up, and a delta above its total. */
		BYTES(BREAKDOWN_HEAD "read\0\xe9\x07\x00" PART_WRITE BUCKETS),
		BYTES(BREAKDOWN_HEAD "read\0\xe9\x07\x01" PART_WRITE BUCKETS),
		BYTES("\1\0\1\0\1\x08\x05\x06"),
		/* A name that is not UTF-8. */
		BYTES(BREAKDOWN_HEAD "r\xff\0\xe8\x07\x00" PART_WRITE BUCKETS),
	};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		AUTO_CLEAR(buffer) bytes = { 0 };
		AUTO_CLEAR(set_state) set = { 0 };

		write_breakdowns(&bytes, sections[i]);
		assert_int_equal(
		        set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set),
		        -EBADMSG);
	}
}

static void version_2_has_cgroup_stats(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(set_state) set = { 0 };
	const struct cgroup_stats_state *stats = &set.engine.cgroup_stats;
	const struct cgroup_counter *counter;

	write_set_2(&bytes, 1, false);
	WRITE_SECTION (&bytes, 20) {
		/* A bit for each stat that is counted, the highest id, and how many cgroups follow.
		 */
		SNAPSHOT_PUT(&bytes, 0x22, 100, 1);
		/* Its id, its row's serial, the stats known and absent, and one counter. */
		SNAPSHOT_PUT(&bytes, 99, 7, 0x20, 0x02, 1);
		/* The stat, the device, the inode and the value. */
		SNAPSHOT_PUT(&bytes, 5, 0x810, 101, 4096);
	}
	assert_ok(set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set));
	assert_true(stats->counting == 0x22 && stats->highest_id == 100 && stats->n_cgroups == 1);
	assert_true(stats->cgroups->id == 99 && stats->cgroups->row_serial == 7);
	assert_int_equal(stats->cgroups->known, 1 << CGROUP_WRITE_BYTES);
	assert_int_equal(stats->cgroups->absent, 1 << CGROUP_CPU_STALL);
	assert_int_equal(stats->cgroups->n_counters, 1);
	counter = stats->cgroups->counters;
	assert_int_equal(counter->stat, CGROUP_WRITE_BYTES);
	assert_true(counter->device == 0x810 && counter->inode == 101 && counter->value == 4096);
}

static void version_2_has_measure_feeds(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(set_state) set = { 0 };
	const struct ended_owner_state *ended;
	const struct measure_feed_state *feed;

	write_set_2(&bytes, 2, false);
	WRITE_SECTION (&bytes, 18) {
		/* The column, its measurement, the losses seen, and the first table. */
		SNAPSHOT_PUT(&bytes, 0, 90, 91, 93);
		/* Two tables, each with the sums of its first cells. */
		SNAPSHOT_PUT(&bytes, 2, 93, 2, 94, 95, 96, 0);
	}
	/* An account that has ended: its id, its role, when, and its heir or its row's key and id.
	 */
	WRITE_SECTION (&bytes, 21)
		SNAPSHOT_PUT(&bytes, 70, 1, 71, 72, 73);
	assert_ok(set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set));
	feed = set.engine.view.measure_feeds;
	assert_int_equal(feed->column, 0);
	assert_int_equal(feed->instance, 90);
	assert_int_equal(feed->n_losses, 91);
	assert_int_equal(feed->first_table, 93);
	assert_int_equal(feed->n_tables, 2);
	assert_true(feed->tables[0].table == 93 && feed->tables[0].n_cells == 2);
	assert_true(feed->tables[0].last[0] == 94 && feed->tables[0].last[1] == 95);
	assert_true(feed->tables[1].table == 96 && feed->tables[1].n_cells == 0);
	assert_null(feed->next);
	ended = set.engine.view.ended_owners;
	assert_int_equal(set.engine.view.n_ended_owners, 1);
	assert_true(ended->account == 70 && ended->role == 1 && ended->ended_usec == 71);
	assert_true(ended->heir == 72 && ended->row_id == 73);
}

static void version_2_has_measurements(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(core_state) core = { 0 };

	/* Its identity and its instance. */
	WRITE_SECTION (&bytes, 17)
		SNAPSHOT_PUT(&bytes, 85, 86);
	assert_ok(core_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &core));
	assert_int_equal(core.measurements->identity, 85);
	assert_int_equal(core.measurements->instance, 86);
	assert_null(core.measurements->next);
}

static void a_row_without_a_key_is_refused(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(set_state) set = { 0 };

	write_set_2(&bytes, 1, false);
	WRITE_SECTION (&bytes, 6)
		SNAPSHOT_PUT(&bytes, 1, 0, 0, 0, 0, 1, 0, 0, 4000, 0);
	assert_int_equal(set_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &set),
	                 -EBADMSG);
}

static void version_2_has_a_core(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(core_state) core = { 0 };

	WRITE_SECTION (&bytes, 13)
		SNAPSHOT_PUT(&bytes, 0x7000);
	write_unknown(&bytes, true);
	WRITE_SECTION (&bytes, 14) {
		/* A shared counter's identity, instance and first word, and sections of its own. */
		SNAPSHOT_PUT(&bytes, 80, 82, 9);
		write_columns_2(&bytes);
		write_unknown(&bytes, true);
		write_counters_2(&bytes);
	}
	assert_ok(core_state_decode((struct snapshot){ bytes.data, bytes.size }, 2, &core));
	assert_int_equal(core.token, 0x7000);
	assert_int_equal(core.counters->identity, 80);
	assert_int_equal(core.counters->instance, 82);
	assert_int_equal(core.counters->first_word, 9);
	assert_int_equal(core.counters->counters.targets->evlists->groups->members->slots->id, 99);
	assert_null(core.counters->next);
}

/* Flips one bit of each byte in turn. `attempt` returns whether the state was refused. */
static void damage_each_byte(const struct buffer *bytes,
                             bool (*attempt)(void *userdata, struct snapshot in), void *userdata)
{
	AUTO_FREE char *copy = malloc(bytes->size);
	size_t n_refused = 0;
	uint64_t seed = 2;

	assert_false(attempt(userdata, (struct snapshot){ bytes->data, bytes->size }));
	for (size_t i = 0; i < bytes->size; i++) {
		memcpy(copy, bytes->data, bytes->size);
		copy[i] ^= (char)(1 << test_random(&seed) % 8);
		n_refused += attempt(userdata, (struct snapshot){ copy, bytes->size });
	}
	assert_in_range(n_refused, bytes->size / 10, bytes->size - 1);
}

/* A host and a set that are saved; or just the host and the config to restore one with. */
struct running {
	struct poller *poller;
	struct host *host;
	struct set_config *config;
	struct set *set;
	struct buffer set_bytes, core_bytes;
};

static bool refuses_set(void *userdata, struct snapshot in)
{
	const struct running *running = userdata;
	struct fdbag fds = { .owning = true };
	AUTO(set) set = NULL;
	int r = set_new(running->host, running->config, &no_ops, NULL,
	                &(struct saved_set){ in, 2, &fds }, &set);

	assert_true(r == -EBADMSG || (r == 0 && set_read(set)));
	return r < 0;
}

static void damage_to_a_set_on_plain_events_is_refused_or_harmless(void **state)
{
	const struct bench *bench = *state;
	struct running running = { .host = bench->host, .config = bench->config->sets[0] };
	AUTO_CLEAR(buffer) bytes = { 0 };

	write_breakdowns(&bytes, BYTES(BREAKDOWN_HEAD PART_READ PART_WRITE BUCKETS));
	damage_each_byte(&bytes, refuses_set, &running);
}

/* Runs a set on the BPF core for one tick, and saves both. */
static struct running *run_on_bpf(void **state, const char *target)
{
	static struct running running;
	uint64_t end_usec = clock_usec(CLOCK_MONOTONIC) + USEC_PER_MINUTE;
	char keys[128];

	*state = &running;
	if (!HAVE_BPF || geteuid() != 0)
		skip_because("needs BPF and root");
	snprintf(keys, sizeof(keys), "%s\nengine = bpf\nevents = page-faults, context-switches\n",
	         target);
	running.config = test_set_config(keys);
	assert_ok(poller_new(&running.poller));
	assert_ok(host_new(running.poller, &running.host));
	assert_ok(set_new(running.host, running.config, &no_ops, NULL, NULL, &running.set));
	if (running.host->load_error.message[0])
		skip_because("the BPF programs cannot be loaded");
	set_start(running.set, false);
	while (!set_is_ready(running.set)) {
		assert_true(clock_usec(CLOCK_MONOTONIC) < end_usec);
		event_base_loop(running.poller->base, EVLOOP_NONBLOCK);
		usleep(1000);
	}
	set_tick(running.set);
	assert_true(set_status(running.set).on_bpf);
	assert_true(set_status(running.set).rows > 0);
	set_save(running.set, &(struct journal){ &running.set_bytes });
	host_save(running.host, &running.core_bytes);
	return &running;
}

static int stop_running(void **state)
{
	struct running *running = *state;

	set_free(running->set);
	host_free(running->host);
	poller_free(running->poller);
	set_config_unref(running->config);
	buffer_clear(&running->set_bytes);
	buffer_clear(&running->core_bytes);
	*running = (struct running){ 0 };
	return 0;
}

static void damage_to_a_set_on_bpf_is_refused_or_harmless(void **state)
{
	struct running *running;
	char target[64];

	snprintf(target, sizeof(target), "pid = %d\nby = thread", getpid());
	running = run_on_bpf(state, target);
	damage_each_byte(&running->set_bytes, refuses_set, running);
}

/* As the next daemon would, with copies of the fds. Counters are restored by the set's asking. */
static bool refuses_core(void *userdata, struct snapshot in)
{
	const struct running *running = userdata;
	struct running next = { .config = running->config };
	AUTO_CLEAR(fdbag) lent = { 0 }, fds = { .owning = true };
	AUTO(poller) poller = NULL;
	AUTO(host) host = NULL;
	int r;

	host_lend_fds(running->host, &lent);
	for (size_t i = 0; i < lent.count; i++)
		fdbag_add(&fds, lent.entries[i].token, dup(lent.entries[i].fd));
	assert_ok(poller_new(&poller));
	assert_ok(host_new(poller, &host));
	r = host_restore(host, in, 2, &fds);
	assert_true(r == 0 || r == -EBADMSG || r == -ENOENT);
	next.host = host;
	return !host->core || refuses_set(&next, (struct snapshot){ running->set_bytes.data,
	                                                            running->set_bytes.size });
}

static void damage_to_the_core_is_refused_or_harmless(void **state)
{
	/* With tasks, every attempt would read an account for each that the machine has run. */
	struct running *running = run_on_bpf(state, "cpus = 0");

	damage_each_byte(&running->core_bytes, refuses_core, running);
}

static void version_1_has_watches(UNUSED void **state)
{
	AUTO_CLEAR(watch_state) processes = { 0 }, threads = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };

	/* A target that has exited and had one older child, and its descendant. */
	SNAPSHOT_PUT(&saved, 5000000, 1, 100, 77, 0x7ffc0000, 90);
	snapshot_put_string(&saved, "server");
	SNAPSHOT_PUT(&saved, 0, 11, 12, 0, 0, 4, 13, 0, 14, 1, 101, 0);
	SNAPSHOT_PUT(&saved, 2, 102, 78, 0x7ffc0000, 90);
	snapshot_put_string(&saved, "worker");
	SNAPSHOT_PUT(&saved, 1, 0, 15, 102, 15, 0, 0, 0, 0, 0, 0, 0);
	assert_ok(watch_state_decode(&(struct snapshot){ saved.data, saved.size }, 1, false,
	                             &processes));
	assert_int_equal(processes.synced_until_usec, 5000000);
	assert_int_equal(processes.n_tasks, 2);
	assert_true(processes.tasks[0].exited && processes.tasks[0].reported &&
	            !processes.tasks[0].must_reopen);
	assert_int_equal(processes.tasks[1].role, PROCESS_DESCENDANT);
	assert_int_equal(processes.tasks[1].pid, 102);
	assert_int_equal(processes.tasks[1].start, 78);
	assert_string_equal(processes.tasks[1].name, "worker");
	assert_int_equal(watch_state_decode(&(struct snapshot){ saved.data, saved.size - 8 }, 1,
	                                    false, &threads),
	                 -EBADMSG);

	buffer_reset(&saved);
	SNAPSHOT_PUT(&saved, 1, 100, 103, 79);
	assert_ok(watch_state_decode(&(struct snapshot){ saved.data, saved.size }, 1, true,
	                             &threads));
	assert_int_equal(threads.n_tasks, 1);
	assert_true(threads.tasks[0].pid == 100 && threads.tasks[0].tid == 103 &&
	            threads.tasks[0].start == 79);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_goes_on),
		cmocka_unit_test(version_1_has_watches),
		cmocka_unit_test(any_damaged_byte_is_refused_or_harmless),
		cmocka_unit_test(version_2_goes_on_past_unknown_sections),
		cmocka_unit_test(version_2_has_views),
		cmocka_unit_test(version_2_has_a_core),
		cmocka_unit_test(version_2_has_breakdowns),
		cmocka_unit_test(nonsense_in_breakdowns_is_refused),
		cmocka_unit_test(version_2_has_cgroup_stats),
		cmocka_unit_test(version_2_has_measure_feeds),
		cmocka_unit_test(version_2_has_measurements),
		cmocka_unit_test(a_row_without_a_key_is_refused),
		cmocka_unit_test(damage_to_a_set_on_plain_events_is_refused_or_harmless),
		cmocka_unit_test_teardown(damage_to_a_set_on_bpf_is_refused_or_harmless,
		                          stop_running),
		cmocka_unit_test_teardown(damage_to_the_core_is_refused_or_harmless, stop_running),
	};

	return cmocka_run_group_tests(tests, setup, teardown);
}
