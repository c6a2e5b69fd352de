/* What is known about a row besides its key. */
#pragma once

/* The numbers are in saved state and history: add at the end. */
enum label {
	/* Of a task: the path of its cgroup, written like the key of a cgroup's row. */
	LABEL_CGROUP,
	/* Of a task: the id of its process. */
	LABEL_PID,
	LABEL_COUNT,
};

static inline const char *label_name(enum label label)
{
	static const char *const names[LABEL_COUNT] = {
		[LABEL_CGROUP] = "cgroup",
		[LABEL_PID] = "pid",
	};

	return names[label];
}
