/*
 * Within this folder: the processes that a watch follows, in families.
 *
 * The head of a family is a target. Its members are the descendants that inherited its counters,
 * which are never reported, and keep it from ending. A descendant that has not inherited them heads
 * a family of its own. Only an outermost watch has members.
 */
#pragma once

#include "base/hash.h"
#include "target/proc.h"
#include "target/watch.h"

/* Of a head. The numbers are in saved state. */
enum family_state {
	/* Never reported, so nobody can have opened counters on it. */
	FAMILY_NEW,
	/* It has no counters to inherit. */
	FAMILY_BARE,
	/* Counters are being opened. Members are only held until it is known who inherited them. */
	FAMILY_ATTACHING,
	/* They are open, and the forks made until then have still to be heard of. */
	FAMILY_JUDGING,
	FAMILY_ATTACHED,
	FAMILY_STATE_COUNT,
};

/* A place in one of a watch's queues. */
struct process_link {
	struct process_link *prev, *next;
	uint64_t usec;
};

struct process {
	struct target target;
	struct process_watch *watch;
	/* Itself for a head. */
	struct process *head;
	/* Among the heads, or among the head's members. */
	struct process *prev, *next;
	/* By pid. A dead head leaves the table, and stays for as long as it has members. */
	UT_hash_handle hh;
	bool in_table;

	/* Its children belong to the set if born from this time on, but for the `elders`. */
	uint64_t since_usec;
	/* Children known to be older, where start times are too coarse to tell; and as of when. */
	struct thread_map elders;
	uint64_t elders_usec;
	/* A fork of this pid from before this time is old news; a later one is another process. */
	uint64_t seen_usec;
	/* As in struct proc_stat, to know its orphans by. */
	uint64_t stack;
	pid_t session;

	/* Of a member: the head's child that it descends from or is, and that one's birth. */
	pid_t origin;
	uint64_t origin_usec;

	enum family_state state;
	struct process *members;
	/* While attaching, the roster in use. Then when it was last listed, and what that found. */
	struct roster *roster;
	uint64_t listed_usec;
	struct thread_map uncovered;

	bool dead;
	/* Its leader is a zombie, so the exit of any thread may be its end. */
	bool leaderless;
	bool in_scan;
	bool uids_differ, gids_differ;
	bool detached;
	/* 0 until `appeared`. */
	uint64_t reported_usec;
	struct poller_item pidfd;
	struct process_link to_report, to_settle;
};

/* Start from { 0 }. */
struct families {
	struct process *by_pid;
	struct process *heads;
};

/* The processes must have no pidfds. */
void families_clear(struct families *families);

struct process *families_find(const struct families *families, pid_t pid);

/* A new head. The pid must not be in the table. NULL when out of memory. */
struct process *families_add(struct families *families, const struct proc_stat *stat);

/* Frees the pid for another process. */
void families_forget(struct families *families, struct process *process);

/* Frees a process that has no members. */
void families_remove(struct families *families, struct process *process);

/* Makes a process that has no members a member of `head`, or given itself, a head. */
void families_move(struct families *families, struct process *process, struct process *head);

/* Puts a new head in the family of its parent, if it may have inherited counters from it. */
void families_descend(struct families *families, struct process *child,
                      const struct process *parent, uint64_t born_usec);

/* The likely ancestor of a process whose parent has died unseen, or NULL. */
struct process *families_find_kin(const struct families *families, const struct proc_stat *orphan);

/* Whether the orphan may be a copy of it, where there is only the name to go by. */
bool process_is_namesake(const struct process *kin, const struct proc_stat *orphan);

/* Once the head's counters are open: whether a member has them. */
bool process_has_inherited(const struct process *member);

/* Adds the heirs of an attached head. Forks from `unheard_usec` on may be unknown as yet. */
int families_list_heirs(const struct families *families, const struct process *head,
                        uint64_t unheard_usec, struct roster *roster);

void families_save(const struct families *families, struct buffer *out);
int families_load(struct families *families, struct snapshot *in);
