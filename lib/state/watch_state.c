#include "state/watch_state.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"

enum record {
	RECORD_END,
	RECORD_TASK,
	RECORD_CGROUP,
	RECORD_LIMIT,
};

enum {
	FLAG_EXITED = 1 << 0,
	FLAG_REPORTED = 1 << 1,
	FLAG_MUST_REOPEN = 1 << 2,
	FLAG_UNPROVEN = 1 << 3,
	FLAG_IS_ANCESTOR = 1 << 4,
};

/* How far the opening of a target had come, in version 1. */
enum {
	V1_UNREPORTED,
	V1_NO_COUNTERS,
	V1_OPENING,
	V1_JUST_OPENED,
	V1_OPEN,
	V1_STATE_LIMIT,
};

struct decoder {
	struct snapshot *in;
	struct watch_state state;
	size_t task_capacity, other_capacity, cgroup_capacity;
};

HOT void watch_state_put_task(struct buffer *out, const struct watch_state_task *task)
{
	SNAPSHOT_PUT(out, RECORD_TASK, task->pid, task->tid, task->start, task->role,
	             task->exited * FLAG_EXITED | task->reported * FLAG_REPORTED |
	                     task->must_reopen * FLAG_MUST_REOPEN | task->unproven * FLAG_UNPROVEN |
	                     task->is_ancestor * FLAG_IS_ANCESTOR);
	buffer_add(out, task->name, sizeof(task->name));
}

HOT void watch_state_put_cgroup(struct buffer *out, uint64_t id)
{
	SNAPSHOT_PUT(out, RECORD_CGROUP, id);
}

HOT void watch_state_put_end(struct buffer *out, uint64_t synced_until_usec,
                             uint64_t youngest_start, pid_t youngest_pid)
{
	SNAPSHOT_PUT(out, RECORD_END, synced_until_usec, youngest_start, youngest_pid);
}

static pid_t get_pid(struct snapshot *in)
{
	return (pid_t)snapshot_get_below(in, INT_MAX);
}

static int add_task(struct decoder *decoder, const struct watch_state_task *task)
{
	struct watch_state *state = &decoder->state;

	if (decoder->in->failed || !task->role || (task->exited && task->role != PROCESS_TARGET) ||
	    (task->role == PROCESS_DESCENDANT && state->n_tasks == 0))
		return -EBADMSG;
	if (task->role == PROCESS_TARGET || task->role == PROCESS_DESCENDANT) {
		if (ARRAY_RESERVE(state->tasks, decoder->task_capacity, state->n_tasks + 1) < 0)
			return -ENOMEM;
		state->tasks[state->n_tasks++] = *task;
	} else {
		if (ARRAY_RESERVE(state->others, decoder->other_capacity, state->n_others + 1) < 0)
			return -ENOMEM;
		state->others[state->n_others++] = *task;
	}
	return 0;
}

static int decode_task(struct decoder *decoder)
{
	struct snapshot *in = decoder->in;
	struct watch_state_task task = { .pid = get_pid(in) };
	uint64_t flags;

	task.tid = get_pid(in);
	task.start = snapshot_get(in);
	task.role = snapshot_get_below(in, PROCESS_ROLE_LIMIT);
	flags = snapshot_get(in);
	task.exited = flags & FLAG_EXITED;
	task.reported = flags & FLAG_REPORTED;
	task.must_reopen = flags & FLAG_MUST_REOPEN;
	task.unproven = flags & FLAG_UNPROVEN;
	task.is_ancestor = flags & FLAG_IS_ANCESTOR;
	snapshot_get_bytes(in, task.name, sizeof(task.name));
	task.name[sizeof(task.name) - 1] = '\0';
	return add_task(decoder, &task);
}

static int decode_cgroup(struct decoder *decoder)
{
	struct watch_state *state = &decoder->state;

	if (ARRAY_RESERVE(state->cgroup_ids, decoder->cgroup_capacity, state->n_cgroup_ids + 1) < 0)
		return -ENOMEM;
	state->cgroup_ids[state->n_cgroup_ids++] = snapshot_get(decoder->in);
	return 0;
}

static int decode_v2(struct decoder *decoder)
{
	struct snapshot *in = decoder->in;

	for (enum record record; (record = snapshot_get_below(in, RECORD_LIMIT)) != RECORD_END;) {
		int r = record == RECORD_TASK ? decode_task(decoder) : decode_cgroup(decoder);

		if (r < 0)
			return r;
	}
	decoder->state.synced_until_usec = snapshot_get(in);
	decoder->state.youngest_start = snapshot_get(in);
	decoder->state.youngest_pid = get_pid(in);
	return 0;
}

static void skip_words(struct snapshot *in, size_t count)
{
	while (count-- > 0)
		snapshot_get(in);
}

static int decode_v1_processes(struct decoder *decoder)
{
	struct watch_state *state = &decoder->state;
	struct snapshot *in = decoder->in;
	struct watch_state_task task = { 0 };
	size_t target = 0;
	bool opening = false;

	state->synced_until_usec = snapshot_get(in);
	state->youngest_start =
	        state->synced_until_usec / (USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
	while ((task.role = snapshot_get_below(in, PROCESS_DESCENDANT + 1)) != 0) {
		uint64_t progress;
		int r;

		task.pid = get_pid(in);
		task.start = snapshot_get(in);
		/* Its stack address and session. */
		skip_words(in, 2);
		snprintf(task.name, sizeof(task.name), "%s", snapshot_get_string(in) ?: "");
		task.exited = !snapshot_get_below(in, 2);
		/* Since when it was in the set and known, and through which child and since when.
		 */
		skip_words(in, 4);
		progress = snapshot_get_below(in, V1_STATE_LIMIT);
		task.reported = progress != V1_UNREPORTED;
		/* When it was listed. */
		skip_words(in, 1);
		task.must_reopen = snapshot_get_below(in, 2);
		/* A time, and two lists of children that had no counters. */
		skip_words(in, 1);
		skip_words(in, snapshot_get_count(in));
		skip_words(in, snapshot_get_count(in));
		r = add_task(decoder, &task);
		if (r < 0)
			return r;
		if (task.role == PROCESS_TARGET) {
			target = state->n_tasks - 1;
			opening = progress != V1_OPEN;
		} else if (opening) {
			state->tasks[target].must_reopen = true;
		}
	}
	return 0;
}

static int decode_v1_threads(struct decoder *decoder)
{
	struct watch_state_task task = { .role = PROCESS_TARGET, .reported = true };
	int r = 0;

	for (size_t n = snapshot_get_count(decoder->in); r == 0 && n > 0; n--) {
		task.pid = get_pid(decoder->in);
		task.tid = get_pid(decoder->in);
		task.start = snapshot_get(decoder->in);
		r = add_task(decoder, &task);
	}
	return r;
}

int watch_state_decode(struct snapshot *in, unsigned version, bool tid_scope,
                       struct watch_state *ret)
{
	struct decoder decoder = { .in = in };
	int r = 0;

	if (version == 2)
		r = decode_v2(&decoder);
	else if (version != 1)
		r = -EBADMSG;
	/* A watch of cgroups saved nothing in version 1. */
	else if (in->size > 0)
		r = tid_scope ? decode_v1_threads(&decoder) : decode_v1_processes(&decoder);
	if (r == 0 && in->failed)
		r = -EBADMSG;
	if (r < 0) {
		watch_state_clear(&decoder.state);
		return r;
	}
	*ret = decoder.state;
	return 0;
}

void watch_state_clear(struct watch_state *state)
{
	free(state->tasks);
	free(state->others);
	free(state->cgroup_ids);
	*state = (struct watch_state){ 0 };
}
