#include "engine/rows/cgroup_labels.h"

#include <limits.h>

#include "base/text.h"

/* conmon's work is not the container's, and its row must not pass for that. */
#define MONITOR_SUFFIX "/conmon"

void cgroup_labels_clear(struct cgroup_labels *source)
{
	container_release(TAKE_PTR(source->container));
}

/* Returns whether it changed. A missing label is better than one that is no longer true. */
static bool set_label(struct cgroup_labels *source, char **label, const char *text)
{
	int r = text_try_replace(label, text);

	source->is_incomplete |= r < 0;
	return r < 0 ? text_replace(label, NULL) : r > 0;
}

bool cgroup_labels_complete(struct cgroup_labels *source, struct container_names *names,
                            const char *path, char *labels[LABEL_COUNT])
{
	struct container_path parsed;
	char unit[NAME_MAX + 1];
	bool changed;

	source->is_incomplete = container_path_parse(path ?: "", &parsed) && names &&
	                        !source->container &&
	                        container_names_hold(names, path, &source->container) < 0;
	source->is_monitor = parsed.is_monitor;
	*(char *)mempcpy(unit, (path ?: "") + parsed.unit.start, parsed.unit.length) = '\0';
	changed = set_label(source, &labels[LABEL_UNIT], unit[0] ? unit : NULL);
	changed |= set_label(source, &labels[LABEL_CONTAINER_ID], parsed.id[0] ? parsed.id : NULL);
	return cgroup_labels_update(source, labels) || changed;
}

void cgroup_labels_set(struct cgroup_labels *source, struct container_names *names,
                       const char *path, char *labels[LABEL_COUNT])
{
	/* Held until the end, since the new path may be in the same container. */
	struct container *old = TAKE_PTR(source->container);

	text_replace(&labels[LABEL_CONTAINER], NULL);
	text_replace(&labels[LABEL_POD], NULL);
	text_replace(&labels[LABEL_NAMESPACE], NULL);
	cgroup_labels_complete(source, names, path, labels);
	container_release(old);
}

void cgroup_labels_restore(struct cgroup_labels *source, char *labels[LABEL_COUNT])
{
	if (!source->container)
		return;
	container_assume(source->container, source->is_monitor ? NULL : labels[LABEL_CONTAINER],
	                 labels[LABEL_POD], labels[LABEL_NAMESPACE]);
	cgroup_labels_update(source, labels);
}

static bool update(struct cgroup_labels *source, char **label, const char *name)
{
	return name && set_label(source, label, name);
}

bool cgroup_labels_update(struct cgroup_labels *source, char *labels[LABEL_COUNT])
{
	char monitor[NAME_MAX + sizeof(MONITOR_SUFFIX)];
	const char *name;
	bool changed;

	if (!source->container)
		return false;
	name = container_name(source->container);
	if (name && source->is_monitor) {
		snprintf(monitor, sizeof(monitor), "%s" MONITOR_SUFFIX, name);
		name = monitor;
	}
	changed = update(source, &labels[LABEL_CONTAINER], name);
	changed |= update(source, &labels[LABEL_POD], container_pod(source->container));
	changed |= update(source, &labels[LABEL_NAMESPACE], container_namespace(source->container));
	return changed;
}
