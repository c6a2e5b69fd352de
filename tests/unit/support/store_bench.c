#include "support/store_bench.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <sqlite3.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "support/test.h"

static struct store_bench *watched;

static ssize_t watch_write(int fd, const void *data, size_t size, off_t offset)
{
	int code =
	        watched->before_write ? watched->before_write(watched, fd, data, size, offset) : 0;
	ssize_t written;

	watched->n_writes++;
	if (code != 0) {
		errno = code;
		return -1;
	}
	written = pwrite(fd, data, size, offset);
	code = errno;
	watched->written_bytes += size;
	/* Only a write that reaches into another block can make the folder grow. */
	if (watched->measuring &&
	    (offset == 0 || (offset - 1) / 4096 != (offset + written - 1) / 4096)) {
		uint64_t bytes = store_bench_bytes(watched);
		size_t n_fds = count_fds();

		watched->peak_bytes = MAX(watched->peak_bytes, bytes);
		watched->peak_fds = MAX(watched->peak_fds, n_fds);
	}
	errno = code;
	return written;
}

int store_bench_setup(void **state)
{
	struct store_bench *bench = calloc(1, sizeof(*bench));
	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

	if (!bench)
		return -1;
	*state = watched = bench;
	bench->max_bytes = 1024 * MIB;
	make_folder(bench->top);
	snprintf(bench->folder, sizeof(bench->folder), "%s/store", bench->top);
	/* It uses one of them, depending on how it was built. */
	return vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)watch_write) ||
	       vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)watch_write);
}

int store_bench_teardown(void **state)
{
	struct store_bench *bench = *state;

	bench->before_write = NULL;
	store_bench_wipe(bench);
	remove_folder(bench->top);
	free(bench);
	return 0;
}

void store_bench_notice(void *bench, UNUSED int priority, const char *message)
{
	buffer_printf(&((struct store_bench *)bench)->notices, "%s\n", message);
}

void store_bench_close(struct store_bench *bench)
{
	history_store_close(TAKE_PTR(bench->store));
}

void store_bench_open(struct store_bench *bench)
{
	store_bench_close(bench);
	if (history_store_open(bench->folder, bench->max_bytes, store_bench_notice, bench,
	                       &bench->store, &bench->error) < 0)
		fail_msg("%s", bench->error.message);
}

int store_bench_open_file(struct store_bench *bench, const char *path)
{
	store_bench_close(bench);
	return history_store_open_file(path, store_bench_notice, bench, &bench->store,
	                               &bench->error);
}

void store_bench_wipe(struct store_bench *bench)
{
	store_bench_close(bench);
	remove_folder(bench->folder);
	buffer_clear(&bench->notices);
}

void store_bench_start(struct store_bench *bench, struct story_plan plan, size_t n_commits)
{
	store_bench_wipe(bench);
	bench->story = story_get(plan);
	store_bench_open(bench);
	story_play(&bench->story, bench->store, 1, n_commits);
}

uint64_t store_bench_last_seq(const struct store_bench *bench, const char *set, const char *epoch)
{
	const struct stored_set *stored = history_store_find_set(bench->store, set);
	uint64_t seq = 0;

	for (size_t i = 0; stored && i < stored->n_runs; i++)
		if (strcmp(stored->runs[i].layout->epoch, epoch) == 0)
			seq = MAX(seq, stored->runs[i].tiers[TIER_TICKS].last_seq);
	return seq;
}

void store_bench_wait(struct store_bench *bench, uint64_t usec)
{
	const struct story_commit *last = &bench->story.commits[bench->story.plan.n_commits];
	int r;

	do
		r = history_store_maintain(bench->store, last->clock, last->time_usec + usec, NULL);
	while (r > 0);
	assert_ok(r);
}

uint64_t store_bench_bytes(const struct store_bench *bench)
{
	AUTO_CLOSEDIR DIR *directory = opendir(bench->folder);
	const struct dirent *entry;
	struct stat status;
	uint64_t bytes = 0;

	while (directory && (entry = readdir(directory)))
		if (strcmp(entry->d_name, "..") != 0 &&
		    fstatat(dirfd(directory), entry->d_name, &status, 0) == 0)
			bytes += (uint64_t)MAX(status.st_size, status.st_blocks * 512);
	return bytes;
}

size_t count_fds(void)
{
	struct pollfd fds[40];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = (struct pollfd){ .fd = (int)i };
	assert_true(poll(fds, ARRAY_SIZE(fds), 0) >= 0);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		count += !(fds[i].revents & POLLNVAL);
	return count;
}

static glob_t list(const char *folder, const char *pattern)
{
	char whole[PATH_MAX];
	glob_t found;

	snprintf(whole, sizeof(whole), "%s/%s", folder, pattern);
	if (glob(whole, 0, NULL, &found) != 0)
		fail_msg("nothing matches %s", whole);
	return found;
}

void store_bench_find(const struct store_bench *bench, const char *pattern, bool last,
                      char path[static PATH_MAX])
{
	glob_t found = list(bench->folder, pattern);

	snprintf(path, PATH_MAX, "%s", found.gl_pathv[last ? found.gl_pathc - 1 : 0]);
	globfree(&found);
}

uint64_t digest_of_folder(const char *folder)
{
	glob_t found = list(folder, "*");
	uint64_t digest = DIGEST_INITIAL;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_CLEAR(buffer) data = read_whole(found.gl_pathv[i]);

		buffer_add_string(&data, found.gl_pathv[i]);
		digest = digest_add(digest, data.data, data.size);
	}
	globfree(&found);
	return digest;
}

void copy_folder(const char *from, const char *to)
{
	glob_t found = list(from, "*");

	remove_folder(to);
	assert_ok(mkdir(to, 0700));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_CLEAR(buffer) data = read_whole(found.gl_pathv[i]);
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s%s", to, found.gl_pathv[i] + strlen(from));
		write_whole(path, data.data, data.size);
	}
	globfree(&found);
}

void make_folder(char path[static FOLDER_SIZE])
{
	snprintf(path, FOLDER_SIZE, "%s/counterd-store-XXXXXX",
	         access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
	assert_non_null(mkdtemp(path));
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
                      UNUSED struct FTW *place)
{
	return remove(path);
}

void remove_folder(const char *folder)
{
	assert_true(nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT);
}

struct buffer read_whole(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buffer data = { 0 };
	struct stat status;

	assert_ok(fstat(fd, &status));
	assert_int_equal(
	        read(fd, buffer_reserve(&data, (size_t)status.st_size), (size_t)status.st_size),
	        status.st_size);
	data.size = (size_t)status.st_size;
	return data;
}

void write_whole(const char *path, const void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_int_equal(write(fd, data, size), size);
}

void run_sql(const char *path, const char *sql)
{
	sqlite3 *sqlite;

	assert_ok(sqlite3_open(path, &sqlite));
	assert_ok(sqlite3_exec(sqlite, sql, NULL, NULL, NULL));
	assert_ok(sqlite3_close(sqlite));
}
