/* The /metrics endpoint. It listens while the config asks for it, and follows reloads. */
#pragma once

#include "api/api.h"

struct prometheus;

/* store may be NULL. */
int prometheus_new(struct manager *manager, const struct api *api, struct store *store,
                   struct prometheus **ret, struct error *error);
void prometheus_free(struct prometheus *prometheus);
DEFINE_AUTO(prometheus, prometheus_free)
