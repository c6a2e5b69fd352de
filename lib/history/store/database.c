#include "history/store/database.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "history/block/format.h"
#include "history/store/wal.h"

_Static_assert(BLOCK_VERSION == 1, "newer blocks need a new DATABASE_VERSION too");

/* "cntd" */
#define APPLICATION_ID 0x636e7464

/* `checksum` covers the columns before it and the length of `data`, which has its own. */
#define TABLE                                                                                      \
	"CREATE TABLE records(key INTEGER PRIMARY KEY, run INT, kind INT, boot INT, "              \
	"clock_offset INT, n_samples INT, first_seq INT, last_seq INT, since INT, until INT, "     \
	"firing INT, checksum INT, data_checksum INT, data BLOB)"
#define INDEX "CREATE INDEX firings ON records(run, firing) WHERE firing <> 0"
#define SELECT_HEAD                                                                                \
	"SELECT key, run, kind, boot, clock_offset, n_samples, first_seq, last_seq, since, "       \
	"until, firing, length(data), checksum FROM records "

/* The columns of SELECT_HEAD that its checksum covers. */
#define N_FIELDS 12

/* More rows than fit on a page. */
#define MAX_BAD_ROWS 32

/* Reading the CPU clock is a system call, and costs about as much as a seek. */
#define SEEKS_PER_DEADLINE_CHECK 64

enum statement {
	SEEK,
	SEEK_BACK,
	FIND_FIRING,
	READ,
	PUT,
	DELETE,
	STATEMENT_COUNT,
};

static const char *const statement_texts[STATEMENT_COUNT] = {
	[SEEK] = SELECT_HEAD "WHERE key >= ?1 ORDER BY key",
	[SEEK_BACK] = SELECT_HEAD "WHERE key <= ?1 ORDER BY key DESC",
	[FIND_FIRING] =
	        ("SELECT key FROM records INDEXED BY firings "
	         "WHERE key < ?1 AND run = ?2 AND firing = ?3 AND firing <> 0 ORDER BY key DESC"),
	[READ] = "SELECT data_checksum, data FROM records WHERE key = ?1",
	[PUT] = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[DELETE] = "DELETE FROM records WHERE key BETWEEN ?1 AND ?2",
};

struct database {
	sqlite3 *sqlite;
	sqlite3_stmt *statements[STATEMENT_COUNT];
	const uint64_t *deadline_usec;
	uint64_t n_seeks;
	uint64_t wal_bytes;
	bool saw_damage;
};

DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

static int is_late(void *userdata)
{
	const uint64_t *deadline = ((struct database *)userdata)->deadline_usec;

	return deadline && *deadline > 0 && clock_usec(CLOCK_THREAD_CPUTIME_ID) > *deadline;
}

/* `which` is the file control that gives the database's file, or its log. */
static int last_errno(struct database *database, int which)
{
	sqlite3_file *file = NULL;
	int number = 0;

	sqlite3_file_control(database->sqlite, "main", which, &file);
	if (file && file->pMethods && file->pMethods->xFileControl)
		file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &number);
	return number;
}

/* A commit that fails does not set sqlite3_system_errno(), so the files are asked. */
static int system_errno(struct database *database)
{
	int code = sqlite3_extended_errcode(database->sqlite), number = 0;

	if (code == SQLITE_IOERR_WRITE || code == SQLITE_IOERR_FSYNC)
		number = last_errno(database, SQLITE_FCNTL_JOURNAL_POINTER)
		                 ?: last_errno(database, SQLITE_FCNTL_FILE_POINTER);
	return number ?: sqlite3_system_errno(database->sqlite);
}

static int to_errno(struct database *database, int code)
{
	switch (code) {
	case SQLITE_OK:
	case SQLITE_DONE:
		return 0;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
		return -EBUSY;
	case SQLITE_INTERRUPT:
		return -ETIME;
	case SQLITE_PERM:
		return -EACCES;
	case SQLITE_READONLY:
		if (sqlite3_extended_errcode(database->sqlite) == SQLITE_READONLY_DIRECTORY)
			return -EACCES;
		/*
		 * The file's header forbids writing, which is damage. Or else SQLite has failed to
		 * open the log for writing, as for want of an fd, and has opened it for reading.
		 */
		return sqlite3_db_readonly(database->sqlite, "main") ? -EBADMSG : -EAGAIN;
	case SQLITE_IOERR:
	case SQLITE_CANTOPEN: {
		int number = system_errno(database);

		/* That is the word of ext4 and XFS for damage of their own. */
		if (number == EUCLEAN)
			return -EBADMSG;
		return number > 0 ? -number : -EIO;
	}
	default:
		/* Our statements are right for a sound file that we may write to. */
		return -EBADMSG;
	}
}

static int execute(struct database *database, const char *sql)
{
	return to_errno(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL));
}

/* Returns 1 at a row, and 0 at the end. */
static int step(struct database *database, sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	return code == SQLITE_ROW ? 1 : to_errno(database, code);
}

static int first_row(struct database *database, const char *sql, sqlite3_stmt **statement)
{
	int r = to_errno(database, sqlite3_prepare_v2(database->sqlite, sql, -1, statement, NULL));

	if (r == 0)
		r = step(database, *statement);
	return r == 0 ? -EBADMSG : r < 0 ? r : 0;
}

static int query_number(struct database *database, const char *sql, int64_t *ret)
{
	AUTO(sqlite3_stmt) statement = NULL;
	int r = first_row(database, sql, &statement);

	if (r < 0)
		return r;
	*ret = sqlite3_column_int64(statement, 0);
	return 0;
}

/* -EBADMSG unless the answer is that one row. */
static int expect(struct database *database, const char *sql, const char *answer)
{
	AUTO(sqlite3_stmt) statement = NULL;
	const char *text;
	int r;

	r = first_row(database, sql, &statement);
	if (r < 0)
		return r;
	text = (const char *)sqlite3_column_text(statement, 0);
	if (!text && sqlite3_errcode(database->sqlite) == SQLITE_NOMEM)
		return -ENOMEM;
	if (!text || strcmp(text, answer) != 0)
		return -EBADMSG;
	r = step(database, statement);
	return r > 0 ? -EBADMSG : r;
}

/* The caller resets it. Its first parameter is the key. */
static int prepare(struct database *database, enum statement which, uint64_t key,
                   sqlite3_stmt **ret)
{
	sqlite3_stmt **statement = &database->statements[which];
	int code = SQLITE_OK;

	if (!*statement)
		code = sqlite3_prepare_v2(database->sqlite, statement_texts[which], -1, statement,
		                          NULL);
	if (code == SQLITE_OK)
		code = sqlite3_bind_int64(*statement, 1, (int64_t)key);
	*ret = *statement;
	return to_errno(database, code);
}

void database_free(struct database *database)
{
	if (!database)
		return;
	for (size_t i = 0; i < STATEMENT_COUNT; i++)
		sqlite3_finalize(database->statements[i]);
	sqlite3_close(database->sqlite);
	free(database);
}

void database_close_writer(struct database *database)
{
	sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
	database_free(database);
}

/* As "Defense Against The Dark Arts" in SQLite's manual advises. */
static void harden(struct database *database)
{
	sqlite3 *sqlite = database->sqlite;

	sqlite3_db_config(sqlite, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(sqlite, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(sqlite, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(sqlite, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_limit(sqlite, SQLITE_LIMIT_LENGTH, RECORD_MAX_BYTES + DATABASE_PAGE_BYTES);
	sqlite3_limit(sqlite, SQLITE_LIMIT_SQL_LENGTH, 1000);
	sqlite3_limit(sqlite, SQLITE_LIMIT_COLUMN, 32);
	sqlite3_limit(sqlite, SQLITE_LIMIT_EXPR_DEPTH, 10);
	sqlite3_limit(sqlite, SQLITE_LIMIT_COMPOUND_SELECT, 3);
	sqlite3_limit(sqlite, SQLITE_LIMIT_ATTACHED, 0);
	sqlite3_progress_handler(sqlite, 1000, is_late, database);
}

/* SQLite resolves links, and leaves room for "-journal". Its refusal has no errno. */
static bool is_too_long(const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	return real &&
	       strlen(real) + strlen("-journal") > (size_t)sqlite3_vfs_find(NULL)->mxPathname;
}

/* Reads nothing of the file yet. */
static int connect_to(const char *path, const char *parameters, int flags, struct database **ret)
{
	AUTO(database) database = calloc(1, sizeof(*database));
	AUTO_CLEAR(buffer) uri = { 0 };
	int r;

	/* A path can look like a URI, or like ":memory:". */
	buffer_add_string(&uri, path[0] == '/' ? "file:" : "file:./");
	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		buffer_printf(&uri, isalnum(*c) ? "%c" : "%%%02x", *c);
	buffer_add_string(&uri, parameters);
	if (!database || !buffer_string(&uri))
		return -ENOMEM;
	flags |= SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
	r = sqlite3_open_v2(uri.data, &database->sqlite, flags, NULL);
	if (r == SQLITE_CANTOPEN && is_too_long(path))
		return -ENAMETOOLONG;
	if (r != SQLITE_OK) {
		r = to_errno(database, r);
		return r < 0 ? r : -EIO;
	}
	/* After any failure to open it for writing, SQLite tries for reading. */
	if (flags & SQLITE_OPEN_READWRITE && sqlite3_db_readonly(database->sqlite, "main"))
		return -EAGAIN;
	harden(database);
	sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	/* With an exclusive lock the log's index is on the heap, and no -shm file is made. */
	r = execute(database, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cell_size_check = ON;"
	                      "PRAGMA mmap_size = 0; PRAGMA temp_store = MEMORY");
	if (r < 0)
		return r;
	*ret = TAKE_PTR(database);
	return 0;
}

int database_create(const char *path, struct database **ret)
{
	AUTO(database) database = NULL;
	char sql[1000];
	int r;

	r = connect_to(path, "", SQLITE_OPEN_READWRITE, &database);
	if (r < 0)
		return r;
	snprintf(sql, sizeof(sql),
	         "PRAGMA page_size = %d; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
	         "PRAGMA auto_vacuum = INCREMENTAL; BEGIN; PRAGMA application_id = %d;"
	         "PRAGMA user_version = %d;" TABLE ";" INDEX,
	         DATABASE_PAGE_BYTES, APPLICATION_ID, DATABASE_VERSION);
	r = execute(database, sql);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(database);
	return 0;
}

int database_finish(struct database *database, bool for_wal)
{
	int r = database_commit(database);

	return r < 0 || !for_wal ? r : expect(database, "PRAGMA journal_mode = WAL", "wal");
}

static int check_identity(struct database *database)
{
	int64_t id, version;
	int r;

	r = query_number(database, "PRAGMA application_id", &id);
	if (r == -EBADMSG && sqlite3_errcode(database->sqlite) == SQLITE_NOTADB)
		return -ENOMSG;
	if (r == -EBADMSG) {
		/* Only so does SQLite read a file that is shorter than its header says. */
		database->saw_damage = true;
		sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_DEFENSIVE, 0, NULL);
		sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
		r = query_number(database, "PRAGMA application_id", &id);
	}
	if (r == 0)
		r = query_number(database, "PRAGMA user_version", &version);
	if (r < 0)
		return r;
	if (id == APPLICATION_ID && version > DATABASE_VERSION)
		return -EPROTO;
	/* So there is no view, trigger or computed column. */
	r = expect(database, "SELECT group_concat(sql, ';') FROM sqlite_master", TABLE ";" INDEX);
	if (r == -EBADMSG && id != APPLICATION_ID && !database->saw_damage)
		return -EMEDIUMTYPE;
	database->saw_damage |= id != APPLICATION_ID || version != DATABASE_VERSION;
	return r;
}

bool database_is_standalone(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	/* Section 1.3 of "Database File Format" in SQLite's manual. */
	struct {
		char magic[16];
		uint16_t page_size;
		uint8_t write_version;
		uint8_t other[41];
		uint32_t user_version, incremental_vacuum, application_id;
	} header;

	return fd >= 0 && read(fd, &header, sizeof(header)) == sizeof(header) &&
	       memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) == 0 &&
	       header.write_version == 1 && be32toh(header.application_id) == APPLICATION_ID &&
	       be32toh(header.user_version) <= DATABASE_VERSION;
}

/* 0 if there is no log. */
static uint64_t find_wal(const char *path, char wal[static PATH_MAX])
{
	struct stat status;

	if (snprintf(wal, PATH_MAX, "%s-wal", path) >= PATH_MAX || lstat(wal, &status) < 0 ||
	    !S_ISREG(status.st_mode))
		return 0;
	return (uint64_t)status.st_size;
}

int database_open_reader(const char *path, const uint64_t *deadline_usec, struct database **ret)
{
	AUTO(database) database = NULL;
	char wal[PATH_MAX];
	bool has_wal = find_wal(path, wal) > 0;
	struct stat status;
	int r;

	if (stat(path, &status) < 0)
		return -errno;
	/* SQLite would delete the log of an empty file, and takes one byte to be empty too. */
	if (!S_ISREG(status.st_mode) || status.st_size < 2)
		return -ENOMSG;
	/* The first reads a log without the right to lock it. The second makes none. */
	r = connect_to(path, has_wal ? "?vfs=unix-none" : "?immutable=1", SQLITE_OPEN_READONLY,
	               &database);
	if (r < 0)
		return r;
	database->deadline_usec = deadline_usec;
	r = check_identity(database);
	if (r == 0)
		r = execute(database, "PRAGMA cache_size = 64");
	if (r == 0 && has_wal)
		r = wal_is_damaged(wal);
	if (r < 0)
		return r;
	database->saw_damage |= r > 0;
	*ret = TAKE_PTR(database);
	return 0;
}

static int note_commit(void *userdata, UNUSED sqlite3 *sqlite, UNUSED const char *name, int frames)
{
	struct database *database = userdata;

	database->wal_bytes = (uint64_t)frames * (WAL_FRAME_HEADER_BYTES + DATABASE_PAGE_BYTES);
	return SQLITE_OK;
}

int database_open_writer(const char *path, struct database **ret)
{
	AUTO(database) database = NULL;
	char wal[PATH_MAX];
	int64_t page_size = 0;
	int r;

	/* Where it may not write, SQLite opens for reading and forgets why. */
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return -errno;
	if (find_wal(path, wal) > 0 && faccessat(AT_FDCWD, wal, W_OK, AT_EACCESS) < 0)
		return -errno;
	r = connect_to(path, "", SQLITE_OPEN_READWRITE, &database);
	if (r < 0)
		return r;
	/*
	 * FULL syncs the log at each commit, and the folder at a new log's first. Without spilling,
	 * nothing is written until there is known to be room for it.
	 */
	r = execute(database, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
	                      "PRAGMA cache_size = 64; PRAGMA cache_spill = OFF");
	if (r == 0)
		r = expect(database, "PRAGMA journal_mode", "wal");
	if (r == 0)
		r = expect(database, "PRAGMA auto_vacuum", "2");
	if (r == 0)
		r = query_number(database, "PRAGMA page_size", &page_size);
	if (r < 0)
		return r;
	if (page_size != DATABASE_PAGE_BYTES)
		return -EBADMSG;
	/*
	 * A log that was left behind may end in a commit whose sync failed. Linux then shows it,
	 * but never writes it, and a power cut would also lose each commit that was appended to it.
	 */
	r = find_wal(path, wal) > 0 ? database_checkpoint(database, false) : 0;
	if (r < 0)
		return r;
	/* This also turns off SQLite's own checkpoints. */
	sqlite3_wal_hook(database->sqlite, note_commit, database);
	*ret = TAKE_PTR(database);
	return 0;
}

bool database_saw_damage(const struct database *database)
{
	return database->saw_damage;
}

/* Half of the digest, which SQLite stores in four bytes. */
static int32_t checksum_of(const void *data, size_t size)
{
	uint64_t digest = digest_add(DIGEST_INITIAL, data, size);

	return (int32_t)(uint32_t)(digest ^ digest >> 32);
}

static int32_t checksum_of_fields(const uint64_t *fields)
{
	uint64_t portable[N_FIELDS];

	for (size_t i = 0; i < N_FIELDS; i++)
		portable[i] = htole64(fields[i]);
	return checksum_of(portable, sizeof(portable));
}

static bool get_record(sqlite3_stmt *statement, struct record *ret)
{
	uint64_t f[N_FIELDS];

	for (int i = 0; i < N_FIELDS; i++)
		f[i] = (uint64_t)sqlite3_column_int64(statement, i);
	*ret = (struct record){
		f[0],  f[1], f[2], { f[3], (int64_t)f[4] }, { f[5], f[6], f[7], f[8], f[9] },
		f[11], f[10]
	};
	return sqlite3_column_int64(statement, N_FIELDS) == checksum_of_fields(f) &&
	       ret->key <= LANE_END(LOOSE_LANE) && ret->kind <= KIND_NOTES &&
	       ret->range.n_samples > 0 && ret->range.n_samples <= LANE_END(0) &&
	       ret->range.first_seq <= ret->range.last_seq && ret->range.last_seq < UINT64_MAX;
}

static int seek(struct database *database, enum statement which, uint64_t key, struct record *ret)
{
	sqlite3_stmt *statement;
	struct record record;
	int r;

	if (database->n_seeks++ % SEEKS_PER_DEADLINE_CHECK == 0 && is_late(database))
		return -ETIME;
	r = prepare(database, which, key, &statement);
	if (r < 0)
		return r;
	for (unsigned n_bad = 0; (r = step(database, statement)) > 0; n_bad++) {
		if (get_record(statement, &record) &&
		    (which == SEEK ? record.key >= key : record.key <= key)) {
			*ret = record;
			break;
		}
		database->saw_damage = true;
		if (n_bad == MAX_BAD_ROWS) {
			r = -EBADMSG;
			break;
		}
	}
	sqlite3_reset(statement);
	return r;
}

int database_seek(struct database *database, uint64_t key, struct record *ret)
{
	return seek(database, SEEK, key, ret);
}

int database_seek_back(struct database *database, uint64_t key, struct record *ret)
{
	return seek(database, SEEK_BACK, key, ret);
}

int database_find_firing(struct database *database, uint64_t run, uint64_t firing, uint64_t before,
                         struct record *ret)
{
	sqlite3_stmt *statement;
	uint64_t key;
	int r;

	r = prepare(database, FIND_FIRING, before, &statement);
	if (r < 0)
		return r;
	sqlite3_bind_int64(statement, 2, (int64_t)run);
	sqlite3_bind_int64(statement, 3, (int64_t)firing);
	r = step(database, statement);
	key = r > 0 ? (uint64_t)sqlite3_column_int64(statement, 0) : 0;
	sqlite3_reset(statement);
	if (r <= 0)
		return r;
	/* The index has no checksum. */
	r = database_seek(database, key, ret);
	if (r < 0)
		return r;
	if (r == 0 || ret->key >= before || ret->run != run || ret->firing != firing)
		return -EBADMSG;
	return 1;
}

int database_read(struct database *database, uint64_t key, struct buffer *out)
{
	sqlite3_stmt *statement;
	int r;

	buffer_reset(out);
	r = prepare(database, READ, key, &statement);
	if (r < 0)
		return r;
	r = step(database, statement);
	if (r > 0) {
		const void *data = sqlite3_column_blob(statement, 1);

		buffer_add(out, data, data ? (size_t)sqlite3_column_bytes(statement, 1) : 0);
		if (out->failed || sqlite3_errcode(database->sqlite) == SQLITE_NOMEM)
			r = -ENOMEM;
		else if (sqlite3_column_int64(statement, 0) != checksum_of(out->data, out->size))
			r = -EBADMSG;
	}
	sqlite3_reset(statement);
	return r == 0 ? -EBADMSG : r < 0 ? r : 0;
}

int database_verify(struct database *database)
{
	AUTO_CLEAR(buffer) data = { 0 };
	struct record record = { 0 };
	int r = expect(database, "PRAGMA integrity_check(1)", "ok");

	while (r == 0 && (r = database_seek(database, record.key + 1, &record)) > 0)
		r = database_read(database, record.key, &data);
	return r == 0 && database->saw_damage ? -EBADMSG : r;
}

int database_begin(struct database *database)
{
	return execute(database, "BEGIN");
}

int database_put(struct database *database, const struct record *record, const void *data)
{
	const struct sample_range *range = &record->range;
	const uint64_t fields[N_FIELDS] = {
		record->key,
		record->run,
		record->kind,
		record->clock.boot,
		(uint64_t)record->clock.offset_usec,
		range->n_samples,
		range->first_seq,
		range->last_seq,
		range->since_usec,
		range->until_usec,
		record->firing,
		record->size,
	};
	sqlite3_stmt *statement;
	int r;

	if (record->size > RECORD_MAX_BYTES)
		return -EFBIG;
	r = prepare(database, PUT, record->key, &statement);
	if (r < 0)
		return r;
	/* The last field is the data's own length. */
	for (int i = 1; i < N_FIELDS - 1; i++)
		sqlite3_bind_int64(statement, i + 1, (int64_t)fields[i]);
	sqlite3_bind_int(statement, N_FIELDS, checksum_of_fields(fields));
	sqlite3_bind_int(statement, N_FIELDS + 1, checksum_of(data, record->size));
	sqlite3_bind_blob(statement, N_FIELDS + 2, data, (int)record->size, SQLITE_STATIC);
	r = step(database, statement);
	sqlite3_reset(statement);
	return r;
}

int database_delete(struct database *database, uint64_t first_key, uint64_t last_key)
{
	sqlite3_stmt *statement;
	int r;

	r = prepare(database, DELETE, first_key, &statement);
	if (r < 0)
		return r;
	sqlite3_bind_int64(statement, 2, (int64_t)last_key);
	r = step(database, statement);
	sqlite3_reset(statement);
	return r;
}

int database_vacuum(struct database *database, uint64_t n_pages)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "PRAGMA incremental_vacuum(%" PRIu64 ")", n_pages);
	return execute(database, sql);
}

int database_commit(struct database *database)
{
	return execute(database, "COMMIT");
}

void database_rollback(struct database *database)
{
	/* After some errors SQLite has done so already. */
	if (!sqlite3_get_autocommit(database->sqlite))
		execute(database, "ROLLBACK");
}

int database_checkpoint(struct database *database, bool truncate)
{
	int mode = truncate ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART;
	int r = to_errno(database,
	                 sqlite3_wal_checkpoint_v2(database->sqlite, "main", mode, NULL, NULL));

	if (r == 0)
		database->wal_bytes = 0;
	return r;
}

int database_measure(struct database *database, struct database_size *ret)
{
	int64_t n_pages, n_free;
	int r, changed = 0, highest;

	r = query_number(database, "PRAGMA page_count", &n_pages);
	if (r == 0)
		r = query_number(database, "PRAGMA freelist_count", &n_free);
	if (r < 0)
		return r;
	/* What the cache cannot let go of is changed pages. Each takes more there than in the log.
	 */
	if (!sqlite3_get_autocommit(database->sqlite)) {
		sqlite3_db_release_memory(database->sqlite);
		sqlite3_db_status(database->sqlite, SQLITE_DBSTATUS_CACHE_USED, &changed, &highest,
		                  0);
	}
	*ret = (struct database_size){
		.bytes = (uint64_t)n_pages * DATABASE_PAGE_BYTES,
		.free_bytes = (uint64_t)n_free * DATABASE_PAGE_BYTES,
		.wal_bytes = WAL_HEADER_BYTES + database->wal_bytes + (uint64_t)changed,
	};
	return 0;
}
