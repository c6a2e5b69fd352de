/* What a store of history says that it holds. */
#pragma once

#include "history/block.h"

/* For what a person should hear of once, such as a damaged file. priority is syslog's. */
typedef void (*history_notice_fn)(void *userdata, int priority, const char *message);

/* Why a set has nothing older. */
enum history_limit {
	LIMIT_START,
	LIMIT_KEEP,
	LIMIT_STORE_MAX,
	LIMIT_DAMAGE,
	/* Only of a saved file: the daemon had, or once had, more than was saved. */
	LIMIT_FILE,
};

/* The samples of one set that have one epoch, generation and clock. It may have holes. */
struct history_run {
	/* They rise in the order in which the runs were recorded, and are never used again. */
	uint64_t id;
	struct layout *layout;
	struct wall_clock clock;
	struct sample_range tiers[TIER_COUNT];
};

struct stored_set {
	const char *name;
	uint64_t keep_usec;
	/* Oldest first. There is at least one. */
	const struct history_run *runs;
	size_t n_runs;
	/* For its ticks, and for its summaries. */
	enum history_limit tick_limit, limit;
};

/* A record of set/alert_record.h. */
struct stored_alert {
	const char *set;
	/* The records of one epoch have rising numbers, from 1. There may be gaps. */
	const char *epoch;
	uint64_t number;
	/* Shared by the records of one firing: the number of its first. It has an index. */
	uint64_t firing;
	struct wall_clock clock;
	uint64_t time_usec;
	/* The rest of it, as history/alert_json.h has it. */
	const char *json;
};

/* The alerts of one set that have one epoch and clock. The set need not have any samples. */
struct alert_run {
	/* They rise in the order in which the runs were recorded, and are never used again. */
	uint64_t id;
	const char *set;
	const char *epoch;
	struct wall_clock clock;
	/* The seqs are their numbers, and the times those of the first and the last. */
	struct sample_range range;
};
