/*
 * Keeps a set's uprobes on the current version of their files. A probe belongs to an inode, so once
 * the file is replaced it would read 0 for ever, just like a function that nobody calls.
 */
#pragma once

#include "engine/engine.h"

/* *ret is NULL if the set has no uprobes. */
int uprobe_watch_new(struct engine *engine, struct uprobe_watch **ret);
void uprobe_watch_free(struct uprobe_watch *watch);

/* Looks now, ahead of any job submitted later, and then every second. */
void uprobe_watch_start(struct uprobe_watch *watch);
