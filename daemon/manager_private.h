/* What the files of the manager share: manager.c, reload.c and keeper.c. */
#pragma once

#include "base/hash.h"
#include "manager.h"

struct manager {
	struct poller *poller;
	struct host *host;
	const char *config_path;
	struct config *config;
	/* One for each set of the config, in its order. */
	struct set **sets;

	struct manager_listener *listeners;
	struct keeper *keeper;
	unsigned n_pauses;
	/* The sets have been ready once. */
	bool started;
	/* New sets are running, and listeners have yet to hear that they are ready. */
	bool settling;
	struct event *settle_event;

	/* The reload in progress, and whether and for whom another is to follow. */
	struct reload *reload;
	bool reload_wanted;
	struct reload_request *requests;

	uint64_t start_usec;
	uint64_t failed_reloads;
	/* Of sets that have been removed. */
	uint64_t past_late_ticks;
};

/* The sets' userdata is the manager. */
extern const struct set_ops manager_set_ops;

/* Calls a member of every listener that has it. */
#define MANAGER_TELL(manager, member, ...)                                                         \
	do {                                                                                       \
		struct manager_listener *each_;                                                    \
		DL_FOREACH ((manager)->listeners, each_)                                           \
			if (each_->member)                                                         \
				each_->member(each_, ##__VA_ARGS__);                               \
	} while (0)

/* Waits for the sets to be ready, then stores their state and tells listeners and requesters. */
void manager_settle(struct manager *manager);

/* The sets have settled: answers the reload in progress, if any, and begins the next. */
void reload_settled(struct manager *manager);

/* For a manager that is going away. */
void reload_abandon(struct manager *manager);
