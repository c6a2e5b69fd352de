#include "engine/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "counter/cpu_map.h"

/* The first kernel whose verifier lets a program call its functions with preemption disabled. */
#define PREEMPTION_KERNEL "6.15"

DEFINE_AUTO(bpf_object, bpf_object__close)

/* Older kernels refuse even dead code that names a function which they lack, so there are two. */
static const unsigned char plain_object[] __attribute__((aligned(8))) = {
#include "hooks-0.h"
};
static const unsigned char preemption_object[] __attribute__((aligned(8))) = {
#include "hooks-1.h"
};

static const struct {
	const char *name;
	/* For a program whose section names none: the first of these that the kernel has. */
	const char *tracepoints[4];
} objects[PROGRAM_FDS] = {
	[MAP_CONTROL] = { ".bss" },
	[MAP_CPUS] = { "cpus" },
	[MAP_EVENTS] = { "events" },
	[MAP_RING] = { "ring" },
	[MAP_INDEXES] = { "indexes" },
	[MAP_STACKS] = { "stacks" },
	[MAP_HEADERS] = { "headers" },
	[MAP_NAMES] = { "names" },
	[MAP_PLANES] = { "planes" },
	[PROGRAM_FLUSH] = { "counterd_flush" },
	[PROGRAM_EDIT] = { "counterd_edit" },
	[PROGRAM_TWIN0] = { "counterd_twin0" },
	[PROGRAM_TWIN1] = { "counterd_twin1" },
	[PROGRAM_FORK] = { "counterd_fork" },
	[PROGRAM_RENAME] = { "counterd_rename" },
	[LINK_FREE] = { "counterd_free", { "sched_process_free" } },
	[LINK_RMDIR] = { "counterd_rmdir", { "cgroup_rmdir" } },
	[LINK_MKDIR] = { "counterd_mkdir", { "cgroup_mkdir" } },
	[LINK_FORK] = { "counterd_fork", { "sched_process_fork" } },
	[LINK_RENAME] = { "counterd_rename", { "task_rename" } },
	[LINK_MOVE] = { "counterd_move", { "cgroup_attach_task" } },
	[LINK_LIST] = { "counterd_list" },
	[LINK_SWITCH] = { "counterd_twin0" },
	[LINK_RESUME] = { "counterd_resume", { "sched_exit_tp" } },
	/*
	 * To move a task that runs on another CPU, the kernel interrupts that CPU and switches its
	 * own cgroup events there. These see the interrupt: on any machine since Linux 6.5, and
	 * before that on x86 and on Arm.
	 */
	[LINK_INTERRUPT] = { "counterd_ipi",
	                     { "csd_function_entry", "call_function_single_entry", "ipi_entry" } },
	[LINK_HOTPLUG] = { "counterd_cpuhp", { "cpuhp_enter" } },
};

int block_map_new(enum block_map kind, unsigned n_slots)
{
	static const struct {
		const char *name;
		enum bpf_map_type type;
		unsigned key_size, value_size, flags;
	} kinds[] = {
		[BLOCK_INDEX] = { "counterd_index", BPF_MAP_TYPE_HASH, sizeof(__u64), sizeof(int) },
		[BLOCK_STACK] = { "counterd_stack", BPF_MAP_TYPE_STACK, 0, sizeof(int) },
		[BLOCK_HEADERS] = { "counterd_header", BPF_MAP_TYPE_ARRAY, sizeof(__u32),
		                    sizeof(struct account_header),
		                    BPF_F_MMAPABLE | BPF_F_INNER_MAP },
		[BLOCK_NAMES] = { "counterd_names", BPF_MAP_TYPE_ARRAY, sizeof(__u32),
		                  sizeof(struct cgroup_name), BPF_F_INNER_MAP },
		[BLOCK_PLANE] = { "counterd_sums", BPF_MAP_TYPE_ARRAY, sizeof(__u32),
		                  sizeof(struct account_cell), BPF_F_MMAPABLE | BPF_F_INNER_MAP },
	};
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = kinds[kind].flags);

	return bpf_map_create(kinds[kind].type, kinds[kind].name, kinds[kind].key_size,
	                      kinds[kind].value_size, n_slots, &options);
}

static struct bpf_map *map_of(const struct bpf_object *object, enum program_fd which)
{
	return bpf_object__find_map_by_name(object, objects[which].name);
}

static int configure_and_load(struct bpf_object *object, struct bpf_options options)
{
	int examples[BLOCK_MAP_KINDS];
	int r = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
	                                   &options, sizeof(options));

	r = r ?: bpf_map__set_max_entries(map_of(object, MAP_CPUS), options.n_cpus);
	r = r
	            ?: bpf_map__set_max_entries(map_of(object, MAP_EVENTS),
	                                        options.n_cpus * ACCOUNT_WORDS);
	/* A map of maps takes its type from an example, which must be open while it is made. */
	for (enum block_map kind = 0; kind < BLOCK_MAP_KINDS; kind++) {
		examples[kind] = r ?: block_map_new(kind, 1);
		r = examples[kind] < 0
		            ? examples[kind]
		            : bpf_map__set_inner_map_fd(map_of(object, MAP_INDEXES + kind),
		                                        examples[kind]);
	}
	r = r ?: bpf_object__load(object);
	for (enum block_map kind = 0; kind < BLOCK_MAP_KINDS; kind++)
		auto_close(&examples[kind]);
	return r;
}

int programs_attach_last(const int twin_fds[2], unsigned *twin)
{
	int fd = bpf_raw_tracepoint_open(NULL, twin_fds[*twin]);

	if (fd != -EEXIST)
		return fd;
	*twin = !*twin;
	return bpf_raw_tracepoint_open(NULL, twin_fds[*twin]);
}

static int take_fd(const struct bpf_object *object, enum program_fd which)
{
	const char *const *tracepoint = objects[which].tracepoints;
	int program_fd, fd;

	if (which < PROGRAM_FLUSH)
		return fd_copy(bpf_map__fd(map_of(object, which)), &fd) ?: fd;
	program_fd = bpf_program__fd(bpf_object__find_program_by_name(object, objects[which].name));
	if (which < LINK_FREE)
		return fd_copy(program_fd, &fd) ?: fd;
	if (which == LINK_LIST)
		return bpf_link_create(program_fd, 0, BPF_TRACE_ITER, NULL);
	do
		fd = bpf_raw_tracepoint_open(*tracepoint++, program_fd);
	while (fd == -ENOENT && *tracepoint);
	return fd;
}

static int take_fds(const struct bpf_object *object, int fds[PROGRAM_FDS])
{
	int taken[PROGRAM_FDS];

	for (enum program_fd i = 0; i < PROGRAM_FDS; i++) {
		int fd = take_fd(object, i);

		if (fd < 0 && (fd != -ENOENT || i <= LINK_SWITCH)) {
			while (i > 0)
				auto_close(&taken[--i]);
			return fd;
		}
		taken[i] = fd < 0 ? -1 : fd;
	}
	memcpy(fds, taken, sizeof(taken));
	return 0;
}

bool kernel_is_at_least(const char *version)
{
	struct utsname system = { 0 };

	uname(&system);
	return strverscmp(system.release, version) >= 0;
}

bool bpf_error_is_shortage(int error)
{
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EAGAIN;
}

int programs_load_object(struct bpf_object *object)
{
	int r = bpf_object__load(object);

	/* libbpf says -ESRCH whatever kept it from reading the kernel's types. */
	if (r == -ESRCH) {
		struct btf *types = btf__parse_raw(KERNEL_BTF);

		r = types ? -EAGAIN : -errno;
		btf__free(types);
	}
	return r == 0 || bpf_error_is_shortage(r) ? r : -ENOSYS;
}

int programs_share_maps(struct bpf_object *object, const int maps[PROGRAM_FLUSH])
{
	int r = 0;

	for (enum program_fd i = 0; r == 0 && i < PROGRAM_FLUSH; i++)
		if (map_of(object, i))
			r = bpf_map__reuse_fd(map_of(object, i), maps[i]);
	return r;
}

static struct bpf_object *open_object(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd");

	if (!kernel_is_at_least(PREEMPTION_KERNEL))
		return bpf_object__open_mem(plain_object, sizeof(plain_object), &named);
	return bpf_object__open_mem(preemption_object, sizeof(preemption_object), &named);
}

static int load(struct bpf_options options, int fds[PROGRAM_FDS])
{
	struct bpf_control control = { .abi = BPF_ABI, .options = options };
	AUTO(bpf_object) object = open_object();
	int r = object ? configure_and_load(object, options) : -errno;

	control.instance = random_u64();
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(map_of(object, MAP_CONTROL)), &(__u32){ 0 },
		                        &control, BPF_ANY);
	return r ?: take_fds(object, fds);
}

int programs_load(int fds[PROGRAM_FDS], struct error *error)
{
	AUTO(cpu_map) possible = NULL;
	int r = cpu_map_read("/sys", "possible", &possible);
	unsigned n_cpus;

	if (r < 0)
		return error_set(error, r, "cannot list the possible CPUs: %s", strerror(-r));
	n_cpus = possible->cpus[possible->count - 1] + 1;
	libbpf_set_print(NULL);
	r = load((struct bpf_options){ .has_times = true, .n_cpus = n_cpus }, fds);
	if (r == -EINVAL)
		r = load((struct bpf_options){ .has_times = false, .n_cpus = n_cpus }, fds);
	/* libbpf has read and freed the kernel's types, some 10 MB that malloc would keep. */
	malloc_trim(0);

	if (r == 0)
		return 0;
	if (r == -EPERM)
		return error_set(error, r,
		                 "loading BPF programs is not permitted; run as root or with "
		                 "CAP_BPF and CAP_PERFMON");
	if (r == -ENOSYS)
		return error_set(error, r, "this kernel has no BPF (CONFIG_BPF_SYSCALL)");
	if (access(KERNEL_BTF, R_OK) < 0)
		return error_set(error, r,
		                 "BPF needs the kernel's types in " KERNEL_BTF
		                 " (CONFIG_DEBUG_INFO_BTF)");
	return error_set(error, r, "cannot load the BPF programs: %s", strerror(-r));
}
