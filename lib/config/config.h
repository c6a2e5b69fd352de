/*
 * Config files, read into set descriptions. Reading opens no counter, and may run on any one
 * thread.
 */
#pragma once

#include "config/problem.h"
#include "config/set_config.h"

#define CONFIG_SET_LIMIT 1024
#define DEFAULT_STORE_MAX_BYTES (UINT64_C(1) << 30)

struct config {
	struct set_config **sets;
	size_t n_sets;

	/* A numeric "ADDRESS:PORT" or "[ADDRESS]:PORT", or NULL when off. */
	char *prometheus;
	struct origin prometheus_origin;
	/* Also those that only a set opened by a client would call for. */
	bool keep_capabilities;
	struct origin keep_capabilities_origin;

	/* An absolute path, or NULL: it is off, or not given and so without an origin. */
	char *store;
	struct origin store_origin;
	uint64_t store_max_bytes;
	struct origin store_max_origin;
	/* As it was given to config_load(), for whoever looks up events later; or -1. */
	int tracefs_fd;
};

/*
 * Reads that file alone or, given NULL, the system's counterd.conf and conf.d. A wrong config is
 * -EINVAL, with every mistake added to `problems`. tracefs_fd is for event_catalog_lend_tracefs(),
 * or -1.
 */
int config_load(const char *path, int tracefs_fd, struct config **ret,
                struct problem_list *problems);

/* Likewise for contents in memory. `name` is for messages. */
int config_parse(const char *name, const char *data, size_t size, struct event_catalog *catalog,
                 struct config **ret, struct problem_list *problems);

void config_free(struct config *config);
DEFINE_AUTO(config, config_free)
