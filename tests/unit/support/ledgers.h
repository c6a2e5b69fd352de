/* Ledgers on the real kernel that count getppid() calls on every CPU, and children to call it. */
#pragma once

#include "counter/cpu_map.h"
#include "engine/bpf/ledger.h"
#include "support/test.h"

extern struct cpu_map *online;

/* Why the tests cannot run, or NULL. */
extern const char *lack;

/* For a cmocka group. */
int ledgers_setup(void **state);
int ledgers_teardown(void **state);

/* With the calls in word 0. Skips the test if anything is lacking. */
struct ledger *open_ledger(enum ledger_mode mode, size_t n_rows);

void grow(struct ledger *ledger, size_t n_rows, unsigned n_planes);

/* Counts the calls in one more word, and returns it. */
int add_event(struct ledger *ledger, uint64_t tag, enum ledger_word_kind kind);

/* As of now. */
uint64_t sum(struct ledger *ledger, int row, unsigned word);

/* Returns 0 in the child, which ends with _exit(). */
pid_t start_child(void);
void reap(pid_t pid);

void call_getppid(long n);
