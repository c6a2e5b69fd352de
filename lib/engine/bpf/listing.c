#include "engine/bpf/listing.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/hash.h"

/* A cgroup that has an account, and whose children are still to be listed. */
struct directory {
	struct directory *prev, *next;
	uint64_t id;
	char path[];
};

struct walk {
	int edit_fd;
	struct directory *queue;
};

static int add(struct walk *walk, const struct directory *parent, const char *name, uint64_t id)
{
	size_t size = (parent ? strlen(parent->path) + 1 : 0) + strlen(name) + 1;
	struct directory *directory;
	int r;

	/* Below this, the programs give accounts to the cgroups in which something runs. */
	if (size > PATH_MAX)
		return 0;
	directory = malloc(sizeof(*directory) + size);
	if (!directory)
		return -ENOMEM;
	directory->id = id;
	snprintf(directory->path, size, "%s%s%s", parent ? parent->path : "", parent ? "/" : "",
	         name);
	DL_APPEND(walk->queue, directory);
	r = bpf_command(walk->edit_fd, COMMAND_ADD_CGROUP, id, parent ? parent->id : 0,
	                parent ? name : ".");
	return r == -ENOSPC ? 0 : r;
}

static int list(struct walk *walk, const struct directory *directory)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	struct stat status = { 0 };
	int r = stat(directory->path, &status) < 0 ? -errno : 0;

	if (r == -EACCES)
		return 0;
	if (r < 0 && r != -ENOENT && r != -ENODEV)
		return r;
	/* It has been removed, perhaps before there was an account to end. */
	if (r < 0 || status.st_ino != directory->id)
		return bpf_command(walk->edit_fd, COMMAND_END, directory->id, 0, NULL);
	/* Two links mean no subdirectory, which saves reading some fifty file names. */
	if (status.st_nlink == 2)
		return 0;
	dir = opendir(directory->path);
	if (!dir)
		return errno == EACCES || errno == ENOENT || errno == ENODEV ? 0 : -errno;
	/* If it has been made again meanwhile, the programs have seen all that is in it. */
	if (fstat(dirfd(dir), &status) < 0 || status.st_ino != directory->id)
		return 0;
	for (const struct dirent *entry; r == 0 && (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			r = add(walk, directory, entry->d_name, entry->d_ino);
	return r;
}

int listing_add_cgroups(int edit_fd, const char *mount)
{
	struct walk walk = { .edit_fd = edit_fd };
	struct stat status;
	int r = stat(mount, &status) < 0 ? -errno : add(&walk, NULL, mount, status.st_ino);

	while (walk.queue) {
		struct directory *directory = walk.queue;

		DL_DELETE(walk.queue, directory);
		r = r ?: list(&walk, directory);
		free(directory);
	}
	return r;
}

int listing_end_removed(const struct accounts *accounts, const char *mount)
{
	AUTO_CLOSE int fd = mount ? open(mount, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	int r = mount && fd < 0 ? -errno : 0;

	for (const struct account *account = accounts->list; mount && r == 0 && account;
	     account = account->next) {
		struct stat status;

		/* One that the programs have seen being made may not be in its directory yet. */
		if (!account->path || account->ended ||
		    !(accounts_header(accounts, account)->flags & ACCOUNT_LISTED))
			continue;
		if (fstatat(fd, account->path, &status, 0) < 0 ? errno == ENOENT || errno == ENODEV
		                                               : status.st_ino != account->key)
			r = bpf_command(accounts->table->fds[PROGRAM_EDIT], COMMAND_END,
			                account->key, 0, NULL);
	}
	return r;
}

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

bool listing_sees_all_tasks(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == INITIAL_PID_NAMESPACE;
}

int listing_add_tasks(int link_fd)
{
	AUTO_CLOSE int fd = bpf_iter_create(link_fd);
	char nothing[8];

	if (fd < 0)
		return fd;
	/* The program writes nothing, and one read gets through a million tasks. */
	while (read(fd, nothing, sizeof(nothing)) < 0)
		if (errno != EAGAIN && errno != EINTR)
			return -errno;
	return 0;
}
