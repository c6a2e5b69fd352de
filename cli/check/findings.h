/* What `check` learns of a config by opening its sets in this process. */
#pragma once

#include "config/config.h"
#include "options.h"
#include "set/set.h"

struct set_finding {
	struct set *set;
	struct set_status status;
	/* What the set allocated for the rows that it has now, BPF maps included. */
	uint64_t working_bytes;
	/* What its history grows to if they are all busy, and how far back that reaches. */
	uint64_t history_bytes;
	uint64_t history_usec;
	/* What `keep` takes on disk if they are all busy, were there no store-max. */
	uint64_t disk_bytes;
	/* Its series and its share of a page, if it is served to Prometheus. */
	uint64_t prometheus_bytes;
	/* Empty unless it interrupts a nohz_full CPU. */
	struct error nohz_full;
};

static inline uint64_t set_finding_bytes(const struct set_finding *finding)
{
	return finding->working_bytes + finding->history_bytes + finding->prometheus_bytes;
}

/* Start from { 0 }. */
struct findings {
	/* NULL if it has mistakes. */
	struct config *config;
	/* Those mistakes, or else the sets and events that failed. */
	struct problem_list problems;

	struct poller *poller;
	struct host *host;
	struct set_finding *sets;
	size_t n_sets;
	size_t fds;
	uint64_t memory_bytes;
	/* The part of it that is in the kernel. */
	uint64_t bpf_bytes;
	/* The part that is for Prometheus: that of the sets, and a socket's buffer. */
	uint64_t prometheus_bytes;
	uint64_t disk_bytes;
};

/* Opens the config's sets. They stay open together, so that they share one budget of fds. */
int findings_gather(struct findings *findings);
void findings_clear(struct findings *findings);

/* As set_event_status(), but for a set that is really counting. */
struct event_status findings_event_status(const struct set *set, size_t event);

/* On standard output. The table leaves the problems out. */
int findings_print(const struct findings *findings, enum format format);
