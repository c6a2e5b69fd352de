#include "service/activation.h"

#include <stdbool.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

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
