/* The labels that follow from a cgroup's path: its unit, its container and its pod. */
#pragma once

#include "engine/label.h"
#include "target/container/container_names.h"

/* Where one row's names come from. Start from { 0 }. */
struct cgroup_labels {
	/* Held; NULL outside containers and pods. */
	struct container *container;
	bool is_monitor;
	/* Memory ran out, so a label may be missing until cgroup_labels_complete(). */
	bool is_incomplete;
};

void cgroup_labels_clear(struct cgroup_labels *source);

/*
 * Sets the labels for a cgroup, or with a NULL path removes them. Without `names`, there are only
 * those that the path itself gives.
 */
void cgroup_labels_set(struct cgroup_labels *source, struct container_names *names,
                       const char *path, char *labels[LABEL_COUNT]);

/* For the same path again: adds what is missing. Returns whether that changed a label. */
bool cgroup_labels_complete(struct cgroup_labels *source, struct container_names *names,
                            const char *path, char *labels[LABEL_COUNT]);

/* Hands the names in restored labels back to the table, in case their files have gone. */
void cgroup_labels_restore(struct cgroup_labels *source, char *labels[LABEL_COUNT]);

/* Takes the names that are known now. Returns whether that changed a label. */
bool cgroup_labels_update(struct cgroup_labels *source, char *labels[LABEL_COUNT]);
