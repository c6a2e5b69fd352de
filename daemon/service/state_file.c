/*
 * The file is a header and two halves. A write fills the half that the header does not point into,
 * then points the header at it with one store. Growing at least doubles the halves, so all that was
 * there lies in the new first half, and the same rule goes on working. The memfd never changes, so
 * growing needs no word with systemd.
 *
 * A state with tables is a journal (state/journal.h). Its whole record begins a half, each record
 * of changes is added behind the last, and the header is then pointed at that.
 */
#include "service/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "state/format.h"
#include "state/journal_replay.h"

#define MAGIC "cntrstat"
#define FIRST_HALF_SIZE ((size_t)2048)

struct header {
	char magic[8];
	/* Where the current record is, from pointer_to(); or 0. */
	_Atomic uint64_t current;
	char name[STATE_NAME_SIZE];
};

/* The version is here and not in the header, as a newer daemon writes to an older one's file. */
struct record {
	/* Above the version: where the whole record of its journal is, or 0 for a plain state. */
	uint64_t version;
	uint64_t size;
	uint64_t checksum;
	char data[];
};

#define VERSION_OF(record) ((uint32_t)(record)->version)
#define JOURNAL_OF(record) ((uint32_t)((record)->version >> 32))

struct state_file {
	int fd;
	struct header *header;
	size_t half_size;
	char name[STATE_NAME_SIZE];
	/* Who has written the current journal, if that was in this process; or NULL. */
	const void *source;
	/* What a journal came to, from a read until its end or the next write. */
	struct buffer replayed;
};

/* One to one in each argument, so a change in a single word never goes unnoticed. */
static inline uint64_t mix(uint64_t sum, uint64_t word)
{
	sum ^= word;
	return (sum << 29 | sum >> 35) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t word_at(const char *data)
{
	uint64_t word;

	memcpy(&word, data, sizeof(word));
	return word;
}

/* It runs over up to a megabyte on every tick; four sums keep the multiplier busy. */
static HOT uint64_t checksum(const char *data, size_t size, uint32_t journal)
{
	uint64_t a = size, b = 1, c = 2, d = 3 + (uint64_t)journal;

	for (; size >= 32; data += 32, size -= 32) {
		a = mix(a, word_at(data));
		b = mix(b, word_at(data + 8));
		c = mix(c, word_at(data + 16));
		d = mix(d, word_at(data + 24));
	}
	for (size_t i = 0; i < size; i++)
		a = mix(a, (unsigned char)data[i]);
	return mix(mix(mix(a, b), c), d);
}

/* The offset with its complement, so that damage cannot turn it to the older record. */
static uint64_t pointer_to(uint32_t offset)
{
	return (uint64_t)~offset << 32 | offset;
}

static size_t file_size(size_t half_size)
{
	return sizeof(struct header) + 2 * half_size;
}

static struct record *record_at(const struct state_file *file, uint64_t offset)
{
	return (struct record *)((char *)file->header + offset);
}

static int map(struct state_file *file, size_t half_size)
{
	void *memory =
	        mmap(NULL, file_size(half_size), PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	if (file->header)
		munmap(file->header, file_size(file->half_size));
	file->header = memory;
	file->half_size = half_size;
	return 0;
}

static int grow(struct state_file *file, size_t half_size)
{
	/* After a mere ftruncate(), a lack of memory would show later, as SIGBUS. */
	if (fallocate(file->fd, 0, 0, (off_t)file_size(half_size)) < 0)
		return -errno;
	return map(file, half_size);
}

int state_file_new(const char *name, struct state_file **ret)
{
	AUTO(state_file) file = NULL;
	int r;

	if (strlen(name) >= STATE_NAME_SIZE)
		return -ENAMETOOLONG;
	file = calloc(1, sizeof(*file));
	if (!file)
		return -ENOMEM;
	file->fd = memfd_create("counterd-state", MFD_CLOEXEC);
	if (file->fd < 0)
		return -errno;
	r = grow(file, FIRST_HALF_SIZE);
	if (!file->header)
		return r;
	strcpy(file->name, name);
	memcpy(file->header->name, file->name, sizeof(file->name));
	memcpy(file->header->magic, MAGIC, sizeof(file->header->magic));
	*ret = TAKE_PTR(file);
	return 0;
}

int state_file_open(int fd, struct state_file **ret)
{
	AUTO(state_file) file = calloc(1, sizeof(*file));
	struct stat status;
	size_t half_size;
	int r;

	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	file->fd = fd;
	if (fstat(fd, &status) < 0)
		return -errno;
	if ((size_t)status.st_size < file_size(FIRST_HALF_SIZE))
		return -EBADMSG;
	half_size = ((size_t)status.st_size - sizeof(struct header)) / 2;
	if (half_size % FIRST_HALF_SIZE != 0)
		return -EBADMSG;
	r = map(file, half_size);
	if (!file->header)
		return r;
	if (memcmp(file->header->magic, MAGIC, sizeof(file->header->magic)) != 0)
		return -EBADMSG;
	memcpy(file->name, file->header->name, sizeof(file->name) - 1);
	*ret = TAKE_PTR(file);
	return 0;
}

void state_file_free(struct state_file *file)
{
	if (!file)
		return;
	if (file->header)
		munmap(file->header, file_size(file->half_size));
	auto_close(&file->fd);
	buffer_clear(&file->replayed);
	free(file);
}

const char *state_file_name(const struct state_file *file)
{
	return file->name;
}

int state_file_fd(const struct state_file *file)
{
	return file->fd;
}

static size_t record_size(size_t data_size)
{
	return sizeof(struct record) + roundup(data_size, sizeof(uint64_t));
}

static int read_record(const struct state_file *file, size_t offset, struct snapshot *ret)
{
	size_t last = file_size(file->half_size) - sizeof(struct record);
	const struct record *record = record_at(file, offset);

	if (offset < sizeof(struct header) || offset > last || offset % sizeof(uint64_t) != 0)
		return -EBADMSG;
	if (!state_version_is_known(VERSION_OF(record)))
		return -EPROTONOSUPPORT;
	if (record->size > last - offset ||
	    record->checksum != checksum(record->data, record->size, JOURNAL_OF(record)))
		return -EBADMSG;
	*ret = (struct snapshot){ .data = record->data, .size = record->size };
	return 0;
}

static int replay_journal(struct state_file *file, size_t offset, size_t current)
{
	AUTO_CLEAR(journal_replay) replay = { 0 };
	struct snapshot bytes;
	int r;

	for (;; offset += record_size(bytes.size)) {
		r = offset > current ? -EBADMSG : read_record(file, offset, &bytes);
		r = r ?: journal_replay_add(&replay, bytes);
		if (r < 0)
			return r;
		if (offset == current)
			break;
	}
	r = journal_replay_finish(&replay, &file->replayed);
	if (r < 0)
		buffer_clear(&file->replayed);
	return r;
}

/* The other half is never a fallback: the samples after it have been published. */
int state_file_read(struct state_file *file, struct snapshot *ret)
{
	uint64_t pointer = file->header->current;
	uint32_t offset = (uint32_t)pointer;
	struct snapshot bytes;
	int r;

	if (pointer == 0)
		return -ENOENT;
	r = pointer == pointer_to(offset) ? read_record(file, offset, &bytes) : -EBADMSG;
	if (r == 0 && JOURNAL_OF(record_at(file, offset))) {
		if (file->replayed.size == 0)
			r = replay_journal(file, JOURNAL_OF(record_at(file, offset)), offset);
		bytes = (struct snapshot){ file->replayed.data, file->replayed.size };
	}
	if (r == 0)
		*ret = bytes;
	return r;
}

void state_file_end_read(struct state_file *file)
{
	buffer_clear(&file->replayed);
}

unsigned state_file_version(const struct state_file *file)
{
	return VERSION_OF(record_at(file, (uint32_t)file->header->current));
}

static uint32_t spare_offset(const struct state_file *file)
{
	size_t second = sizeof(struct header) + file->half_size;

	return (uint32_t)((uint32_t)file->header->current < second ? second
	                                                           : sizeof(struct header));
}

HOT struct buffer state_file_draft(const struct state_file *file)
{
	return (struct buffer){ .data = record_at(file, spare_offset(file))->data,
		                .capacity = file->half_size - sizeof(struct record),
		                .borrowed = true };
}

static HOT void commit(struct state_file *file, uint32_t offset, uint32_t journal, const void *data,
                       size_t size)
{
	struct record *record = record_at(file, offset);

	record->version = (uint64_t)journal << 32 | STATE_VERSION;
	record->size = size;
	record->checksum = checksum(data, size, journal);
	if (size > 0 && data != record->data)
		memcpy(record->data, data, size);
	atomic_store_explicit(&file->header->current, pointer_to(offset), memory_order_release);
	if (file->replayed.data)
		buffer_clear(&file->replayed);
}

static HOT int make_room(struct state_file *file, size_t size)
{
	size_t half_size = file->half_size;

	while (half_size - sizeof(struct record) < size)
		half_size *= 2;
	return half_size > file->half_size ? grow(file, half_size) : 0;
}

/* With a source, the data is the whole record of a journal. */
static HOT int write_whole(struct state_file *file, const void *data, size_t size,
                           const void *source)
{
	int r = size > STATE_SIZE_LIMIT ? -EFBIG : make_room(file, size);

	if (r < 0)
		return r;
	commit(file, spare_offset(file), source ? spare_offset(file) : 0, data, size);
	file->source = source;
	return 0;
}

HOT int state_file_write(struct state_file *file, const void *data, size_t size)
{
	return write_whole(file, data, size, NULL);
}

static const struct record *whole_record(const struct state_file *file)
{
	return record_at(file, JOURNAL_OF(record_at(file, (uint32_t)file->header->current)));
}

/* The changes may take as much as the whole record, which is then worth writing again. */
static HOT bool append(struct state_file *file, const struct buffer *changes)
{
	uint32_t current = (uint32_t)file->header->current;
	uint32_t first = JOURNAL_OF(record_at(file, current));
	size_t offset = current + record_size(record_at(file, current)->size);

	if (offset + record_size(changes->size) >
	    first + MIN(file->half_size, 2 * record_size(whole_record(file)->size)))
		return false;
	commit(file, (uint32_t)offset, first, changes->data, changes->size);
	return true;
}

HOT int state_file_update(struct state_file *file, state_file_fn save, const void *source)
{
	AUTO_CLEAR(buffer) draft = state_file_draft(file);
	struct journal journal = journal_begin(
	        &draft, TAKE_PTR(file->source) == source ? JOURNAL_CHANGES : JOURNAL_WHOLE);
	size_t whole_size;
	int r;

	save(source, &journal);
	if (draft.failed)
		return -ENOMEM;
	if (!journal.is_partial)
		return write_whole(file, draft.data, draft.size, source);
	if (append(file, &draft)) {
		file->source = source;
		return 0;
	}
	/* With little room behind it, a whole record would be due again too soon. */
	whole_size = whole_record(file)->size;
	r = make_room(file, MIN(whole_size + whole_size / 2, STATE_SIZE_LIMIT));
	return r ?: state_file_update(file, save, source);
}

void state_file_empty(struct state_file *file)
{
	file->header->current = 0;
	file->source = NULL;
	buffer_clear(&file->replayed);
	/* If shrinking fails, the file only stays larger than it need be. */
	if (file->half_size > FIRST_HALF_SIZE && map(file, FIRST_HALF_SIZE) == 0)
		(void)!ftruncate(file->fd, (off_t)file_size(FIRST_HALF_SIZE));
}
