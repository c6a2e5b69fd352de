/* The kernel's side of foreign_watch.h: kernel/foreign.bpf.c, on one tracepoint. */
#pragma once

#include "engine/counters/foreign_bpf.h"

/* A foreign_attach_fn. */
int foreign_program_attach(const struct event_spec *event, struct foreign_program *ret);
