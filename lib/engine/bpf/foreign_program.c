#include "engine/bpf/foreign_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>

#include "base/fd.h"
#include "engine/bpf/programs.h"
#include "engine/bpf/tracepoint_program.h"
#include "event/spec.h"

DEFINE_AUTO(bpf_object, bpf_object__close)

static const unsigned char object_bytes[] __attribute__((aligned(8))) = {
#include "foreign.h"
};

static int program_fd(const struct bpf_object *object, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static const char *const watchers[] = {
	[SYSCALL_NONE] = "counterd_watch",
	[SYSCALL_ENTER] = "counterd_enter",
	[SYSCALL_EXIT] = "counterd_exit",
};

static int load(struct bpf_object *object, enum syscall_edge edge)
{
	for (size_t i = 0; i < ARRAY_SIZE(watchers); i++)
		bpf_program__set_autoload(bpf_object__find_program_by_name(object, watchers[i]),
		                          i == edge);
	return programs_load_object(object);
}

/* Returns the key. The first perf event that serves is left in *hold_fd. */
static int locate(const struct bpf_object *object, const struct event_spec *event, int *hold_fd)
{
	/* On this thread alone, so that a uprobe traps in no other process for it. */
	AUTO_CLOSE int fd = tracepoint_open_stopped(event, 0);
	uint64_t arguments[] = { (uint64_t)fd, event_spec_syscall_edge(event) };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int r = fd < 0 ? fd : bpf_prog_test_run_opts(program_fd(object, "counterd_locate"), &run);

	if (r < 0 || (int)run.retval < 0)
		return bpf_error_is_shortage(r) ? -EAGAIN : r ?: -EFAULT;
	if (*hold_fd < 0)
		*hold_fd = TAKE_FD(fd);
	return (int)run.retval;
}

/*
 * A probe made in tracefs has no raw tracepoint, and a program of ours on the probe itself would
 * hide it whenever it interrupted another program. But a foreign one is attached by a system call,
 * so it is there when that returns.
 */
static const char *where_to_look(const struct event_spec *event)
{
	return event->dynamic ? "sys_exit" : tracepoint_raw_name(event);
}

static int attach(const struct event_spec *const *events, size_t n_events, int *ret_keys,
                  struct foreign_program *ret)
{
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd",
	            .btf_custom_path = KERNEL_BTF);
	AUTO(bpf_object) object = bpf_object__open_mem(object_bytes, sizeof(object_bytes), &named);
	enum syscall_edge edge = event_spec_syscall_edge(events[0]);
	AUTO_CLOSE int map_fd = -1, hold_fd = -1;
	int r = object ? load(object, edge) : -errno;

	if (r < 0)
		return r;
	for (size_t i = 0; i < n_events; i++)
		r = ret_keys[i] = locate(object, events[i], &hold_fd);
	if (hold_fd < 0)
		return r;
	r = fd_copy(bpf_object__find_map_fd_by_name(object, "seen"), &map_fd);
	if (r < 0)
		return r;
	r = bpf_raw_tracepoint_open(where_to_look(events[0]), program_fd(object, watchers[edge]));
	if (r < 0)
		return r;
	*ret = (struct foreign_program){ { TAKE_FD(map_fd), r, TAKE_FD(hold_fd) } };
	return 0;
}

int foreign_program_attach(const struct event_spec *const *events, size_t n_events, int *ret_keys,
                           struct foreign_program *ret)
{
	int r;

	libbpf_set_print(NULL);
	r = attach(events, n_events, ret_keys, ret);
	/* As after programs_load(). */
	malloc_trim(0);
	return bpf_error_is_shortage(r) ? -EAGAIN : r;
}
