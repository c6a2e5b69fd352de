/* The io.counterd Varlink service. */
#pragma once

#include "manager.h"

struct api;

/*
 * Takes the fd, and serves it once the sets are ready. If path is not NULL, it is removed at the
 * end.
 */
int api_new(struct manager *manager, int listen_fd, const char *path, struct api **ret);

/* Ends all streams. */
void api_free(struct api *api);
DEFINE_AUTO(api, api_free)

size_t api_n_clients(const struct api *api);
