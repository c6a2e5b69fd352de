/* A state that is saved as its changes reads back as a plain save, whatever happens to the file. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "service/state_file.h"
#include "state/format.h"
#include "support/test.h"

#define ENTRY_LIMIT 400

struct entry {
	uint64_t key, value;
	struct journal_link unsaved;
	bool is_live;
};

/* Entries come, change in size and go, by a seed. */
struct model {
	uint64_t seed, round;
	struct entry entries[ENTRY_LIMIT];
	size_t n_made, n_live;
	struct journal_changes unsaved;
	size_t bytes_written;
};

static void model_clear(struct model *model)
{
	journal_changes_clear(&model->unsaved);
}

static void add_entry(struct model *model)
{
	struct entry *entry = &model->entries[model->n_made];

	if (model->n_made == ENTRY_LIMIT)
		return;
	*entry = (struct entry){ ++model->n_made, test_random(&model->seed), .is_live = true };
	model->n_live++;
	journal_changes_note(&model->unsaved, &entry->unsaved);
}

static void change_entry(struct model *model, bool remove)
{
	struct entry *entry = &model->entries[test_random(&model->seed) % model->n_made];

	if (!entry->is_live)
		return;
	entry->value = test_random(&model->seed);
	entry->is_live = !remove;
	model->n_live -= remove;
	if (remove)
		journal_changes_remove(&model->unsaved, &entry->unsaved, entry->key);
	else
		journal_changes_note(&model->unsaved, &entry->unsaved);
}

static void play_round(struct model *model)
{
	uint64_t dice = test_random(&model->seed);

	model->round++;
	for (size_t n = model->n_made == 0 ? 20 : dice % 3; n > 0; n--)
		add_entry(model);
	for (size_t n = dice / 3 % 16 == 0 ? 60 : 2; n > 0; n--)
		change_entry(model, test_random(&model->seed) % 10 == 0);
	if (dice / 48 % 40 == 0)
		journal_changes_note_all(&model->unsaved);
}

static void save_entry(const struct entry *entry, struct journal *journal)
{
	size_t begun = journal_begin_entry(journal, entry->key);

	for (uint64_t i = 0; i < entry->value % 23; i++)
		buffer_add_char(journal->out, (char)(entry->value >> i));
	journal_end_entry(journal, begun);
}

static void save_table(struct model *model, uint64_t id, struct journal *journal)
{
	if (journal_begin_changes(journal, id, &model->unsaved, model->n_live)) {
		for (size_t i = 0; i < model->n_made; i++)
			if (model->entries[i].is_live)
				save_entry(&model->entries[i], journal);
	} else {
		for (struct journal_link *link = model->unsaved.list; link; link = link->next)
			save_entry(CONTAINER_OF(link, struct entry, unsaved), journal);
	}
	journal_end_table(journal);
}

/* A section with no table, and one with two. */
static void save_model(const void *source, struct journal *journal)
{
	struct model *model = (struct model *)source;
	size_t section = state_begin_section(journal->out, SECTION_SET);

	snapshot_put(journal->out, model->round);
	snapshot_end_section(journal->out, section);
	section = state_begin_section(journal->out, SECTION_ROWS);
	save_table(model, 1, journal);
	snapshot_put(journal->out, model->n_live);
	save_table(model, 2, journal);
	snapshot_end_section(journal->out, section);
	journal_changes_saved(&model->unsaved, journal);
	model->bytes_written += journal->mode == JOURNAL_PLAIN ? 0 : journal->out->size;
}

static bool is_state_of(struct model *model, struct snapshot read)
{
	AUTO_CLEAR(buffer) plain = { 0 };

	save_model(model, &(struct journal){ &plain });
	return read.size == plain.size && memcmp(read.data, plain.data, plain.size) == 0;
}

static struct state_file *reopen(const struct state_file *file)
{
	struct state_file *next = NULL;

	assert_ok(state_file_open(fcntl(state_file_fd(file), F_DUPFD_CLOEXEC, 0), &next));
	return next;
}

static void assert_holds(const struct state_file *file, struct model *model)
{
	AUTO(state_file) next = reopen(file);
	struct snapshot read;

	assert_ok(state_file_read(next, &read));
	assert_int_equal(state_file_version(next), STATE_VERSION);
	assert_true(is_state_of(model, read));
}

static void every_update_reads_back_as_a_plain_save(UNUSED void **state)
{
	for (uint64_t seed = 1; seed <= 5; seed++) {
		AUTO_CLEAR(model) model = { seed }, other = { seed + 100 };
		AUTO(state_file) file = NULL;

		assert_ok(state_file_new("web", &file));
		while (model.round < 300) {
			/* As when a reload is given up, and the old set goes on. */
			struct model *writer = test_random(&other.seed) % 30 ? &model : &other;

			play_round(writer);
			if (model.round % 70 == 0)
				state_file_empty(file);
			assert_ok(state_file_update(file, save_model, writer));
			assert_holds(file, writer);
		}
	}
}

static size_t bytes_for_two_changes_among(size_t n_entries)
{
	AUTO_CLEAR(model) model = { 1 };
	AUTO(state_file) file = NULL;

	assert_ok(state_file_new("web", &file));
	while (model.n_made < n_entries)
		add_entry(&model);
	for (int i = 0; i < 1000; i++) {
		change_entry(&model, false);
		change_entry(&model, false);
		assert_ok(state_file_update(file, save_model, &model));
	}
	assert_holds(file, &model);
	return model.bytes_written;
}

static void what_is_written_follows_the_changes(UNUSED void **state)
{
	assert_true(bytes_for_two_changes_among(400) < bytes_for_two_changes_among(40) * 3 / 2);
}

static void a_kill_leaves_the_last_update_or_the_one_in_hand(UNUSED void **state)
{
	volatile uint64_t *done =
	        mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (uint64_t seed = 1; seed <= 40; seed++) {
		AUTO_CLEAR(model) model = { seed };
		AUTO(state_file) file = NULL;
		AUTO(state_file) next = NULL;
		struct snapshot read;
		pid_t child;

		assert_ok(state_file_new("web", &file));
		assert_ok(state_file_update(file, save_model, &model));
		*done = 0;
		child = fork();
		assert_true(child >= 0);
		while (child == 0) {
			play_round(&model);
			if (state_file_update(file, save_model, &model) < 0)
				_exit(1);
			*done = model.round;
		}
		usleep(seed * 100);
		kill(child, SIGKILL);
		assert_int_equal(waitpid(child, NULL, 0), child);

		next = reopen(file);
		assert_ok(state_file_read(next, &read));
		while (model.round < *done)
			play_round(&model);
		if (!is_state_of(&model, read))
			play_round(&model);
		assert_true(is_state_of(&model, read));
	}
	munmap((void *)done, 8);
}

static void no_flipped_bit_gives_other_contents(UNUSED void **state)
{
	AUTO_CLEAR(model) model = { 3 };
	AUTO(state_file) file = NULL;
	size_t n_refused = 0, before;
	struct stat status;
	char *bytes;

	assert_ok(state_file_new("web", &file));
	while (model.n_made < 12)
		add_entry(&model);
	assert_ok(state_file_update(file, save_model, &model));
	before = model.bytes_written;
	for (int i = 0; i < 2; i++) {
		change_entry(&model, i);
		assert_ok(state_file_update(file, save_model, &model));
	}
	assert_true(model.bytes_written < 2 * before);
	assert_ok(fstat(state_file_fd(file), &status));
	bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, state_file_fd(file),
	             0);
	/* Past the magic, without which the file does not open. */
	for (off_t at = 8; at < status.st_size; at++) {
		AUTO(state_file) next = reopen(file);
		struct snapshot read;

		bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
		if (state_file_read(next, &read) == 0)
			assert_true(is_state_of(&model, read));
		else
			n_refused++;
		bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
	}
	assert_true(n_refused >= model.bytes_written);
	munmap(bytes, status.st_size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_update_reads_back_as_a_plain_save),
		cmocka_unit_test(what_is_written_follows_the_changes),
		cmocka_unit_test(a_kill_leaves_the_last_update_or_the_one_in_hand),
		cmocka_unit_test(no_flipped_bit_gives_other_contents),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
