#include "history/store/segment.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <syslog.h>

#define DISK_BLOCK_BYTES 4096

void segment_notice(const struct segment_owner *owner, int priority, const char *format, ...)
{
	char message[PATH_MAX + 256];
	va_list arguments;

	if (!owner->notice)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	owner->notice(owner->userdata, priority, message);
}

static const char *explain(int code)
{
	switch (code) {
	case -EBADMSG:
		return "it is damaged";
	case -EBUSY:
		return "another program has it open";
	case -ETIME:
		return "it takes too long, and may be damaged";
	case -E2BIG:
		return "it holds more than counterd can take";
	case -EPROTONOSUPPORT:
		return "it has history from a newer version of counterd";
	default:
		return strerror(-code);
	}
}

int segment_error(const struct segment *segment, const char *verb, int code, struct error *error)
{
	return error_set(error, code, "cannot %s %.300s: %s", verb, segment->path, explain(code));
}

int segment_new(struct segment_owner *owner, const char *path, struct segment **ret)
{
	AUTO(segment) segment = calloc(1, sizeof(*segment));

	if (!segment)
		return -ENOMEM;
	segment->owner = owner;
	segment->path = strdup(path);
	if (!segment->path)
		return -ENOMEM;
	*ret = TAKE_PTR(segment);
	return 0;
}

/* Closes it without writing. */
static void segment_abandon(struct segment *segment)
{
	database_free(TAKE_PTR(segment->database));
	segment->writing = false;
}

void segment_unload(struct segment *segment)
{
	segment_abandon(segment);
	contents_clear(&segment->contents);
	segment->state = SEGMENT_UNLOADED;
	segment->verified = false;
	segment->owner->n_changes++;
}

void segment_free(struct segment *segment)
{
	if (!segment)
		return;
	segment_abandon(segment);
	contents_clear(&segment->contents);
	free(segment->path);
	free(segment);
}

static uint64_t disk_bytes_for(uint64_t size)
{
	return (size + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES * DISK_BLOCK_BYTES;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

uint64_t disk_bytes_of(const struct stat *status)
{
	return larger(disk_bytes_for((uint64_t)status->st_size), (uint64_t)status->st_blocks * 512);
}

static void wal_path(const struct segment *segment, char path[static PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s-wal", segment->path);
}

static void measure_files(struct segment *segment)
{
	char wal[PATH_MAX];
	struct stat status;

	wal_path(segment, wal);
	if (lstat(segment->path, &status) == 0)
		segment->file_bytes = disk_bytes_of(&status);
	if (lstat(wal, &status) == 0)
		segment->wal_bytes = disk_bytes_of(&status);
	else if (errno == ENOENT)
		segment->wal_bytes = 0;
}

static uint64_t claim_at(const struct segment *segment, const struct database_size *size)
{
	return larger(segment->file_bytes, disk_bytes_for(size->bytes)) +
	       larger(segment->wal_bytes, segment->writing ? disk_bytes_for(size->wal_bytes) : 0);
}

uint64_t segment_claim(const struct segment *segment)
{
	if (segment->state != SEGMENT_SOUND)
		return segment->file_bytes + segment->wal_bytes;
	return larger(segment->file_bytes, disk_bytes_for(segment->size.bytes)) +
	       segment->wal_bytes;
}

void segment_close(struct segment *segment)
{
	if (segment->writing) {
		database_close_writer(TAKE_PTR(segment->database));
		measure_files(segment);
	}
	segment_abandon(segment);
}

void segment_mark_damaged(struct segment *segment)
{
	if (segment->state == SEGMENT_DAMAGED)
		return;
	segment->state = SEGMENT_DAMAGED;
	segment->owner->n_damaged++;
	segment->owner->n_changes++;
	if (segment->writing)
		segment_abandon(segment);
	segment_notice(segment->owner, LOG_WARNING, "%s is damaged; %s", segment->path,
	               segment->owner->read_only
	                       ? "what cannot be read of it is left out"
	                       : "what can be read of it is kept, and it is not written to again");
}

static int open_reader(struct segment *segment)
{
	if (segment->database)
		return 0;
	return database_open_reader(segment->path, &segment->owner->deadline_usec,
	                            &segment->database);
}

static bool means_damage(int code)
{
	/* Without the file there is still its log. */
	return code == -EBADMSG || code == -ENOMSG || code == -ENOENT || code == -EIO;
}

static void leave_alone(struct segment *segment, int code)
{
	segment->state = SEGMENT_FOREIGN;
	if (code == -EPROTO)
		segment_notice(
		        segment->owner, LOG_WARNING,
		        "%s is from a newer version of counterd; it is not read, and left as "
		        "it is",
		        segment->path);
	else
		segment_notice(segment->owner, LOG_WARNING,
		               "cannot read %s: %s; it is left as it is", segment->path,
		               code == -EMEDIUMTYPE ? "it is not a file of counterd"
		                                    : strerror(-code));
}

int segment_load(struct segment *segment)
{
	int r = open_reader(segment);

	segment->owner->n_changes++;
	segment->failure = r;
	if (r == -EPROTO || r == -EMEDIUMTYPE || r == -EACCES) {
		contents_clear(&segment->contents);
		leave_alone(segment, r);
		return 0;
	}
	if (r == 0)
		r = contents_load(&segment->contents, segment->database);
	if (r == 0)
		r = database_measure(segment->database, &segment->size);
	if (means_damage(r) || (r == 0 && segment->contents.damaged)) {
		segment_mark_damaged(segment);
		return 0;
	}
	if (r < 0)
		contents_clear(&segment->contents);
	if (segment->state != SEGMENT_DAMAGED)
		segment->state = r < 0 ? SEGMENT_UNLOADED : SEGMENT_SOUND;
	return r;
}

int segment_verify(struct segment *segment)
{
	int r;

	if (segment->state == SEGMENT_DAMAGED)
		return -EBADMSG;
	if (segment->verified)
		return 0;
	r = open_reader(segment);
	if (r == 0)
		r = database_verify(segment->database);
	segment->verified = r == 0;
	if (!means_damage(r))
		return r;
	segment_mark_damaged(segment);
	return -EBADMSG;
}

static int make_file(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	AUTO(database) database = NULL;
	int r;

	if (fd < 0)
		return -errno;
	r = database_create(path, &database);
	if (r == 0)
		r = database_finish(database, true);
	if (r < 0)
		return r == -EBADMSG ? -EIO : r;
	database_close_writer(TAKE_PTR(database));
	return fsync(fd) < 0 ? -errno : 0;
}

int segment_create(struct segment *segment, const char *temporary)
{
	int r;

	unlink(temporary);
	r = make_file(temporary);
	if (r == 0 && rename(temporary, segment->path) < 0)
		r = -errno;
	if (r < 0) {
		unlink(temporary);
		return r;
	}
	segment->state = SEGMENT_SOUND;
	segment->verified = true;
	measure_files(segment);
	return 0;
}

int segment_unlink(struct segment *segment)
{
	char wal[PATH_MAX];

	/* A kill between the two would leave a log alone, which looks like damage. */
	segment_close(segment);
	/* A file without its log could be half way through a checkpoint, so the log goes last. */
	wal_path(segment, wal);
	if ((unlink(segment->path) < 0 && errno != ENOENT) || (unlink(wal) < 0 && errno != ENOENT))
		return -errno;
	return 0;
}

/* What a search returns, once any damage that it met is noted. */
static int end_search(struct segment *segment, int r)
{
	/* Someone has removed it, which the folder will find out. */
	if (r == -ENOENT)
		return 0;
	if (segment->contents.damaged || means_damage(r))
		segment_mark_damaged(segment);
	return means_damage(r) ? 0 : r;
}

/* Returns 1 with it, or 0 if it is damaged. */
static int read_data(struct segment *segment, const struct record *record, struct buffer *data)
{
	int r = database_read(segment->database, record->key, data);

	segment->contents.damaged |= means_damage(r);
	return means_damage(r) ? 0 : r ?: 1;
}

int segment_read(struct segment *segment, const struct extent *extent, uint64_t seq,
                 uint64_t time_usec, struct record *ret, struct buffer *data)
{
	struct record record = { 0 };
	int r = open_reader(segment);

	while (r == 0 && (r = contents_search(&segment->contents, segment->database, extent,
	                                      record.key, seq, time_usec, &record)) > 0)
		r = read_data(segment, &record, data);
	if (r > 0)
		*ret = record;
	return end_search(segment, r);
}

int segment_read_firing(struct segment *segment, uint64_t run, uint64_t firing, struct record *ret,
                        struct buffer *data)
{
	struct record record = { .key = LANE_END(LOOSE_LANE) };
	int r = open_reader(segment);

	while (r == 0 &&
	       (r = database_find_firing(segment->database, run, firing, record.key, &record)) > 0)
		r = read_data(segment, &record, data);
	if (r > 0)
		*ret = record;
	return end_search(segment, r);
}

int segment_read_record(struct segment *segment, uint64_t key, struct buffer *data)
{
	int r = open_reader(segment) ?: database_read(segment->database, key, data);

	return means_damage(r) ? -EBADMSG : r;
}

int segment_read_notes(struct segment *segment, struct buffer *data)
{
	struct record record = { 0 };
	int r;

	if (segment->failure < 0)
		return 0;
	r = open_reader(segment);
	if (r == 0)
		r = database_seek(segment->database, NOTES_KEY, &record);
	if (r > 0 && record.key == NOTES_KEY)
		r = database_read(segment->database, NOTES_KEY, data) ?: 1;
	else if (r > 0)
		r = 0;
	if (!means_damage(r) && !(r == 0 && database_saw_damage(segment->database)))
		return r;
	segment_mark_damaged(segment);
	return 0;
}

static int open_writer(struct segment *segment)
{
	int r;

	if (segment->writing)
		return 0;
	/* A write through a damaged page could ruin what is still sound. */
	r = segment_verify(segment);
	if (r < 0)
		return r;
	segment_abandon(segment);
	r = database_open_writer(segment->path, &segment->database);
	segment->writing = r == 0;
	measure_files(segment);
	return r;
}

int segment_write(struct segment *segment, segment_change_fn change, void *userdata, uint64_t room,
                  uint64_t *growth)
{
	struct database_size size;
	int r;

	*growth = 0;
	r = open_writer(segment);
	if (r == -EBADMSG)
		segment_mark_damaged(segment);
	if (r < 0)
		return r;

	segment->owner->n_changes++;
	r = database_begin(segment->database);
	if (r == 0)
		r = change(segment, userdata);
	if (r == 0)
		r = database_measure(segment->database, &size);
	if (r == 0 && claim_at(segment, &size) > segment_claim(segment) &&
	    claim_at(segment, &size) - segment_claim(segment) > room) {
		*growth = claim_at(segment, &size) - segment_claim(segment);
		r = -EDQUOT;
	}
	if (r == 0)
		r = database_commit(segment->database);
	measure_files(segment);
	if (r == 0) {
		segment->size = size;
		return 0;
	}

	database_rollback(segment->database);
	/* A commit that failed may be in the log all the same. Only reading it anew can tell. */
	if (*growth == 0)
		segment_abandon(segment);
	if (r == -EBADMSG)
		segment_mark_damaged(segment);
	segment_load(segment);
	return r;
}

int segment_checkpoint(struct segment *segment, bool truncate)
{
	int r = segment->writing ? database_checkpoint(segment->database, truncate) : 0;

	if (r == -EBADMSG)
		segment_mark_damaged(segment);
	measure_files(segment);
	return r;
}
