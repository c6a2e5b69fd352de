#include "engine/bpf/foreign_program.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>

#include "engine/bpf/programs.h"
#include "engine/bpf/tracepoint_program.h"

DEFINE_AUTO(bpf_object, bpf_object__close)

static const unsigned char object_bytes[] __attribute__((aligned(8))) = {
#include "foreign.h"
};

static int program_fd(const struct bpf_object *object, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static int locate(const struct bpf_object *object, int perf_fd)
{
	uint64_t argument = (uint64_t)perf_fd;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
	int r = bpf_prog_test_run_opts(program_fd(object, "counterd_locate"), &run);

	return r ?: run.retval ? 0 : -EFAULT;
}

static bool is_shortage(int error)
{
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EAGAIN;
}

/* libbpf says -ESRCH whatever kept it from reading the kernel's types. */
static int diagnose_load(int error)
{
	if (error == -ESRCH) {
		struct btf *types = btf__parse_raw(KERNEL_BTF);

		error = types ? -EAGAIN : -errno;
		btf__free(types);
	}
	return is_shortage(error) ? error : -ENOSYS;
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

static int attach(const struct event_spec *event, struct foreign_program *ret)
{
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd");
	AUTO(bpf_object) object = bpf_object__open_mem(object_bytes, sizeof(object_bytes), &named);
	AUTO_CLOSE int map_fd = -1, hold_fd = -1;
	int r = object ? bpf_object__load(object) : -errno;

	if (r < 0)
		return diagnose_load(r);
	/* On this thread alone, so that a uprobe traps in no other process for it. */
	hold_fd = tracepoint_open_stopped(event, 0);
	r = hold_fd < 0 ? hold_fd : locate(object, hold_fd);
	if (r < 0)
		return r;
	map_fd = fcntl(bpf_object__find_map_fd_by_name(object, "seen"), F_DUPFD_CLOEXEC, 3);
	if (map_fd < 0)
		return -errno;
	r = bpf_raw_tracepoint_open(where_to_look(event), program_fd(object, "counterd_watch"));
	if (r < 0)
		return r;
	*ret = (struct foreign_program){ { TAKE_FD(map_fd), r, TAKE_FD(hold_fd) } };
	return 0;
}

int foreign_program_attach(const struct event_spec *event, struct foreign_program *ret)
{
	int r;

	libbpf_set_print(NULL);
	r = attach(event, ret);
	/* As after programs_load(). */
	malloc_trim(0);
	return is_shortage(r) ? -EAGAIN : r;
}
