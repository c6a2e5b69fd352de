/*
 * What a store must remember beyond its records, since they can all go: each set's `keep` and why
 * it has nothing older, the last run's id, and how long the machine was up. On disk they are one
 * record of JSON.
 */
#pragma once

#include "base/hash.h"
#include "history/store/database.h"
#include "history/stored.h"

/* The newest tick or alert of a set that was dropped, so that it is not stored again. */
struct dropped {
	char epoch[EPOCH_SIZE];
	uint64_t seq;
};

struct set_notes {
	char *name;
	/* 0 if it is not known: then nothing expires. */
	uint64_t keep_usec;
	enum history_limit tick_limit, limit;
	struct dropped tick, alert;
	/* Neither is saved. The notes of a set that is not in use go with its last record. */
	bool in_use, has_records;
	UT_hash_handle hh;
};

/* An *uptime* is on one clock that runs only while the machine is up, through all its boots. */
struct boot_notes {
	uint64_t id;
	/* The uptimes at which it began, and at which it was last seen. */
	int64_t start_usec, end_usec;
	bool has_records;
};

struct damage_notes {
	/* The file's number, and the uptime at which its damage was found. */
	uint64_t number;
	int64_t found_usec;
};

/* Start from { 0 }. */
struct notes {
	uint64_t last_run;
	struct set_notes *sets;
	/* Oldest first. */
	struct boot_notes *boots;
	size_t n_boots, boots_capacity;
	struct damage_notes *damage;
	size_t n_damaged, damage_capacity;
	/* They differ from those on disk in something that matters. */
	bool changed;
};

void notes_clear(struct notes *notes);

struct set_notes *notes_find_set(const struct notes *notes, const char *name);
/* Adds it if need be. NULL when out of memory. */
struct set_notes *notes_get_set(struct notes *notes, const char *name);

/* Notes that the machine was up at that time. A boot that is new comes after all others. */
int notes_see_time(struct notes *notes, struct wall_clock clock, uint64_t time_usec,
                   bool has_records);

/* The uptime of a time that was seen, and the other way round. */
int64_t notes_uptime(const struct notes *notes, struct wall_clock clock, uint64_t time_usec);
uint64_t notes_time(const struct notes *notes, struct wall_clock clock, int64_t uptime_usec);

const struct damage_notes *notes_find_damage(const struct notes *notes, uint64_t number);
int notes_add_damage(struct notes *notes, uint64_t number, int64_t found_usec);

/* Forgets the sets and boots that have no records, and are not in use. */
void notes_prune(struct notes *notes);

/* Into empty notes, which stay so after a failure. -EBADMSG if the text is not ours. */
int notes_parse(struct notes *notes, const struct buffer *text);

/* Within a transaction. */
int notes_put(const struct notes *notes, struct database *database);
