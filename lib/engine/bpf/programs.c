#include "engine/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

DEFINE_AUTO(bpf_object, bpf_object__close)

static const unsigned char object_bytes[] __attribute__((aligned(8))) = {
#include "charge-bytes.h"
};

static const char *const names[PROGRAM_FDS] = {
	[MAP_CONTROL] = ".bss",
	[MAP_CPUS] = "cpus",
	[MAP_EVENTS] = "events",
	[MAP_INDEXES] = "indexes",
	[MAP_STACKS] = "stacks",
	[MAP_PLANES] = "planes",
	[PROGRAM_FLUSH] = "counterd_flush",
	[PROGRAM_EDIT] = "counterd_edit",
	[PROGRAM_TWIN0] = "counterd_twin0",
	[PROGRAM_TWIN1] = "counterd_twin1",
	[LINK_SWITCH] = "counterd_twin0",
	[LINK_RESUME] = "counterd_resume",
	[LINK_MKDIR] = "counterd_mkdir",
	[LINK_SELF_MOVE] = "counterd_move",
	[LINK_REMOTE_MOVE] = "counterd_move",
};

/* For the programs whose section does not name one. */
static const char *const tracepoints[PROGRAM_FDS] = {
	[LINK_RESUME] = "sched_exit_tp",
	[LINK_SELF_MOVE] = "cgroup_attach_task",
};

/*
 * To move a task that runs on another CPU, the kernel interrupts that CPU and switches its own
 * cgroup events there. These tracepoints see the interrupt: on any machine since Linux 6.5, and
 * before that on x86 and on Arm.
 */
static const char *const interrupt_tracepoints[] = {
	"csd_function_entry",
	"call_function_single_entry",
	"ipi_entry",
};

int block_map_new(enum block_map kind, unsigned n_rows)
{
	static const struct {
		const char *name;
		enum bpf_map_type type;
		unsigned key_size, value_size, flags;
	} kinds[] = {
		[BLOCK_INDEX] = { "counterd_index", BPF_MAP_TYPE_HASH, sizeof(__u64), sizeof(int) },
		[BLOCK_STACK] = { "counterd_stack", BPF_MAP_TYPE_STACK, 0, sizeof(int) },
		[BLOCK_PLANE] = { "counterd_plane", BPF_MAP_TYPE_ARRAY, sizeof(__u32),
		                  sizeof(struct ledger_cell), BPF_F_MMAPABLE | BPF_F_INNER_MAP },
	};
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = kinds[kind].flags);

	return bpf_map_create(kinds[kind].type, kinds[kind].name, kinds[kind].key_size,
	                      kinds[kind].value_size, n_rows, &options);
}

static bool is_used(enum ledger_mode mode, enum program_fd which)
{
	/* Counts by CPU cannot be kept for a cgroup before it is known to match. */
	if (which == LINK_MKDIR)
		return mode == LEDGER_CGROUPS;
	return which <= LINK_RESUME || mode == LEDGER_CGROUPS || mode == LEDGER_CGROUP_CPUS;
}

static struct bpf_map *map_of(const struct bpf_object *object, enum program_fd which)
{
	return bpf_object__find_map_by_name(object, names[which]);
}

static struct bpf_program *program_of(const struct bpf_object *object, enum program_fd which)
{
	return bpf_object__find_program_by_name(object, names[which]);
}

/* A map of maps takes its type from an example, which must stay open until it has been made. */
static int set_inner(struct bpf_map *outer, enum block_map kind, int *example_fd)
{
	*example_fd = block_map_new(kind, 1);
	return *example_fd < 0 ? *example_fd : bpf_map__set_inner_map_fd(outer, *example_fd);
}

static int configure_and_load(struct bpf_object *object, struct ledger_options options,
                              size_t n_cpus)
{
	AUTO_CLOSE int index = -1, stack = -1, plane = -1;
	int r = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
	                                   &options, sizeof(options));

	r = r ?: bpf_map__set_max_entries(map_of(object, MAP_CPUS), n_cpus);
	r = r ?: bpf_map__set_max_entries(map_of(object, MAP_EVENTS), n_cpus * LEDGER_WORDS);
	r = r ?: set_inner(map_of(object, MAP_INDEXES), BLOCK_INDEX, &index);
	r = r ?: set_inner(map_of(object, MAP_STACKS), BLOCK_STACK, &stack);
	r = r ?: set_inner(map_of(object, MAP_PLANES), BLOCK_PLANE, &plane);
	for (enum program_fd i = PROGRAM_FLUSH; i < PROGRAM_FDS; i++)
		r = r ?: bpf_program__set_autoload(program_of(object, i), is_used(options.mode, i));
	return r ?: bpf_object__load(object);
}

static int copy_fd(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);

	return copy < 0 ? -errno : copy;
}

static int attach_to_interrupts(int program_fd)
{
	int fd = -ENOENT;

	for (size_t i = 0; fd == -ENOENT && i < ARRAY_SIZE(interrupt_tracepoints); i++)
		fd = bpf_raw_tracepoint_open(interrupt_tracepoints[i], program_fd);
	return fd;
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
	int program_fd;

	if (which < PROGRAM_FLUSH)
		return copy_fd(bpf_map__fd(map_of(object, which)));
	program_fd = bpf_program__fd(program_of(object, which));
	if (which < LINK_SWITCH)
		return copy_fd(program_fd);
	if (which == LINK_REMOTE_MOVE)
		return attach_to_interrupts(program_fd);
	return bpf_raw_tracepoint_open(tracepoints[which], program_fd);
}

static int take_fds(const struct bpf_object *object, enum ledger_mode mode, int fds[PROGRAM_FDS])
{
	int taken[PROGRAM_FDS];

	for (enum program_fd i = 0; i < PROGRAM_FDS; i++) {
		int fd = is_used(mode, i) ? take_fd(object, i) : -ENOENT;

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

static int load(struct ledger_options options, size_t n_cpus, int fds[PROGRAM_FDS])
{
	struct ledger_control control = { .abi = LEDGER_ABI, .options = options };
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd");
	AUTO(bpf_object) object = bpf_object__open_mem(object_bytes, sizeof(object_bytes), &named);
	int r = object ? configure_and_load(object, options, n_cpus) : -errno;

	r = r
	            ?: bpf_map_update_elem(bpf_map__fd(map_of(object, MAP_CONTROL)), &(__u32){ 0 },
	                                   &control, BPF_ANY);
	return r ?: take_fds(object, options.mode, fds);
}

int programs_load(enum ledger_mode mode, size_t n_cpus, int fds[PROGRAM_FDS], struct error *error)
{
	int r;

	libbpf_set_print(NULL);
	r = load((struct ledger_options){ .mode = mode, .has_times = true }, n_cpus, fds);
	if (r == -EINVAL)
		r = load((struct ledger_options){ .mode = mode }, n_cpus, fds);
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
