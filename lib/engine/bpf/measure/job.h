/* What a measurement does off the loop, since each of these blocks. */
#pragma once

#include "counter/poller.h"
#include "engine/bpf/bpf_table.h"
#include "engine/bpf/measure/hooks.h"

enum measure_job_kind {
	/* Makes the first table, and attaches the programs. */
	MEASURE_ATTACH,
	MEASURE_MAKE_TABLE,
	/* Has the programs use another table, and waits until none is adding to the old one. */
	MEASURE_SWITCH_TABLE,
};

struct measure_job;

/* It may take the job's fds. */
typedef void (*measure_job_fn)(void *userdata, struct measure_job *job);

struct measure_request {
	enum measure_job_kind kind;
	/* For attaching. */
	const struct recipe *recipe;
	struct own_programs *own;
	/* Of the table to make. */
	size_t cell_size;
	size_t capacity;
	uint64_t number;
	/* For a switch. */
	int tables_fd, table_fd;
	measure_job_fn done;
	void *userdata;
};

/* It has copies of all that it needs, so the measurement may be freed while it runs. */
struct measure_job {
	struct job job;
	struct measure_request request;
	struct poller *poller;
	struct recipe recipe;
	struct hooks_context context;

	/* 0 or a negative errno. */
	int result;
	struct error error;
	int table_fd;
	int fds[MEASURE_FDS];
};

int measure_job_start(const struct bpf_table *core, struct measure_request request,
                      struct measure_job **ret);

/* There will be no callback. job may be NULL. */
void measure_job_cancel(struct measure_job *job);
