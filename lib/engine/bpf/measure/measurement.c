#include "engine/bpf/measure/measurement.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "engine/bpf/tracepoint_program.h"

/* The tokens of its fds, and then of its tables, follow the instance. */
#define INSTANCE_MASK (~UINT64_C(0x1f))
static_assert(MEASURE_FDS + TABLE_PLACES <= ~INSTANCE_MASK, "a token for every fd");
static_assert(ACCOUNT_WORDS + 2 * MEASUREMENT_LIMIT <= OWN_PROGRAM_LIMIT, "an id for each side");

/* Half of a table is the room for when the daemon is late or down. */
#define PLAIN_CELLS 16384
#define SPLIT_CELLS 32768
#define TASK_CELLS_FACTOR 4
/* A table of long strings has fewer. */
#define FIRST_TABLE_BYTES (4 << 20)
#define TABLE_BYTES_LIMIT (32 << 20)

/* A table that lasts less than the first is too small, and more than the second too large. */
#define SHORT_LIFE_USEC (10 * USEC_PER_SEC)
#define LONG_LIFE_USEC USEC_PER_HOUR
#define GROWTH_FACTOR 4

static size_t status_size(const struct measurement *measurement)
{
	return (1 + measurement->core->n_cpus) * sizeof(struct measure_status);
}

static void close_fd(struct measurement *measurement, int fd)
{
	if (fd < 0)
		return;
	measurement->env->fds_used--;
	poller_close_later(measurement->env->poller, fd);
}

static void detach(struct measurement *measurement)
{
	if (measurement->status)
		munmap((void *)TAKE_PTR(measurement->status), status_size(measurement));
	for (size_t i = 0; i < MEASURE_FDS; i++)
		close_fd(measurement, TAKE_FD(measurement->fds[i]));
	for (size_t i = 0; i < TABLE_PLACES; i++)
		close_fd(measurement, cell_table_clear(&measurement->tables[i]));
}

void measurement_free(struct measurement *measurement)
{
	if (!measurement)
		return;
	measure_job_cancel(measurement->job);
	detach(measurement);
	recipe_clear(&measurement->recipe);
	free(measurement);
}

int measurement_new(struct counter_env *env, const struct bpf_table *core,
                    struct measurement_listener listener, struct recipe *recipe,
                    struct measurement **ret)
{
	struct measurement *measurement = malloc(sizeof(*measurement));

	if (!measurement)
		return -ENOMEM;
	*measurement = (struct measurement){
		.env = env,
		.core = core,
		.listener = listener,
		.recipe = TAKE(*recipe, (struct recipe){ 0 }),
		.instance = fdbag_new_token() & INSTANCE_MASK,
	};
	memset(measurement->fds, -1, sizeof(measurement->fds));
	for (size_t i = 0; i < TABLE_PLACES; i++)
		measurement->tables[i].fd = -1;
	*ret = measurement;
	return 0;
}

/* This and the next take the fds that they keep. */
static int adopt_table(struct measurement *measurement, int *fd, uint64_t number)
{
	int r = cell_table_init(measurement_table(measurement, number), *fd,
	                        recipe_cell_size(&measurement->recipe), number);

	if (r < 0)
		return r;
	*fd = -1;
	measurement->env->fds_used++;
	return 0;
}

static int adopt_programs(struct measurement *measurement, int fds[MEASURE_FDS])
{
	uint32_t *ids = &measurement->env->own_programs.ids[ACCOUNT_WORDS + 2 * measurement->index];
	void *status = mmap(NULL, status_size(measurement), PROT_READ | PROT_WRITE, MAP_SHARED,
	                    fds[MEASURE_STATUS], 0);

	if (status == MAP_FAILED)
		return errno == ENOMEM ? -ENOMEM : -ESTALE;
	measurement->status = status;
	for (size_t i = 0; i < MEASURE_FDS; i++) {
		measurement->fds[i] = TAKE_FD(fds[i]);
		measurement->env->fds_used += measurement->fds[i] >= 0;
	}
	for (size_t i = MEASURE_PROGRAMS, count = 0; i < MEASURE_FDS && count < 2; i++)
		if (measurement->fds[i] >= 0 && tracepoint_program_is_harmless(measurement->fds[i]))
			ids[count++] = tracepoint_program_id(measurement->fds[i]);
	measurement->switched_usec = clock_usec(CLOCK_MONOTONIC);
	return 0;
}

static uint64_t table_token(uint64_t instance, uint64_t number)
{
	return instance + MEASURE_FDS + number % TABLE_PLACES;
}

static int restore_tables(struct measurement *measurement, uint64_t instance, struct fdbag *fds)
{
	uint64_t first = measurement->status->first_table;
	int r = measurement->status->newest_table - first < TABLE_PLACES ? 0 : -ESTALE;

	for (uint64_t number = first; r == 0 && number <= measurement->status->newest_table;
	     number++) {
		AUTO_CLOSE int fd = fdbag_take(fds, table_token(instance, number));

		r = fd < 0 ? fd : adopt_table(measurement, &fd, number);
	}
	/* The last process may not have finished its switch. */
	measurement->first_open_table = first;
	return r;
}

int measurement_restore(struct measurement *measurement, uint64_t instance, struct fdbag *fds)
{
	int taken[MEASURE_FDS], r = 0;

	for (size_t i = 0; i < MEASURE_FDS; i++) {
		taken[i] = fdbag_take(fds, instance + i);
		if (taken[i] < 0 && (taken[i] != -ENOENT || i <= MEASURE_LINKS))
			r = taken[i];
		taken[i] = MAX(taken[i], -1);
	}
	r = r ?: adopt_programs(measurement, taken) ?: restore_tables(measurement, instance, fds);
	for (size_t i = 0; i < MEASURE_FDS; i++)
		auto_close(&taken[i]);
	if (r < 0)
		detach(measurement);
	else
		measurement->instance = instance;
	return r == -ENOENT ? -ESTALE : r;
}

static void on_job(void *userdata, struct measure_job *job);

static int start_job(struct measurement *measurement, struct measure_request request)
{
	request.recipe = &measurement->recipe;
	request.cell_size = recipe_cell_size(&measurement->recipe);
	request.own = &measurement->env->own_programs;
	request.done = on_job;
	request.userdata = measurement;
	return measure_job_start(measurement->core, request, &measurement->job);
}

static size_t capacity_within(const struct measurement *measurement, size_t capacity, size_t bytes)
{
	while (capacity > TABLE_CAPACITY_LIMIT ||
	       capacity * recipe_cell_size(&measurement->recipe) > bytes)
		capacity /= 2;
	return capacity;
}

static size_t first_capacity(const struct measurement *measurement)
{
	const struct measure_spec *spec = &measurement->recipe.spec;
	size_t capacity = spec->keyed || spec->hist ? SPLIT_CELLS : PLAIN_CELLS;

	if (spec->grain == GRAIN_TASKS)
		capacity *= TASK_CELLS_FACTOR;
	return capacity_within(measurement, capacity, FIRST_TABLE_BYTES);
}

static size_t next_capacity(const struct measurement *measurement, size_t capacity)
{
	uint64_t life_usec = clock_usec(CLOCK_MONOTONIC) - measurement->switched_usec;

	if (life_usec < SHORT_LIFE_USEC)
		return capacity_within(measurement, capacity * GROWTH_FACTOR, TABLE_BYTES_LIMIT);
	if (life_usec > LONG_LIFE_USEC)
		return MAX(capacity / GROWTH_FACTOR, first_capacity(measurement));
	return capacity;
}

static void fail(struct measurement *measurement, int error, const char *message)
{
	detach(measurement);
	measurement->error = error;
	if (error == -EMFILE)
		error_format(&measurement->trouble,
		             "too few fds; raise the limit of %zu (LimitNOFILE=, ulimit -n)",
		             measurement->env->fd_limit);
	else if (message[0])
		error_format(&measurement->trouble, "%s", message);
	else
		error_format(&measurement->trouble, "cannot set up its BPF programs: %s",
		             strerror(-error));
}

void measurement_start(struct measurement *measurement)
{
	int r = -EMFILE;

	if (measurement->status || measurement->job)
		return;
	if (counter_env_has_room(measurement->env, MEASURE_FDS + TABLE_PLACES, false))
		r = start_job(measurement,
		              (struct measure_request){ MEASURE_ATTACH,
		                                        .capacity = first_capacity(measurement) });
	if (r < 0)
		fail(measurement, r, "");
}

HOT void measurement_retry(struct measurement *measurement)
{
	if (bpf_error_is_shortage(measurement->error))
		measurement_start(measurement);
}

static bool is_on_switches(const struct event_spec *event)
{
	return event && event->tracepoint && strcmp(event->tracepoint, "sched:sched_switch") == 0;
}

static void take_programs(struct measurement *measurement, struct measure_job *job)
{
	const struct measurement_listener *listener = &measurement->listener;
	const struct event_spec *event = measurement->recipe.event;
	int r = job->result
	                ?: adopt_table(measurement, &job->table_fd, 0)
	                           ?: adopt_programs(measurement, job->fds);

	measurement->error = 0;
	if (r < 0)
		fail(measurement, r, job->error.message);
	else
		listener->fds_changed(listener->userdata, false);
	if (r == 0 && (is_on_switches(event) || is_on_switches(event->measure->until)))
		listener->follows_switches(listener->userdata);
	listener->changed(listener->userdata);
}

/* After a failure the programs go on with the table that they have, and the next tick tries again.
 */
static void on_job(void *userdata, struct measure_job *job)
{
	struct measurement *measurement = userdata;
	const struct measurement_listener *listener = &measurement->listener;
	uint64_t number = job->request.number;

	measurement->job = NULL;
	if (job->request.kind == MEASURE_ATTACH) {
		take_programs(measurement, job);
	} else if (job->request.kind == MEASURE_SWITCH_TABLE && job->result == 0) {
		measurement->first_open_table = number;
		measurement->switched_usec = clock_usec(CLOCK_MONOTONIC);
		listener->finalized(listener->userdata);
	} else if (job->result == 0 && adopt_table(measurement, &job->table_fd, number) == 0) {
		/* The next process could not read a table that the fd store lacks. */
		listener->fds_changed(listener->userdata, true);
		measurement->status->newest_table = number;
		measurement_maintain(measurement);
	}
}

static void drop_tables(struct measurement *measurement)
{
	uint64_t first_needed = measurement->first_open_table;
	const struct measurement_reader *reader;

	DL_FOREACH (measurement->readers, reader)
		first_needed = MIN(first_needed, reader->first_table);
	while (measurement->status->first_table < first_needed) {
		uint64_t number = measurement->status->first_table++;

		close_fd(measurement, cell_table_clear(measurement_table(measurement, number)));
		measurement->listener.fds_changed(measurement->listener.userdata, false);
	}
}

HOT void measurement_maintain(struct measurement *measurement)
{
	const volatile struct table_head *head;
	uint64_t newest;

	if (!measurement->status)
		return;
	drop_tables(measurement);
	if (measurement->job)
		return;
	newest = measurement->status->newest_table;
	head = cell_table_head(measurement_table(measurement, newest));
	if (measurement->first_open_table < newest)
		start_job(measurement,
		          (struct measure_request){
		                  MEASURE_SWITCH_TABLE,
		                  .number = newest,
		                  .tables_fd = measurement->fds[MEASURE_TABLES],
		                  .table_fd = measurement_table(measurement, newest)->fd,
		          });
	else if (head->n_cells >= head->capacity / 2 &&
	         newest + 1 - measurement->status->first_table < TABLE_PLACES)
		start_job(measurement,
		          (struct measure_request){
		                  MEASURE_MAKE_TABLE,
		                  .capacity = next_capacity(measurement, head->capacity),
		                  .number = newest + 1,
		          });
}

/* A witness that was itself skipped has left a run behind, which would hide the next loss. */
static void reset_witnesses(const struct measurement *measurement)
{
	volatile struct witness *witnesses = (volatile struct witness *)(measurement->status + 1);

	for (size_t cpu = 0; cpu < measurement->core->n_cpus; cpu++)
		witnesses[cpu].n_runs = 0;
}

HOT void measurement_check(struct measurement *measurement)
{
	volatile struct measure_status *status = measurement->status;
	uint64_t n_skipped = 0;

	if (!status)
		return;
	for (size_t i = MEASURE_PROGRAMS; i < MEASURE_FDS; i++)
		if (measurement->fds[i] >= 0)
			n_skipped += tracepoint_program_misses(measurement->fds[i]);
	if (n_skipped == status->n_skipped_runs)
		return;
	reset_witnesses(measurement);
	__atomic_add_fetch(&status->n_losses, 1, __ATOMIC_RELAXED);
	status->n_skipped_runs = n_skipped;
}

bool measurement_is_lasting(const struct measurement *measurement)
{
	const struct measurement_reader *reader;

	DL_SEARCH_SCALAR(measurement->readers, reader, transient, false);
	return reader;
}

HOT size_t measurement_n_fds(const struct measurement *measurement)
{
	size_t count = 0;

	for (size_t i = 0; i < MEASURE_FDS; i++)
		count += measurement->fds[i] >= 0;
	for (size_t i = 0; i < TABLE_PLACES; i++)
		count += measurement->tables[i].fd >= 0;
	return count;
}

void measurement_lend_fds(const struct measurement *measurement, struct fdbag *fds)
{
	for (size_t i = 0; i < MEASURE_FDS; i++)
		if (measurement->fds[i] >= 0)
			fdbag_add(fds, measurement->instance + i, measurement->fds[i]);
	for (size_t i = 0; i < TABLE_PLACES; i++)
		if (measurement->tables[i].fd >= 0)
			fdbag_add(fds, table_token(measurement->instance, i),
			          measurement->tables[i].fd);
}
