/*
 * Tries a set's events once, off the loop, before any target is opened: so that what the kernel
 * refuses is known even while no target exists, and a group that can never run is found.
 */
#pragma once

#include "engine/engine.h"

/*
 * When it is done, the plan has the verdicts and engine->anchors the trial events, still open and
 * never started.
 */
int probe_new(struct engine *engine, void (*done)(struct engine *engine), struct probe **ret);
void probe_start(struct probe *probe);

/* Before `done`, which it prevents; afterwards the probe is gone. probe may be NULL. */
void probe_cancel(struct probe *probe);
