/*
 * A process that does exactly what it is told, so that a test can assert a count to the event.
 * main.c lists the commands. Any failure ends the process with a message.
 */
#pragma once

#include <stdint.h>
#include <time.h>

/* Where a task takes commands from, and where it answers. */
struct channel {
	int in;
	int out;
};

/* `words` are the arguments, ended by NULL. The result is the number in the reply. */
typedef uint64_t command_fn(char **words);

/* main.c */
__attribute__((noreturn)) void die(const char *what);
uint64_t number(const char *word);
uint64_t command_run(char **words);
/* Answers with the caller's tid, then serves commands until the channel closes. */
void channel_serve(struct channel channel);
struct channel channel_current(void);
void channel_reply(uint64_t value);

/* actions.c */
command_fn do_getppid, do_faults, do_writes, do_occur, do_address, do_stores, do_calls, do_loop,
        do_pin, do_name, do_renames, do_sleep, do_bursts, do_exec, do_exit, do_rr_intervals,
        do_join;
void actions_warm_up(void);

/* tasks.c */
command_fn do_threads, do_each, do_brief_threads, do_brief_children, do_thread, do_child,
        do_sibling, do_orphan, do_leader_exit, do_in_cgroup;
void thread_start(void *(*function)(void *), void *argument);

/* churn.c */
command_fn do_churn, do_churn_getppid, do_churn_stop;

/* hold.c */
command_fn do_hold_fork, do_release_fork, do_stick;

/* fields.c */
command_fn do_seeks, do_allocates, do_accesses, do_cold_accesses, do_signals, do_getppid32;

/* busy.c */
command_fn do_burn, do_spin, do_map_lookups;
uint64_t now_nsec(clockid_t clock);

/* disk.c */
command_fn do_disk_reads, do_disk_writes, do_dirty;

/* network.c */
command_fn do_netns, do_udp_socket, do_drop_all, do_datagrams, do_retransmits;
