/* Tracepoint programs that count into one map, and perf counters to hold them to. */
#pragma once

#include "engine/bpf/tracepoint_program.h"

/* Of each CPU's value in the map. */
#define WORDS 2048

/* Each test gets these anew. */
extern struct event_catalog *catalog;
extern struct event_list events;
extern int map_fd;
extern uint32_t n_cpus;
/* How many fds keep() holds. */
extern size_t n_fds;

int tracepoints_setup(void **state);
int tracepoints_teardown(void **state);
#define TEST(function)                                                                             \
	cmocka_unit_test_setup_teardown(function, tracepoints_setup, tracepoints_teardown)

/* Returns the fd, which is closed after the test or by close_down_to(). */
int keep(int fd);
void close_down_to(size_t n_kept);

/* Fills `events`, and returns the first. Skips the test without root or tracefs. */
struct event_spec *resolve(const char *text, const char *filter);

/* A perf counter for this thread. */
int open_counter(const struct event_spec *event);
uint64_t read_counter(int fd);

struct tracepoint_program attach(const struct event_spec *event, unsigned word);
uint64_t count_on(uint32_t cpu, unsigned word);
uint64_t count(unsigned word);

/* False if this thread may not run there. */
bool pin(uint32_t cpu);

/* Sets this process's oom_score_adj to 500, n times. */
void adjust_oom_score(unsigned n);
