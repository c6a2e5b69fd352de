/* Config files, read into set descriptions. Reading opens no counter, and may run on any one
 * thread. */
#pragma once

#include "config/set_config.h"

/* line is 0 for the file as a whole. */
struct problem {
	char *file;
	unsigned line;
	char *message;
};

/* Start from { 0 }. */
struct problem_list {
	struct problem *problems;
	size_t count;
	size_t capacity;
};

int problem_list_add(struct problem_list *list, struct origin origin, const char *format, ...)
        PRINTF(3, 4);
void problem_list_clear(struct problem_list *list);

/* Appends "FILE:LINE: MESSAGE", safe for a terminal. */
void problem_format(const struct problem *problem, struct buffer *out);

struct config {
	struct set_config **sets;
	size_t n_sets;

	/* A numeric "ADDRESS:PORT" or "[ADDRESS]:PORT", or NULL when off. */
	char *prometheus;
	struct origin prometheus_origin;
};

/*
 * Reads that file alone or, given NULL, the system's counterd.conf and conf.d. A wrong config is
 * -EINVAL, with every mistake added to `problems`.
 */
int config_load(const char *path, struct config **ret, struct problem_list *problems);

/* Likewise for contents in memory. `name` is for messages. */
int config_parse(const char *name, const char *data, size_t size, struct event_catalog *catalog,
                 struct config **ret, struct problem_list *problems);

void config_free(struct config *config);
DEFINE_AUTO(config, config_free)
