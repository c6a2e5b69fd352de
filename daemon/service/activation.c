#include "service/activation.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "service/log.h"

int activation_for_each(int (*visit)(void *userdata, const char *name, int fd), void *userdata)
{
	char **names = NULL;
	int count = sd_listen_fds_with_names(false, &names);
	int r = count < 0 ? count : 0;

	for (int i = 0; i < count; i++) {
		if (r >= 0)
			r = visit(userdata, names[i], SD_LISTEN_FDS_START + i);
		free(names[i]);
	}
	free(names);
	return r;
}

struct search {
	int fd;
	/* The name of a listening socket that is not ours. */
	char stray[256];
};

static int find_socket(void *userdata, const char *name, int fd)
{
	struct search *search = userdata;

	if (strcmp(name, ACTIVATION_SOCKET_NAME) != 0) {
		if (sd_is_socket(fd, AF_UNSPEC, 0, 1) > 0)
			snprintf(search->stray, sizeof(search->stray), "%s", name);
		return 0;
	}
	if (search->fd >= 0 || sd_is_socket(fd, AF_UNIX, SOCK_STREAM, 1) <= 0)
		return -ENOTSOCK;
	search->fd = fd;
	return 0;
}

int activation_take_socket(struct error *error)
{
	struct search search = { .fd = -ENOENT };
	int r = activation_for_each(find_socket, &search);

	if (r == -ENOTSOCK)
		return error_set(error, r,
		                 "the socket unit must pass exactly one listening unix stream "
		                 "socket named " ACTIVATION_SOCKET_NAME
		                 "; give it one ListenStream= with a path, and no Accept=yes");
	if (r < 0)
		return error_set(error, r, "cannot take the fds that $LISTEN_FDS announces: %s",
		                 strerror(-r));
	if (*search.stray && search.fd < 0)
		return error_set(error, -EINVAL,
		                 "the socket that was passed is named \"%s\"; set "
		                 "FileDescriptorName=" ACTIVATION_SOCKET_NAME " in its unit",
		                 search.stray);
	/* A later version may have stored it, and that must not keep this one from starting. */
	if (*search.stray)
		log_warning("not serving the socket named \"%s\", only the one "
		            "named " ACTIVATION_SOCKET_NAME,
		            search.stray);
	return search.fd;
}
