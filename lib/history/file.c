#include "history/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "history/store/alert_record.h"
#include "history/store/contents.h"
#include "history/store/notes.h"

/* The run that a set's alerts go to. Its id is its place in the list, from 1. */
struct open_alert_run {
	const struct set_notes *set;
	char epoch[EPOCH_SIZE];
	struct wall_clock clock;
};

struct history_file {
	char *path;
	int fd;
	struct database *database;
	struct contents contents;
	struct notes notes;
	struct block_reader *reader;
	struct open_alert_run *alert_runs;
	size_t n_alert_runs, alert_runs_capacity;
};

void history_file_free(struct history_file *file)
{
	if (!file)
		return;
	database_free(file->database);
	auto_close(&file->fd);
	contents_clear(&file->contents);
	notes_clear(&file->notes);
	block_reader_free(file->reader);
	free(file->alert_runs);
	free(file->path);
	free(file);
}

static int check_write(const struct history_file *file, int r, struct error *error)
{
	return r < 0 ? error_set(error, r, "cannot write %.300s: %s", file->path, strerror(-r)) : 0;
}

bool history_file_is_at(const char *path)
{
	return database_is_standalone(path);
}

int history_file_create(const char *path, struct history_file **ret, struct error *error)
{
	AUTO(history_file) file = calloc(1, sizeof(*file));
	struct stat status;
	int r;

	if (!file)
		return error_no_memory(error);
	file->fd = -1;
	file->path = strdup(path);
	if (!file->path || block_reader_new(&file->reader) < 0)
		return error_no_memory(error);
	file->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		r = -errno;
	else if (!S_ISREG(status.st_mode) || status.st_size > 0)
		r = -EEXIST;
	else
		r = database_create(path, &file->database);
	if (r < 0)
		return check_write(file, r, error);
	*ret = TAKE_PTR(file);
	return 0;
}

int history_file_add_set(struct history_file *file, const char *set, uint64_t keep_usec,
                         enum history_limit tick_limit, enum history_limit limit,
                         struct error *error)
{
	struct set_notes *notes = notes_get_set(&file->notes, set);

	if (!notes)
		return error_no_memory(error);
	notes->keep_usec = keep_usec;
	notes->tick_limit = tick_limit;
	notes->limit = limit;
	return 0;
}

static int append(struct history_file *file, const struct record *record, const void *data,
                  struct error *error)
{
	const struct extent *extent = contents_find(&file->contents, record->run, record->kind);

	if (extent && record->range.first_seq <= extent->range.last_seq)
		return error_set(error, -EBADMSG, "the history for %s came out of order",
		                 file->path);
	return check_write(
	        file, contents_append(&file->contents, file->database, record, data, false), error);
}

int history_file_add_block(struct history_file *file, uint64_t run, const void *data, size_t size,
                           struct error *error)
{
	const struct block_head *head;
	int r = block_reader_open(file->reader, data, size, &head);

	if (r == -EBADMSG)
		return error_set(error, r, "a block of history for %s is damaged", file->path);
	if (r == -EPROTONOSUPPORT)
		return error_set(error, r, "the history for %s is from a newer version of counterd",
		                 file->path);
	if (r < 0)
		return check_write(file, r, error);
	return append(file, &(struct record){ 0, run, head->tier, head->clock, head->range, size },
	              data, error);
}

/* 0 when out of memory. */
static uint64_t alert_run_for(struct history_file *file, const struct stored_alert *alert)
{
	const struct set_notes *set = notes_get_set(&file->notes, alert->set);
	struct open_alert_run *run;
	size_t id = file->n_alert_runs;

	while (id > 0 && file->alert_runs[id - 1].set != set)
		id--;
	if (id > 0 && strcmp(file->alert_runs[id - 1].epoch, alert->epoch) == 0 &&
	    wall_clock_equal(file->alert_runs[id - 1].clock, alert->clock))
		return id;
	if (!set ||
	    ARRAY_RESERVE(file->alert_runs, file->alert_runs_capacity, file->n_alert_runs + 1) < 0)
		return 0;
	run = &file->alert_runs[file->n_alert_runs++];
	*run = (struct open_alert_run){ .set = set, .clock = alert->clock };
	snprintf(run->epoch, EPOCH_SIZE, "%s", alert->epoch);
	return file->n_alert_runs;
}

int history_file_add_alert(struct history_file *file, const struct stored_alert *alert,
                           struct error *error)
{
	AUTO_CLEAR(buffer) data = { 0 };
	struct record record = alert_record_encode(alert, &data);

	record.run = alert_run_for(file, alert);
	if (data.failed || record.run == 0)
		return error_no_memory(error);
	return append(file, &record, data.data, error);
}

int history_file_finish(struct history_file *file, struct error *error)
{
	int r = notes_put(&file->notes, file->database) ?: database_finish(file->database, false);

	if (r == 0 && fsync(file->fd) < 0)
		r = -errno;
	return check_write(file, r, error);
}
