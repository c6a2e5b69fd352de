#include "api/socket.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "base/cleanup.h"

#define SOCKET_GROUP "counterd"
#define SOCKET_MODE 0660
#define LOCK_TRIES 100
#define LOCK_RETRY_USEC 10000

static int make_parents(struct sockaddr_un address, struct error *error)
{
	char *path = address.sun_path;

	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(path, 0755) < 0 && errno != EEXIST)
			return error_set(error, -errno,
			                 "cannot make the directory %s for the socket: %s; choose "
			                 "another place with --socket",
			                 path, strerror(errno));
		*slash = '/';
	}
	return 0;
}

/*
 * Between bind() and listen() a live daemon's socket looks stale, so daemons that start together
 * take turns. Anyone can lock a directory, so the wait is bounded.
 */
static int lock_parent(struct sockaddr_un address)
{
	int fd = open(dirname(address.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	for (int i = 0; fd >= 0 && i < LOCK_TRIES; i++) {
		if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
			break;
		usleep(LOCK_RETRY_USEC);
	}
	return fd;
}

static int remove_stale(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	AUTO_CLOSE int probe = -1;
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, -EEXIST,
		                 "%s exists and is not a socket; remove it, or choose another path "
		                 "with --socket",
		                 path);
	probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* EAGAIN is a listener with a full queue. */
	if (probe >= 0 &&
	    (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	     errno == EAGAIN))
		return error_set(error, -EADDRINUSE,
		                 "another daemon is already listening on %s; stop it, or choose "
		                 "another path with --socket",
		                 path);
	if (errno != ECONNREFUSED || unlink(path) < 0)
		return error_set(
		        error, -errno,
		        "cannot replace the socket %s: %s; choose another path with --socket", path,
		        strerror(errno));
	return 0;
}

static int bind_with_mode(int fd, const struct sockaddr_un *address)
{
	mode_t mask = umask(0777 & ~SOCKET_MODE);
	int r = bind(fd, (const struct sockaddr *)address, sizeof(*address));

	umask(mask);
	return r;
}

static int give_to_group(const char *path)
{
	const struct group *group = getgrnam(SOCKET_GROUP);

	if (!group || lchown(path, (uid_t)-1, group->gr_gid) == 0)
		return 0;
	/* A private daemon of a user outside the group, or in a namespace that does not map it. */
	return errno == EPERM || errno == EINVAL ? 0 : -1;
}

static int listen_on(const struct sockaddr_un *address, struct error *error)
{
	static const char role[] = "entrypoint";
	const char *path = address->sun_path;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool bound = fd >= 0 && bind_with_mode(fd, address) == 0;
	int r;

	if (bound && give_to_group(path) == 0 && listen(fd, SOMAXCONN) == 0) {
		/* Varlink's mark for tools that look for services. Linux 7.0 can store it. */
		lsetxattr(path, "user.varlink", role, strlen(role), 0);
		return TAKE_FD(fd);
	}
	r = error_set(error, -errno, "cannot listen on %s: %s; choose another path with --socket",
	              path, strerror(errno));
	if (bound)
		unlink(path);
	return r;
}

int api_listen(const char *path, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	AUTO_CLOSE UNUSED int lock = -1;
	int r;

	if (length == 0)
		return error_set(error, -EINVAL, "the socket's path is empty");
	if (length >= sizeof(address.sun_path))
		return error_set(
		        error, -ENAMETOOLONG,
		        "the socket's path is too long: %zu bytes, and at most %zu fit: %s", length,
		        sizeof(address.sun_path) - 1, path);
	memcpy(address.sun_path, path, length + 1);
	r = make_parents(address, error);
	if (r < 0)
		return r;
	lock = lock_parent(address);
	r = remove_stale(&address, error);
	return r < 0 ? r : listen_on(&address, error);
}
