/*
 * Keeps a plan's uprobes on the current version of their files. A probe belongs to an inode, so
 * once the file is replaced it would read 0 for ever, just like a function that nobody calls.
 */
#pragma once

#include "engine/plan/plan.h"

struct uprobe_watch;

/* The column has a new offset, or is blocked, and must be opened again. It may free the watch. */
typedef void (*uprobe_watch_fn)(void *userdata, size_t column);

/* *ret is NULL if the plan has no uprobes. */
int uprobe_watch_new(struct poller *poller, struct plan *plan, uprobe_watch_fn changed,
                     void *userdata, struct uprobe_watch **ret);
void uprobe_watch_free(struct uprobe_watch *watch);

/* Looks now, ahead of any job submitted later, and then every second. */
void uprobe_watch_start(struct uprobe_watch *watch);
