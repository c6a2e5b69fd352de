/* The kernel's side of foreign_watch.h: kernel/foreign.bpf.c. */
#pragma once

#include "engine/counters/foreign_bpf.h"

/* A foreign_attach_fn. */
int foreign_program_attach(const struct event_spec *const *events, size_t n_events, int *ret_keys,
                           struct foreign_program *ret);
