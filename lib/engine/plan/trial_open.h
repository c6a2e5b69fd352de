/*
 * Opens a plan's events once, off the loop, before any target is opened: so that what the kernel
 * refuses is known even while no target exists, and a group that can never run is found.
 */
#pragma once

#include "engine/plan/plan.h"

struct trial_open;

/* The plan has the results by now. Takes the events, open and never started; they may be NULL. */
typedef void (*trial_open_fn)(void *userdata, struct evlist *events);

int trial_open_new(struct plan *plan, const char *sysfs, const struct cpu_map *online,
                   struct trial_open **ret);
void trial_open_start(struct trial_open *trial, struct poller *poller, trial_open_fn done,
                      void *userdata);

/* Before `done`, which it prevents; afterwards the trial is gone. trial may be NULL. */
void trial_open_cancel(struct trial_open *trial);
