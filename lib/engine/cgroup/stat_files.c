#include "engine/cgroup/stat_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "target/cgroup/cgroup_mount.h"

/* An io.stat of some 10,000 devices. */
#define FILE_LIMIT ((size_t)1 << 20)

static const struct {
	const char *of_cgroup, *of_machine;
} pressure_files[CGROUP_STAT_COUNT] = {
	[CGROUP_CPU_STALL] = { "cpu.pressure", "/proc/pressure/cpu" },
	[CGROUP_MEMORY_STALL] = { "memory.pressure", "/proc/pressure/memory" },
	[CGROUP_IO_STALL] = { "io.pressure", "/proc/pressure/io" },
};

void counter_list_clear(struct counter_list *list)
{
	free(list->counters);
	*list = (struct counter_list){ 0 };
}

HOT int counter_list_add(struct counter_list *list, struct cgroup_counter counter)
{
	if (ARRAY_RESERVE(list->counters, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->counters[list->count++] = counter;
	return 0;
}

static HOT int open_cgroup(const struct stat_files *files, const char *path)
{
	char full[PATH_MAX];
	int fd;

	if (!files->mount)
		return -ENOENT;
	if (snprintf(full, sizeof(full), "%s/%s", files->mount, path) >= (int)sizeof(full))
		return -ENAMETOOLONG;
	fd = open(full, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static HOT int read_text(struct stat_files *files, int dir_fd, const char *name)
{
	int r;

	buffer_reset(&files->text);
	r = file_read(dir_fd, name, FILE_LIMIT, &files->text);
	/* With psi=0, some kernels have the files and refuse to read them. */
	return r == -EOPNOTSUPP ? -ENOENT : r;
}

static bool is_shortage(int error)
{
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE;
}

int stat_files_init(struct stat_files *files)
{
	AUTO_CLOSE int root = -1;
	int r = cgroup_mount_find(&files->mount, NULL);

	if (r == 0)
		r = root = open_cgroup(files, ".");
	files->has_root = r >= 0 && faccessat(root, "cgroup.events", F_OK, 0) < 0;
	return is_shortage(r) ? r : 0;
}

void stat_files_clear(struct stat_files *files)
{
	free(TAKE_PTR(files->mount));
	buffer_clear(&files->text);
}

static int read_at_mount(struct stat_files *files, const char *name)
{
	AUTO_CLOSE int root = open_cgroup(files, ".");

	return root < 0 ? root : read_text(files, root, name);
}

static int find_controller(struct stat_files *files, const char *name)
{
	int r = read_at_mount(files, "cgroup.controllers");

	for (char *rest = files->text.data; r == 0 && rest;)
		if (strcmp(strsep(&rest, " \n"), name) == 0)
			return 0;
	return r ?: -ENOENT;
}

#define NO_CONTROLLER(name)                                                                        \
	"the " name " controller is not on cgroup2 here; if cgroup v1 has it, boot with "          \
	"systemd.unified_cgroup_hierarchy=1"

int stat_files_check(struct stat_files *files, enum cgroup_stat stat, bool whole_machine,
                     const char **ret_why)
{
	const char *why;
	int r = -ENOENT;

	if (pressure_files[stat].of_cgroup) {
		why = "the kernel keeps no pressure figures; boot with psi=1 (CONFIG_PSI)";
		r = read_text(files, AT_FDCWD, pressure_files[stat].of_machine);
		if (r == -ENOENT && !whole_machine)
			r = read_at_mount(files, pressure_files[stat].of_cgroup);
	} else if (whole_machine && stat == CGROUP_THROTTLED) {
		why = "the kernel has no such figure for the whole machine; use by = cgroup";
	} else if (whole_machine && !files->has_root) {
		why = "the machine's root cgroup is not visible here; mount the host's cgroup2, or "
		      "name a cgroup";
	} else if (stat == CGROUP_THROTTLED) {
		why = NO_CONTROLLER("cpu");
		r = find_controller(files, "cpu");
	} else {
		why = NO_CONTROLLER("io");
		r = find_controller(files, "io");
	}
	if (is_shortage(r))
		return r;
	*ret_why = r == -ENOENT ? why : NULL;
	return 0;
}

const char *stat_files_explain(enum cgroup_stat stat, int error)
{
	if (error == -EACCES)
		return "their files may not be read; run as root or with CAP_DAC_READ_SEARCH";
	if (error != -ENOENT)
		return NULL;
	if (pressure_files[stat].of_cgroup)
		return "their pressure files are turned off; write 1 to cgroup.pressure";
	return "the io controller is not enabled for them; set IOAccounting=yes in the unit, or "
	       "write +io to the parent's cgroup.subtree_control";
}

/* The number after the first `key`, in nanoseconds. */
static HOT bool find_usec(const struct buffer *text, const char *key, uint64_t *ret)
{
	const char *found = strstr(text->data, key);

	if (found)
		*ret = strtoull(found + strlen(key), NULL, 10) * NSEC_PER_USEC;
	return found;
}

/* A controller that is turned off and on again begins at 0, in files with new inodes. */
static HOT uint64_t inode_of(int dir_fd, const char *name)
{
	struct stat status;

	return fstatat(dir_fd, name, &status, 0) < 0 ? 0 : status.st_ino;
}

static HOT int read_throttled(struct stat_files *files, int dir_fd, struct counter_list *list)
{
	struct cgroup_counter counter = { .stat = CGROUP_THROTTLED };
	int r = read_text(files, dir_fd, "cpu.stat");

	/* Without the line, the cgroup has no cpu.max either, so 0 is true. */
	if (r < 0 || !find_usec(&files->text, "\nthrottled_usec ", &counter.value) ||
	    counter.value == 0)
		return r;
	counter.inode = inode_of(dir_fd, "cpu.max");
	return counter_list_add(list, counter);
}

static HOT int read_pressure(struct stat_files *files, int dir_fd, const char *name,
                             enum cgroup_stat stat, struct counter_list *list)
{
	struct cgroup_counter counter = { .stat = stat };
	int r = read_text(files, dir_fd, name);

	if (r < 0)
		return r;
	/* The line `some` comes first. */
	return find_usec(&files->text, " total=", &counter.value) ? counter_list_add(list, counter)
	                                                          : -EBADMSG;
}

/* By words and not by lines: Linux 5.15 puts an idle device on the line of the next. */
static HOT int read_io(struct stat_files *files, int dir_fd, struct counter_list *list)
{
	struct cgroup_counter counter = { 0 };
	int r = read_text(files, dir_fd, "io.stat");

	if (r < 0 || files->text.size == 0)
		return r;
	counter.inode = inode_of(dir_fd, "io.stat");
	for (char *rest = files->text.data; r == 0 && rest;) {
		char *word = strsep(&rest, " \n"), *end;
		unsigned long major = strtoul(word, &end, 10);

		if (*end == ':')
			counter.device = makedev(major, strtoul(end + 1, NULL, 10));
		if ((*word != 'r' && *word != 'w') || strncmp(word + 1, "bytes=", 6) != 0)
			continue;
		counter.stat = *word == 'r' ? CGROUP_READ_BYTES : CGROUP_WRITE_BYTES;
		counter.value = strtoull(word + 7, NULL, 10);
		if (counter.value > 0)
			r = counter_list_add(list, counter);
	}
	return r;
}

/* A path that was made again is another cgroup. */
static HOT int open_by_id(const struct stat_files *files, const char *path, uint64_t id)
{
	AUTO_CLOSE int fd = open_cgroup(files, path);
	struct stat status;

	if (fd < 0)
		return fd == -ENOENT ? -ENODEV : fd;
	if (fstat(fd, &status) < 0)
		return -errno;
	return status.st_ino == id ? TAKE_FD(fd) : -ENODEV;
}

HOT void stat_files_read(struct stat_files *files, const char *path, uint64_t id, unsigned stats,
                         struct stat_reading *reading)
{
	AUTO_CLOSE int fd = path ? open_by_id(files, path, id) : open_cgroup(files, ".");
	struct counter_list *list = &reading->list;
	int io_result = 0;

	list->count = 0;
	if (stats & IO_STATS)
		io_result = fd < 0 ? fd : read_io(files, fd, list);
	for (enum cgroup_stat stat = 0; stat < CGROUP_STAT_COUNT; stat++) {
		int r;

		if (!(stats & STAT_BIT(stat)))
			continue;
		if (STAT_BIT(stat) & IO_STATS)
			r = io_result;
		else if (!path)
			r = read_pressure(files, AT_FDCWD, pressure_files[stat].of_machine, stat,
			                  list);
		else if (fd < 0)
			r = fd;
		else if (stat == CGROUP_THROTTLED)
			r = read_throttled(files, fd, list);
		else
			r = read_pressure(files, fd, pressure_files[stat].of_cgroup, stat, list);
		/* It may have been removed since its directory was opened. */
		if (r == -ENOENT && path && !inode_of(fd, "cgroup.procs"))
			r = -ENODEV;
		reading->results[stat] = r;
	}
}
