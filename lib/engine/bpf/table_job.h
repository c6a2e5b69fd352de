/* What the core does to its table off the loop, since each of these blocks. */
#pragma once

#include "engine/bpf/growth.h"

enum table_job_kind {
	JOB_GROW,
	/* See programs_attach_last(). */
	JOB_REATTACH,
	JOB_LIST_CGROUPS,
	JOB_LIST_TASKS,
};

struct table_job;

/* It may take the job's results. */
typedef void (*table_job_fn)(void *userdata, struct table_job *job);

/* It has copies of the fds that it needs, so the table may be freed while it runs. */
struct table_job {
	struct job job;
	enum table_job_kind kind;
	table_job_fn done;
	void *userdata;
	int fds[2];
	char *mount;

	/* 0 or a negative errno. */
	int result;
	struct growth *growth;
	int link_fd;
	unsigned twin;
};

/* Takes `growth`, which is for JOB_GROW, even on failure. `mount` is for JOB_LIST_CGROUPS. */
int table_job_start(const struct bpf_table *table, enum table_job_kind kind, struct growth *growth,
                    const char *mount, table_job_fn done, void *userdata, struct table_job **ret);

/* There will be no callback. job may be NULL. */
void table_job_cancel(struct table_job *job);
