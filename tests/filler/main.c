/*
 * filler FOLDER MAX-BYTES: stores a made-up past, by a script on stdin with one JSON command to a
 * line. tests/harness/past.py writes such scripts, and explains the commands.
 */
#include <err.h>

#include "history/file.h"
#include "history/store.h"
#include "source.h"

#define MAX_SETS 64

struct filler {
	struct history_store *store;
	struct source sources[MAX_SETS];
	struct wall_clock clock;
	uint64_t now_usec;
	struct error error;
};

DEFINE_AUTO(json_t, json_decref)

static int check(const struct filler *filler, int r)
{
	if (r < 0)
		errx(1, "%s", filler->error.message);
	return r;
}

static uint64_t number_of(json_t *command, const char *key)
{
	json_int_t number;

	unpack(command, "{s:I}", key, &number);
	return (uint64_t)number;
}

/* A set that is new gets an empty one. */
static struct source *source_of(struct filler *filler, json_t *command)
{
	struct source *empty = NULL;
	const char *name;

	unpack(command, "{s:s}", "set", &name);
	for (struct source *source = filler->sources; source < filler->sources + MAX_SETS; source++)
		if (!source->rows)
			empty = empty ?: source;
		else if (strcmp(source->samples.sample.layout->set, name) == 0)
			return source;
	if (!empty)
		errx(1, "a past may have %d sets at a time", MAX_SETS);
	return empty;
}

static void settle(struct filler *filler)
{
	check(filler, history_store_commit(filler->store, &filler->error));
	while (check(filler, history_store_maintain(filler->store, filler->clock, filler->now_usec,
	                                            &filler->error)) > 0)
		continue;
}

static void do_set(struct filler *filler, json_t *command)
{
	struct source *source = source_of(filler, command);

	source_configure(source, command, filler->now_usec);
	if (history_store_set_keep(filler->store, source->samples.sample.layout->set,
	                           number_of(command, "keep")) < 0)
		errx(1, "out of memory");
}

static void do_remove(struct filler *filler, json_t *command)
{
	source_clear(source_of(filler, command));
}

static void do_row(struct filler *filler, json_t *command)
{
	source_set_row(source_of(filler, command), command);
}

static void do_clock(struct filler *filler, json_t *command)
{
	uint64_t now_usec = number_of(command, "time");

	for (size_t i = 0; i < MAX_SETS; i++)
		filler->sources[i].samples.sample.time_usec += now_usec - filler->now_usec;
	filler->now_usec = now_usec;
	filler->clock = (struct wall_clock){ number_of(command, "boot"),
		                             (int64_t)number_of(command, "offset") };
}

static void tick_until_now(struct filler *filler, struct source *source)
{
	while (source->rows && source_next_usec(source) <= filler->now_usec)
		check(filler, history_store_add(filler->store, source_tick(source, filler->clock),
		                                &filler->error));
}

static void do_run(struct filler *filler, json_t *command)
{
	uint64_t until_usec = number_of(command, "until"), every = number_of(command, "commit");

	while (filler->now_usec < until_usec) {
		uint64_t commit_usec = (filler->now_usec / every + 1) * every;

		filler->now_usec = commit_usec < until_usec ? commit_usec : until_usec;
		for (size_t i = 0; i < MAX_SETS; i++)
			tick_until_now(filler, &filler->sources[i]);
		if (filler->now_usec == commit_usec)
			settle(filler);
	}
}

static void do_alert(struct filler *filler, json_t *command)
{
	struct stored_alert alert = { .number = number_of(command, "number"),
		                      .firing = number_of(command, "firing"),
		                      .clock = filler->clock,
		                      .time_usec = filler->now_usec };

	unpack(command, "{s:s, s:s, s:s}", "set", &alert.set, "epoch", &alert.epoch, "json",
	       &alert.json);
	check(filler, history_store_add_alert(filler->store, &alert, &filler->error));
}

static void save_blocks(struct filler *filler, const struct stored_set *set, uint64_t run,
                        enum tier tier, struct history_file *file)
{
	AUTO(block_reader) reader = NULL;
	AUTO_CLEAR(buffer) block = { 0 };
	const struct block_head *head;

	if (block_reader_new(&reader) < 0)
		errx(1, "out of memory");
	for (uint64_t seq = 0; check(filler, history_store_read(filler->store, set->name, run, tier,
	                                                        seq, 0, &block, &filler->error));
	     seq = head->range.last_seq + 1) {
		check(filler,
		      history_file_add_block(file, run, block.data, block.size, &filler->error));
		if (block_reader_open(reader, block.data, block.size, &head) < 0)
			errx(1, "cannot read a block");
	}
}

static void do_save(struct filler *filler, json_t *command)
{
	AUTO(history_file) file = NULL;
	struct error *error = &filler->error;
	const struct stored_set *set;
	const struct alert_run *run;
	struct stored_alert alert;
	const char *path;

	settle(filler);
	unpack(command, "{s:s}", "path", &path);
	check(filler, history_file_create(path, &file, error));
	for (size_t i = 0; (set = history_store_set_at(filler->store, i)); i++) {
		check(filler, history_file_add_set(file, set->name, set->keep_usec, set->tick_limit,
		                                   set->limit, error));
		for (size_t r = 0; r < set->n_runs; r++)
			for (enum tier tier = 0; tier < TIER_COUNT; tier++)
				save_blocks(filler, set, set->runs[r].id, tier, file);
	}
	for (size_t i = 0; (run = history_store_alert_run_at(filler->store, i)); i++)
		for (alert.number = 0;
		     check(filler, history_store_read_alert(filler->store, run->id,
		                                            alert.number + 1, 0, &alert, error));)
			check(filler, history_file_add_alert(file, &alert, error));
	check(filler, history_file_finish(file, error));
}

static void obey(struct filler *filler, json_t *command)
{
	static const struct {
		const char *name;
		void (*run)(struct filler *filler, json_t *command);
	} commands[] = {
		{ "set", do_set },     { "remove", do_remove }, { "row", do_row },
		{ "clock", do_clock }, { "run", do_run },       { "alert", do_alert },
		{ "save", do_save },
	};
	const char *name;

	unpack(command, "{s:s}", "do", &name);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i].name, name) == 0)
			return commands[i].run(filler, command);
	errx(1, "there is no command named %s", name);
}

static void print_notice(UNUSED void *userdata, UNUSED int priority, const char *message)
{
	warnx("%s", message);
}

int main(int argc, char **argv)
{
	struct filler filler = { 0 };
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (argc != 3)
		errx(2, "usage: filler FOLDER MAX-BYTES <SCRIPT");
	check(&filler, history_store_open(argv[1], strtoull(argv[2], NULL, 10), print_notice, NULL,
	                                  &filler.store, &filler.error));
	while (getline(&line, &capacity, stdin) > 0) {
		AUTO(json_t) command = json_loads(line, 0, NULL);

		obey(&filler, command);
	}
	settle(&filler);
	history_store_close(filler.store);
	for (size_t i = 0; i < MAX_SETS; i++)
		source_clear(&filler.sources[i]);
	return 0;
}
