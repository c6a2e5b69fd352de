#include "history/store/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/array.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* Besides the current file of each tier. With its log, each takes two fds. */
#define MAX_OTHERS_OPEN 2
/* Of folders within ours that are measured. Each takes an fd. */
#define MAX_DEPTH 3

/* For a file system's own blocks, which show only after a write. */
#define MARGIN_BYTES (16 * KIB)
#define EMPTY_FILE_BYTES (8 * KIB)

/* A killed daemon keeps its lock until its last thread has left the disk. */
#define LOCK_WAIT_USEC (2 * USEC_PER_SEC)
#define LOCK_POLL_USEC (20 * USEC_PER_MSEC)

#define TEMPORARY_NAME "counterd-new.tmp"

static const char *const type_names[SEGMENT_TYPE_COUNT] = { "ticks", "minutes", "hours", "notes" };

static void forget(struct folder *folder, size_t index)
{
	segment_free(folder->segments[index]);
	memmove(&folder->segments[index], &folder->segments[index + 1],
	        (--folder->n_segments - index) * sizeof(struct segment *));
	folder->owner.n_changes++;
}

void folder_clear(struct folder *folder)
{
	while (folder->n_segments > 0) {
		segment_close(folder->segments[folder->n_segments - 1]);
		forget(folder, folder->n_segments - 1);
	}
	free(folder->segments);
	free(folder->path);
	auto_close(&folder->fd);
}

/* Where the segment of that type and number is, or belongs. */
static size_t position_of(const struct folder *folder, unsigned type, uint64_t number)
{
	size_t low = 0, high = folder->n_segments;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct segment *segment = folder->segments[middle];

		if (segment->number < number || (segment->number == number && segment->type < type))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int insert(struct folder *folder, const char *path, unsigned type, uint64_t number,
                  struct segment **ret)
{
	size_t index = position_of(folder, type, number);
	struct segment *segment;

	if (array_reserve(&folder->segments, &folder->capacity, folder->n_segments + 1,
	                  sizeof(struct segment *)) < 0 ||
	    segment_new(&folder->owner, path, &segment) < 0)
		return -ENOMEM;
	segment->type = type;
	segment->number = number;
	memmove(&folder->segments[index + 1], &folder->segments[index],
	        (folder->n_segments++ - index) * sizeof(struct segment *));
	folder->segments[index] = *ret = segment;
	return 0;
}

#define NAME_FORMAT "%s-%06" PRIu64 ".db"

static int find_or_insert(struct folder *folder, unsigned type, uint64_t number,
                          struct segment **ret)
{
	size_t index = position_of(folder, type, number);
	char path[PATH_MAX];

	if (index < folder->n_segments && folder->segments[index]->number == number &&
	    folder->segments[index]->type == type) {
		*ret = folder->segments[index];
		return 0;
	}
	snprintf(path, sizeof(path), "%s/" NAME_FORMAT, folder->path, type_names[type], number);
	return insert(folder, path, type, number, ret);
}

/* Whether it is spelled exactly as we would spell it. */
static bool parse_name(const char *name, unsigned *type, uint64_t *number, bool *is_wal)
{
	const char *dash = strchr(name, '-');

	*number = dash ? strtoull(dash + 1, NULL, 10) : 0;
	if (*number == 0 || *number > INT64_MAX)
		return false;
	for (*type = 0; *type < SEGMENT_TYPE_COUNT; (*type)++) {
		char ours[64];
		size_t length = (size_t)snprintf(ours, sizeof(ours), NAME_FORMAT, type_names[*type],
		                                 *number);

		if (strncmp(name, ours, length) == 0) {
			*is_wal = strcmp(name + length, "-wal") == 0;
			return *is_wal || name[length] == '\0';
		}
	}
	return false;
}

static DIR *open_directory(int at, const char *name)
{
	int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (fd >= 0 && !directory)
		close(fd);
	return directory;
}

/* NULL at the end, where errno is 0 unless it failed. */
static const char *next_entry(DIR *directory, struct stat *status)
{
	for (;;) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(directory);
		if (!entry)
			return NULL;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		if (fstatat(dirfd(directory), entry->d_name, status, AT_SYMLINK_NOFOLLOW) == 0)
			return entry->d_name;
		if (errno != ENOENT)
			return NULL;
	}
}

// NOLINTNEXTLINE(misc-no-recursion)
static uint64_t measure_other(int at, const char *name, const struct stat *status, unsigned depth)
{
	AUTO_CLOSEDIR DIR *directory = NULL;
	uint64_t bytes = disk_bytes_of(status);
	struct stat inner;

	if (S_ISDIR(status->st_mode) && depth < MAX_DEPTH)
		directory = open_directory(at, name);
	while (directory && (name = next_entry(directory, &inner)))
		bytes += measure_other(dirfd(directory), name, &inner, depth + 1);
	return bytes;
}

/* What one pass over the folder has found of a segment. */
enum {
	SEEN_FILE = 1 << 0,
	SEEN_WAL = 1 << 1,
};

static int list_files(struct folder *folder)
{
	AUTO_CLOSEDIR DIR *directory = open_directory(folder->fd, ".");
	uint64_t other_bytes, number;
	struct segment *segment;
	struct stat status;
	const char *name;
	unsigned type;
	bool is_wal;

	if (!directory || fstat(folder->fd, &status) < 0)
		return -errno;
	other_bytes = disk_bytes_of(&status);
	for (size_t i = 0; i < folder->n_segments; i++)
		folder->segments[i]->seen = 0;
	while ((name = next_entry(directory, &status))) {
		bool named = parse_name(name, &type, &number, &is_wal);

		if (named)
			folder->last_number = MAX(folder->last_number, number);
		if (!named || !S_ISREG(status.st_mode)) {
			if (!folder->owner.read_only)
				other_bytes += measure_other(folder->fd, name, &status, 0);
			continue;
		}
		if (find_or_insert(folder, type, number, &segment) < 0)
			return -ENOMEM;
		*(is_wal ? &segment->wal_bytes : &segment->file_bytes) = disk_bytes_of(&status);
		segment->seen |= is_wal ? SEEN_WAL : SEEN_FILE;
	}
	if (errno != 0)
		return -errno;
	folder->other_bytes = other_bytes;
	return 0;
}

static int take_lock(int fd, int operation, uint64_t wait_usec)
{
	for (uint64_t waited = 0; flock(fd, operation | LOCK_NB) < 0; waited += LOCK_POLL_USEC) {
		if (errno != EWOULDBLOCK)
			return -errno;
		if (waited >= wait_usec)
			return -EBUSY;
		usleep(LOCK_POLL_USEC);
	}
	return 0;
}

/* So that a new folder outlasts a power cut. */
static void sync_parent(int fd)
{
	AUTO_CLOSE int parent = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (parent >= 0)
		fsync(parent);
}

static int attach(struct folder *folder, struct error *error)
{
	bool made = mkdir(folder->path, 0700) == 0;
	int r = made ? 0 : -errno;
	AUTO_CLOSE int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT && r < 0)
		return error_set(error, r, "cannot make the folder %s: %s", folder->path,
		                 strerror(-r));
	if (fd < 0)
		return error_set(error, -errno, "cannot open the folder %s: %m", folder->path);
	if (made)
		sync_parent(fd);
	r = take_lock(fd, LOCK_EX, LOCK_WAIT_USEC);
	if (r == -EBUSY)
		return error_set(error, r,
		                 "%s is in use by another counterd; give each its own store",
		                 folder->path);
	if (r < 0)
		return error_set(error, r, "cannot lock %s: %s", folder->path, strerror(-r));
	unlinkat(fd, TEMPORARY_NAME, 0);
	while (folder->n_segments > 0)
		forget(folder, folder->n_segments - 1);
	auto_close(&folder->fd);
	folder->fd = TAKE_FD(fd);
	return 0;
}

/* Whether its path leads elsewhere now: someone has removed it, or mounted over it. */
static bool is_detached(const struct folder *folder)
{
	struct stat held, named;

	if (folder->fd < 0)
		return true;
	if (stat(folder->path, &named) < 0)
		return errno == ENOENT;
	return fstat(folder->fd, &held) == 0 &&
	       (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

/* Someone has removed the file or its log, and left the other. */
static bool has_lost_a_part(const struct segment *segment)
{
	bool had_wal = segment->writing || segment->wal_bytes > 0;

	return segment->state == SEGMENT_SOUND &&
	       (!(segment->seen & SEEN_FILE) || (had_wal && !(segment->seen & SEEN_WAL)));
}

int folder_scan(struct folder *folder, struct error *error)
{
	int r = !folder->owner.read_only && is_detached(folder) ? attach(folder, error) : 0;

	if (r < 0)
		return r;
	r = list_files(folder);
	if (r < 0)
		return error_set(error, r, "cannot list %s: %s", folder->path, strerror(-r));
	for (size_t i = folder->n_segments; i-- > 0;) {
		struct segment *segment = folder->segments[i];

		if (!segment->seen) {
			forget(folder, i);
			continue;
		}
		if (has_lost_a_part(segment))
			segment_unload(segment);
		if (!(segment->seen & SEEN_WAL))
			segment->wal_bytes = 0;
		if (!(segment->seen & SEEN_FILE))
			segment->file_bytes = 0;
	}
	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];

		if (segment->state != SEGMENT_UNLOADED)
			continue;
		folder_use(folder, segment);
		r = segment_load(segment);
		if (r < 0)
			return segment_error(segment, "read", r, error);
	}
	return 0;
}

static int set_path(struct folder *folder, const char *path, struct error *error)
{
	/* SQLite takes 512 bytes, with the name of a log. */
	if (strlen(path) > 450)
		return error_set(error, -ENAMETOOLONG, "the path of a store may have 450 bytes");
	folder->path = strdup(path);
	return folder->path ? 0 : error_no_memory(error);
}

int folder_open(struct folder *folder, const char *path, struct error *error)
{
	folder->fd = -1;
	return set_path(folder, path, error) ?: folder_scan(folder, error);
}

int folder_open_copy(struct folder *folder, const char *path, struct error *error)
{
	AUTO_FREE char *real = NULL;
	struct segment *segment;
	struct stat status;

	folder->owner.read_only = true;
	folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder->fd >= 0) {
		if (take_lock(folder->fd, LOCK_SH, 0) == -EBUSY)
			return error_set(error, -EBUSY,
			                 "%s is in use by a running counterd; ask that instead",
			                 path);
		/* A daemon that wants to start there matters more. */
		flock(folder->fd, LOCK_UN);
		return set_path(folder, path, error) ?: folder_scan(folder, error);
	}
	if (errno != ENOTDIR || lstat(path, &status) < 0)
		return error_set(error, -errno, "cannot open %s: %m", path);
	/* SQLite looks for the log beside the file that a link leads to. */
	if (S_ISLNK(status.st_mode))
		real = realpath(path, NULL);
	if (insert(folder, real ?: path, SEGMENT_NOTES, 1, &segment) < 0)
		return error_no_memory(error);
	if (stat(path, &status) == 0)
		segment->file_bytes = disk_bytes_of(&status);
	return 0;
}

static bool is_newest(const struct folder *folder, const struct segment *segment)
{
	for (size_t i = folder->n_segments; folder->segments[--i] != segment;)
		if (folder->segments[i]->type == segment->type)
			return false;
	return true;
}

bool folder_is_current(const struct folder *folder, const struct segment *segment)
{
	return segment->state == SEGMENT_SOUND && is_newest(folder, segment);
}

void folder_use(struct folder *folder, struct segment *segment)
{
	struct segment *idlest = NULL;
	size_t n_open = 0;

	segment->last_use = ++folder->n_uses;
	if (segment->database)
		return;
	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *other = folder->segments[i];

		if (!other->database || (other->writing && other->type != SEGMENT_NOTES &&
		                         folder_is_current(folder, other)))
			continue;
		n_open++;
		if (!idlest || other->last_use < idlest->last_use)
			idlest = other;
	}
	if (n_open >= MAX_OTHERS_OPEN)
		segment_close(idlest);
}

int folder_verify(struct folder *folder, struct segment *segment, struct error *error)
{
	int r;

	if (segment->state != SEGMENT_SOUND || segment->verified)
		return 0;
	folder_use(folder, segment);
	r = segment_verify(segment);
	return r < 0 && r != -EBADMSG ? segment_error(segment, "read", r, error) : 0;
}

int folder_read(struct folder *folder, uint64_t run, uint64_t kind, uint64_t seq,
                uint64_t time_usec, struct record *ret, struct buffer *data, struct segment **from,
                struct error *error)
{
	for (size_t i = 0; i < folder->n_segments; i++) {
		struct segment *segment = folder->segments[i];
		const struct extent *extent = contents_find(&segment->contents, run, kind);
		int r;

		if (!extent || extent->range.last_seq < seq || extent->range.until_usec < time_usec)
			continue;
		folder_use(folder, segment);
		r = segment_read(segment, extent, seq, time_usec, ret, data);
		if (r < 0)
			return segment_error(segment, "read", r, error);
		if (r > 0) {
			*from = segment;
			return 1;
		}
	}
	return 0;
}

int folder_read_firing(struct folder *folder, uint64_t run, uint64_t firing, struct record *ret,
                       struct buffer *data, struct segment **from, struct error *error)
{
	for (size_t i = folder->n_segments; i-- > 0;) {
		struct segment *segment = folder->segments[i];
		const struct extent *extent = contents_find(&segment->contents, run, KIND_ALERT);
		int r;

		/* A firing has the number of its first record. */
		if (!extent || extent->range.last_seq < firing)
			continue;
		folder_use(folder, segment);
		r = segment_read_firing(segment, run, firing, ret, data);
		if (r < 0)
			return segment_error(segment, "read", r, error);
		if (r > 0) {
			*from = segment;
			return 1;
		}
	}
	return 0;
}

uint64_t folder_bytes(const struct folder *folder)
{
	uint64_t bytes = folder->other_bytes;

	for (size_t i = 0; i < folder->n_segments; i++)
		bytes += folder->segments[i]->file_bytes + folder->segments[i]->wal_bytes;
	return bytes;
}

uint64_t folder_claim(const struct folder *folder)
{
	uint64_t bytes = folder->other_bytes + MARGIN_BYTES;

	for (size_t i = 0; i < folder->n_segments; i++)
		bytes += segment_claim(folder->segments[i]);
	return bytes;
}

uint64_t folder_room(const struct folder *folder)
{
	uint64_t taken = folder->other_bytes + MARGIN_BYTES;

	for (size_t i = 0; i < folder->n_segments; i++)
		if (folder->segments[i]->state == SEGMENT_FOREIGN)
			taken += segment_claim(folder->segments[i]);
	return folder->max_bytes - MIN(taken, folder->max_bytes);
}

uint64_t folder_share(const struct folder *folder)
{
	return MIN(MAX(folder_room(folder) / 64, 48 * KIB), 64 * MIB);
}

uint64_t folder_reserve(const struct folder *folder)
{
	return MIN(folder_room(folder) / 8, 4 * MIB);
}

uint64_t folder_largest_record(const struct folder *folder)
{
	return MIN(folder->max_bytes / 4, RECORD_MAX_BYTES);
}

static uint64_t free_bytes(const struct folder *folder, bool urgent)
{
	uint64_t taken = folder_claim(folder) + (urgent ? 0 : folder_reserve(folder));

	if (urgent && folder->overdrawn)
		return UINT64_MAX;
	return folder->max_bytes - MIN(taken, folder->max_bytes);
}

bool folder_fits(const struct folder *folder, uint64_t bytes)
{
	return folder_claim(folder) + folder_reserve(folder) + bytes <= folder->max_bytes;
}

static int no_room(struct folder *folder, uint64_t bytes, struct error *error)
{
	folder->wanted_bytes = bytes;
	return error_set(error, -EDQUOT, "store-max leaves no room in %s", folder->path);
}

int folder_change(struct folder *folder, struct segment *segment, segment_change_fn change,
                  void *userdata, bool urgent, struct error *error)
{
	uint64_t growth, wal_limit = MIN(folder_share(folder) / 2, MIB);
	int r;

	folder->wanted_bytes = 0;
	folder_use(folder, segment);
	r = segment_write(segment, change, userdata, free_bytes(folder, urgent), &growth);
	if (growth > 0)
		return no_room(folder, growth, error);
	if (r < 0)
		return segment_error(segment, "write", r, error);
	/*
	 * Writing over a log is cheaper than making it grow, so it is kept. If the checkpoint fails
	 * the commit still stands, and the next tries again.
	 */
	if (segment->size.wal_bytes >= wal_limit)
		segment_checkpoint(segment, segment->wal_bytes > 2 * wal_limit);
	return 0;
}

static int begin_segment(struct folder *folder, unsigned type, bool urgent, struct segment **ret,
                         struct error *error)
{
	char temporary[PATH_MAX];
	struct segment *segment;
	int r;

	if (free_bytes(folder, urgent) < EMPTY_FILE_BYTES)
		return no_room(folder, EMPTY_FILE_BYTES, error);
	if (find_or_insert(folder, type, folder->last_number + 1, &segment) < 0)
		return error_no_memory(error);
	snprintf(temporary, sizeof(temporary), "%s/" TEMPORARY_NAME, folder->path);
	r = segment_create(segment, temporary);
	if (r < 0) {
		forget(folder, folder->n_segments - 1);
		return error_set(error, r, "cannot make a file in %s: %s", folder->path,
		                 strerror(-r));
	}
	folder->last_number++;
	*ret = segment;
	return fsync(folder->fd) < 0 ? segment_error(segment, "write", -errno, error) : 0;
}

int folder_append(struct folder *folder, unsigned type, segment_change_fn change, void *userdata,
                  bool urgent, struct error *error)
{
	struct segment *segment = NULL;
	int r;

	folder->wanted_bytes = 0;
	for (size_t i = folder->n_segments; !segment && i-- > 0;)
		if (folder->segments[i]->type == type)
			segment = folder->segments[i];
	if (segment && segment->state == SEGMENT_SOUND &&
	    (type == SEGMENT_NOTES ||
	     segment->size.bytes - segment->size.free_bytes < folder_share(folder))) {
		r = folder_change(folder, segment, change, userdata, urgent, error);
		if (r != -EBADMSG)
			return r;
	}
	if (segment)
		segment_close(segment);
	r = begin_segment(folder, type, urgent, &segment, error);
	return r < 0 ? r : folder_change(folder, segment, change, userdata, urgent, error);
}

int folder_remove(struct folder *folder, struct segment *segment, struct error *error)
{
	int r = segment_unlink(segment);

	if (r < 0)
		return segment_error(segment, "remove", r, error);
	forget(folder, position_of(folder, segment->type, segment->number));
	return 0;
}
