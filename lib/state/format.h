/*
 * The format of what a set saves for its successor. The version also stands for all else that one
 * process leaves for the next: fd bundles, state files, and the state of the Prometheus endpoint.
 *
 * Version 2 is a run of sections, each a tag, a length and that many bytes. A reader skips the tags
 * that it does not know, so something new gets a section of its own and needs no new version. Raise
 * the version only to change what an existing section means, keep a decoder for every released
 * version, and add a recording to tests/state.
 */
#pragma once

#include "base/snapshot.h"

#define STATE_VERSION 2

static inline bool state_version_is_known(uint64_t version)
{
	return version >= 1 && version <= STATE_VERSION;
}

/* The numbers are part of the format. */
enum state_section {
	SECTION_SET = 1,
	SECTION_ALERTS = 2,
	SECTION_HISTORY = 3,
	SECTION_ENGINE = 4,
	/* It comes before the sections that have something for each column. */
	SECTION_COLUMNS = 5,
	SECTION_ROWS = 6,
	SECTION_CPU_ROWS = 7,
	SECTION_ONLINE_CPUS = 8,
	SECTION_TARGETS = 9,
	SECTION_WATCH = 10,
	SECTION_UPROBE_WATCH = 11,
	SECTION_VIEW = 12,
	/* These two are the BPF core's. There is one of the second for each shared counter. */
	SECTION_CORE = 13,
	SECTION_SHARED_COUNTER = 14,
	SECTION_TRACEPOINTS = 15,
	/* Only for a plan with hardware or uncore events. */
	SECTION_PMU_COLUMNS = 16,
	/* The BPF core's, one for each measurement; and what a view has read of those. */
	SECTION_MEASUREMENT = 17,
	SECTION_MEASURE_FEEDS = 18,
	/* The parts and buckets of the tallies in SECTION_ROWS, which comes before it. */
	SECTION_BREAKDOWNS = 19,
	/* The last readings for the cgroup-* events. It holds numbers of enum cgroup_stat. */
	SECTION_CGROUP_STATS = 20,
	/* Of a view with measure feeds. */
	SECTION_ENDED_OWNERS = 21,
	/* The windows of alerts, and the names of their rows. Only for a set with alerts. */
	SECTION_ALERT_DETAILS = 22,
	/* These two are in the states of the Prometheus endpoint. */
	SECTION_SERIES = 23,
	SECTION_SCRAPERS = 24,
	/* The history of a set's alerts: what fires now, and the records. */
	SECTION_ALERT_FIRINGS = 25,
	SECTION_ALERT_RING = 26,
};

/* End it with snapshot_end_section(). */
static inline size_t state_begin_section(struct buffer *out, enum state_section tag)
{
	snapshot_put(out, tag);
	return snapshot_begin_section(out);
}

enum {
	ENGINE_ENABLED = 1,
	ENGINE_PAUSED = 2,
	ENGINE_WAS_ENABLED = 4,
	ENGINE_WAS_UNPAUSED = 8,
	ENGINE_MATCHED = 16,
	ENGINE_ROWS_INCOMPLETE = 32,
};

enum {
	/* In no sample: it is pending or, if it has gone, a sample has shown that. */
	ROW_STATE_HIDDEN = 1,
	ROW_STATE_GONE = 2,
	ROW_STATE_CUT_SHORT = 4,
	ROW_STATE_OMITTED = 8,
	/* It is also hidden, so that a reader which knows of no remainder drops it. */
	ROW_STATE_REMAINDER = 16,
};

enum {
	TALLY_SERVED = 1,
	TALLY_HAS_TOTAL = 2,
	TALLY_ESTIMATED = 4,
	/* Five more words follow. Just after a tick, which is when most are saved, all are 0. */
	TALLY_UNDER_WAY = 8,
	TALLY_INCOMPLETE = 16,
	TALLY_WITHHELD = 32,
};

enum {
	BREAKDOWN_HAS_DELTAS = 1,
	BREAKDOWN_SAMPLED = 2,
	BREAKDOWN_ESTIMATED = 4,
};

enum {
	GROUP_READ_TOGETHER = 1,
	GROUP_HARDWARE = 2,
	GROUP_ENABLED = 4,
	GROUP_INTERRUPTED = 8,
	GROUP_PINNED = 16,
};

/* In place of a column, for a group's members that count none. */
#define MEMBER_LEADER UINT64_MAX
#define MEMBER_CLOCK (UINT64_MAX - 1)
