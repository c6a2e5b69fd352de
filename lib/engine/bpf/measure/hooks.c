#include "engine/bpf/measure/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <sys/param.h>

#include "base/fd.h"
#include "engine/bpf/listing.h"
#include "engine/bpf/tracepoint_program.h"
#include "event/spec.h"

/* More bios than any machine has under way. */
#define SUBMITTER_LIMIT 16384
/*
 * Each CPU takes this many free entries of an LRU map at a time. Before Linux 6.16, one that finds
 * none left evicts entries that are in use, although the other CPUs hold free ones.
 */
#define LRU_BATCH 128

/* Room for the cgroups that are being throttled at about the same time. */
#define THROTTLE_LOGS_PER_CPU 64
#define THROTTLE_LOGS_MIN 512
#define THROTTLE_LOGS_MAX 16384

DEFINE_AUTO(bpf_object, bpf_object__close)

static const unsigned char tracepoint_object[] __attribute__((aligned(8))) = {
#include "measure-tracepoint.h"
};
static const unsigned char wait_object[] __attribute__((aligned(8))) = {
#include "measure-wait.h"
};

struct hook {
	const char *program;
	/* A raw tracepoint, or a classic one; with neither, the program's section says where. */
	const char *raw;
	const struct event_spec *classic;
	/* For a witness: the tracepoint whose classic programs must run before it. */
	const struct event_spec *after;
};

/* In the order of attaching. */
struct hook_list {
	struct hook hooks[HOOK_LIMIT];
	size_t count;
};

#define TASK_ITERATOR "counterd_tasks"

static void add_hook(struct hook_list *list, struct hook hook)
{
	list->hooks[list->count++] = hook;
}

static void add_side(struct hook_list *list, const struct measure_spec *spec, size_t side,
                     const struct event_spec *event)
{
	static const char *const programs[][4] = {
		{ "counterd_seen0", "counterd_raw0", "counterd_call0", "cntrd_classic0" },
		{ "counterd_seen1", "counterd_raw1", "counterd_call1", "cntrd_classic1" },
	};

	if (spec->sides[side].has_witness)
		add_hook(list, (struct hook){ programs[side][0], tracepoint_raw_name(event),
		                              .after = event });
	if (spec->sides[side].source != SOURCE_CLASSIC)
		add_hook(list, (struct hook){ programs[side][1], tracepoint_raw_name(event) });
	else
		add_hook(list,
		         (struct hook){ programs[side][event_spec_syscall_edge(event) ? 2 : 3],
		                        .classic = event });
}

static bool follows_submitters(const struct measure_spec *spec)
{
	return spec->owner_rule == OWNED_BY_SUBMITTER || spec->is_issue;
}

/* The end goes before the begin, so that no begin misses it, also if both are one tracepoint. */
static struct hook_list list_hooks(const struct recipe *recipe, const struct hooks_context *context)
{
	struct hook_list list = { 0 };

	if (recipe->event->kind == EVENT_CPU_WAIT) {
		add_hook(&list, (struct hook){ "counterd_born" });
		add_hook(&list, (struct hook){ TASK_ITERATOR });
		if (recipe->spec.keyed)
			add_hook(&list, (struct hook){ "counterd_moved" });
		add_hook(&list, context->has_resume
		                        ? (struct hook){ "counterd_woke", "sched_exit_tp" }
		                        : (struct hook){ "counterd_wait" });
		return list;
	}
	if (follows_submitters(&recipe->spec)) {
		add_hook(&list, (struct hook){ "counterd_submit", "block_getrq" });
		add_hook(&list, (struct hook){ "counterd_submit", "block_bio_frontmerge" });
		add_hook(&list, (struct hook){ "counterd_submit", "block_bio_backmerge" });
	}
	if (recipe->event->measure->until)
		add_side(&list, &recipe->spec, 1, recipe->event->measure->until);
	add_side(&list, &recipe->spec, 0, recipe->event);
	return list;
}

static struct bpf_map *map_named(const struct bpf_object *object, const char *name)
{
	return bpf_object__find_map_by_name(object, name);
}

static int size_maps(const struct bpf_object *object, const struct recipe *recipe, unsigned n_cpus)
{
	const struct measure_spec *spec = &recipe->spec;
	unsigned n_buckets = spec->pairing > PAIRING_CALL ? BEGIN_BUCKETS : 0;
	unsigned n_throttle_logs =
	        MIN(MAX(n_cpus * THROTTLE_LOGS_PER_CPU, THROTTLE_LOGS_MIN), THROTTLE_LOGS_MAX);
	const struct {
		const char *name;
		size_t count;
	} sizes[] = {
		{ "status", 1 + n_cpus },
		{ "comparisons", recipe->filter.count },
		{ "submitters",
		  follows_submitters(spec) ? SUBMITTER_LIMIT + n_cpus * LRU_BATCH : 0 },
		{ "buckets", n_buckets },
		{ "begins", (size_t)n_buckets * BEGIN_WAYS },
		{ "run_logs", spec->keyed ? n_cpus : 0 },
		{ "throttle_logs", spec->keyed ? n_throttle_logs : 0 },
	};
	struct bpf_map *begins = map_named(object, "begins");
	int r = begins ? bpf_map__set_value_size(begins, sizeof(struct begin) + spec->text_size)
	               : 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sizes); i++)
		if (map_named(object, sizes[i].name))
			r = bpf_map__set_max_entries(map_named(object, sizes[i].name),
			                             MAX(sizes[i].count, 1));
	return r;
}

static int load(struct bpf_object *object, const struct recipe *recipe,
                const struct hooks_context *context, const struct hook_list *list, int table_fd)
{
	struct bpf_program *program;
	int r;

	r = bpf_map__set_initial_value(map_named(object, ".rodata.spec"), &recipe->spec,
	                               sizeof(recipe->spec));
	r = r ?: size_maps(object, recipe, context->n_cpus);
	r = r ?: bpf_map__set_inner_map_fd(map_named(object, "tables"), table_fd);
	r = r ?: programs_share_maps(object, context->maps);
	bpf_object__for_each_program(program, object) bpf_program__set_autoload(program, false);
	for (size_t i = 0; i < list->count; i++)
		bpf_program__set_autoload(
		        bpf_object__find_program_by_name(object, list->hooks[i].program), true);
	return r ?: programs_load_object(object);
}

static int fill_maps(const struct bpf_object *object, const struct recipe *recipe, int table_fd)
{
	int r = bpf_map_update_elem(bpf_map__fd(map_named(object, "tables")), &(__u32){ 0 },
	                            &table_fd, BPF_ANY);

	for (__u32 i = 0; r == 0 && i < recipe->filter.count; i++)
		r = bpf_map_update_elem(bpf_map__fd(map_named(object, "comparisons")), &i,
		                        &recipe->filter.comparisons[i], BPF_ANY);
	return r;
}

static int attach(const struct bpf_object *object, const struct hook *hook,
                  struct own_programs *own, int *ret_link, int *ret_program)
{
	int program_fd = bpf_program__fd(bpf_object__find_program_by_name(object, hook->program));
	AUTO_CLOSE int fd = -1;

	if (strcmp(hook->program, TASK_ITERATOR) == 0) {
		fd = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, NULL);
		return fd < 0 ? fd : listing_add_tasks(fd);
	}
	fd = hook->classic ? tracepoint_attach_classic(hook->classic, NULL, program_fd, own)
	                   : bpf_raw_tracepoint_open(hook->raw, program_fd);
	if (fd < 0)
		return fd;
	*ret_link = TAKE_FD(fd);
	return ret_program ? fd_copy(program_fd, ret_program) : 0;
}

/*
 * A tracepoint calls its probes in the order in which they were added, and all classic programs run
 * in the probe that its first perf event adds. So one is opened before a witness is attached. The
 * classic program itself comes last, since a run that no witness took away would hide a loss.
 */
static int attach_all(const struct bpf_object *object, const struct hook_list *list,
                      struct own_programs *own, int *links, int *programs)
{
	AUTO_CLOSE int perf_fd = -1;
	int r = 0;

	for (size_t i = 0; r == 0 && i < list->count; i++) {
		const struct hook *hook = &list->hooks[i];

		if (hook->after) {
			auto_close(&perf_fd);
			perf_fd = tracepoint_open_stopped(hook->after, -1);
			if (perf_fd < 0)
				return perf_fd;
		}
		r = attach(object, hook, own, &links[i], programs ? &programs[i] : NULL);
	}
	return r;
}

static int load_and_attach(const struct recipe *recipe, const struct hooks_context *context,
                           int table_fd, int fds[MEASURE_FDS], struct error *error)
{
	bool is_wait = recipe->event->kind == EVENT_CPU_WAIT;
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd",
	            .btf_custom_path = is_wait ? NULL : KERNEL_BTF);
	AUTO(bpf_object)
	object = is_wait ? bpf_object__open_mem(wait_object, sizeof(wait_object), &named)
	                 : bpf_object__open_mem(tracepoint_object, sizeof(tracepoint_object),
	                                        &named);
	struct hook_list list = list_hooks(recipe, context);
	int r = object ? load(object, recipe, context, &list, table_fd) : -errno;

	r = r ?: fill_maps(object, recipe, table_fd);
	r = r ?: fd_copy(bpf_map__fd(map_named(object, "status")), &fds[MEASURE_STATUS]);
	r = r ?: fd_copy(bpf_map__fd(map_named(object, "tables")), &fds[MEASURE_TABLES]);
	if (r == -ENOSYS)
		return error_set(error, r, "this kernel refuses its BPF programs, which need %s",
		                 is_wait ? "CONFIG_SCHED_INFO, CONFIG_FAIR_GROUP_SCHED and, on "
		                           "arm64, Linux 5.18"
		                         : "Linux 5.18 on arm64");
	if (r < 0)
		return error_set(error, r, "cannot load its BPF programs: %s", strerror(-r));
	r = attach_all(object, &list, context->own, &fds[MEASURE_LINKS],
	               is_wait ? NULL : &fds[MEASURE_PROGRAMS]);
	if (r == -E2BIG)
		return error_set(error, r,
		                 "the tracepoint has the 64 programs that the kernel allows");
	return r < 0 ? error_set(error, r, "cannot attach its BPF programs: %s", strerror(-r)) : 0;
}

int hooks_attach(const struct recipe *recipe, const struct hooks_context *context, int table_fd,
                 int fds[MEASURE_FDS], struct error *error)
{
	int r;

	memset(fds, -1, MEASURE_FDS * sizeof(*fds));
	libbpf_set_print(NULL);
	r = load_and_attach(recipe, context, table_fd, fds, error);
	/* As after programs_load(). */
	malloc_trim(0);
	return r;
}
