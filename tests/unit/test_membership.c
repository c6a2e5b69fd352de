#include "engine/bpf/membership.h"
#include "support/samples.h"
#include "support/test.h"

#define MEMBER ROLE_MEMBER
#define TARGET (ROLE_MEMBER | ROLE_TARGET)
#define JOINED (TARGET | ROLE_JOINED)
#define SUSPECT ROLE_SUSPECT

/* When every task here started, and when its account was made. */
#define STARTED 500
#define CREATED 600

#define WEB "process = web*"

/* A set, an account, and the verdict that it must get. */
struct example {
	const char *what, *keys;
	struct verdict expected;

	enum account_kind kind;
	unsigned flags;
	const char *path, *parent_path, *name;
	pid_t pid, tid;
	/* It follows an account that the set has no verdict on. */
	bool follows;
	bool was_there_first, may_have_matched;
	bool listing, from_exec;
	struct verdict parent, previous, cgroup;

	struct seed seed;
	uint64_t seeds_since_nsec;
};

/* clang-format off */
static const struct example cgroups[] = {
	{ "a match", "cgroup = a/*", { TARGET }, .path = "a/b" },
	{ "a match's parent", "cgroup = a/*", { 0 }, .path = "a" },
	{ "below a match", "cgroup = a/*", { MEMBER }, .path = "a/b/c", .parent = { TARGET } },
	{ "a match in a match", "cgroup = a, a/b", { TARGET }, .path = "a/b", .parent = { TARGET } },
	{ "outside the mount", "cgroup = *", { 0 } },
	{ "too deep for a path", "cgroup = *", { MEMBER }, .parent = { MEMBER } },
	{ "a unit", "unit = web.service", { TARGET },
	  .path = "system.slice/web.service", .parent_path = "system.slice" },
	{ "a unit's namesake in a container", "unit = web.service", { 0 },
	  .path = "box.scope/web.service", .parent_path = "box.scope" },
	{ "a cgroup, for a set of processes", WEB, { 0 }, .path = "web" },
	{ "a member on one CPU", "cgroup = a", { MEMBER }, ACCOUNT_CGROUP_CPU, .parent = { TARGET } },
	{ "another on one CPU", "cgroup = a", { 0 }, ACCOUNT_CGROUP_CPU },
	{ "a task in a member", "cgroup = a\nby = process", { MEMBER }, ACCOUNT_PROCESS,
	  .cgroup = { TARGET } },
	{ "a thread that has left", "cgroup = a\nby = thread", { 0 }, ACCOUNT_THREAD,
	  .parent = { MEMBER }, .previous = { MEMBER } },
};

/* The kernel charges a slice to a CPU, a cgroup and a task. A set may add up only one kind. */
static const struct example counted_once[] = {
	{ "a CPU", "by = cpu", { MEMBER }, ACCOUNT_CPU },
	{ "a cgroup", "by = cpu", { 0 }, .path = "a" },
	{ "a process", "by = cpu", { 0 }, ACCOUNT_PROCESS },
	{ "a CPU", "by = process", { 0 }, ACCOUNT_CPU },
	{ "a process", "by = process", { MEMBER }, ACCOUNT_PROCESS },
	{ "a thread", "by = process", { MEMBER }, ACCOUNT_THREAD },
	{ "a CPU", "cgroup = a", { 0 }, ACCOUNT_CPU },
	{ "a task", "cgroup = a", { 0 }, ACCOUNT_PROCESS, .cgroup = { TARGET } },
	{ "a cgroup on one CPU", "cgroup = a\nby = process", { 0 }, ACCOUNT_CGROUP_CPU,
	  .parent = { TARGET } },
};

static const struct example processes[] = {
	{ "a match", WEB, { JOINED, CREATED }, ACCOUNT_PROCESS, .name = "webd" },
	{ "no match", WEB, { 0 }, ACCOUNT_PROCESS, .name = "sh" },
	{ "a member's child", WEB, { TARGET }, ACCOUNT_PROCESS, .name = "sh",
	  .flags = ACCOUNT_FORKED, .parent = { JOINED, 100 } },
	{ "a child that is older than the set", WEB, { 0 }, ACCOUNT_PROCESS, .name = "sh",
	  .flags = ACCOUNT_FORKED, .parent = { JOINED }, .was_there_first = true, .listing = true },
	{ "a member that is renamed", WEB, { TARGET, 100 }, ACCOUNT_PROCESS, .name = "sh",
	  .previous = { JOINED, 100 } },
	{ "another that is renamed to match", WEB, { JOINED, CREATED }, ACCOUNT_PROCESS,
	  .name = "webd", .follows = true },
	{ "many names that cannot match", WEB, { 0 }, ACCOUNT_PROCESS, .name = "webd",
	  .flags = ACCOUNT_MANY_NAMES, .follows = true },
	{ "many names that may", WEB, { SUSPECT }, ACCOUNT_PROCESS, .name = "sh",
	  .flags = ACCOUNT_MANY_NAMES, .follows = true, .may_have_matched = true },
	{ "a member with many names", WEB, { TARGET, 100 }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_MANY_NAMES, .previous = { JOINED, 100 }, .may_have_matched = true },
	{ "a member's thread", WEB, { MEMBER }, ACCOUNT_THREAD, .parent = { JOINED } },
	{ "a thread with a matching name", WEB, { 0 }, ACCOUNT_THREAD, .name = "webd" },
};

static const struct example after_a_loss[] = {
	{ "a member's child", WEB, { TARGET }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_AFTER_LOSS, .parent = { TARGET, STARTED } },
	{ "a child from before its parent joined", WEB, { 0 }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_AFTER_LOSS, .parent = { TARGET, STARTED + 1 } },
	{ "a child from before its parent was found", WEB, { SUSPECT }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_AFTER_LOSS | ACCOUNT_BORN_IN_LOSS, .parent = { JOINED, STARTED + 1 } },
	{ "another's child", WEB, { 0 }, ACCOUNT_PROCESS, .flags = ACCOUNT_AFTER_LOSS },
	{ "an orphan", WEB, { SUSPECT }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_AFTER_LOSS | ACCOUNT_ORPHAN },
	{ "an orphan with no loss", WEB, { 0 }, ACCOUNT_PROCESS, .flags = ACCOUNT_ORPHAN },
	{ "an orphan that matches", WEB, { JOINED, CREATED }, ACCOUNT_PROCESS, .name = "webd",
	  .flags = ACCOUNT_AFTER_LOSS | ACCOUNT_ORPHAN },
	{ "a suspect's child", WEB, { SUSPECT }, ACCOUNT_PROCESS,
	  .flags = ACCOUNT_FORKED, .parent = { SUSPECT } },
	{ "a suspect that is renamed", WEB, { SUSPECT }, ACCOUNT_PROCESS, .previous = { SUSPECT } },
	{ "a suspect's thread", WEB, { SUSPECT }, ACCOUNT_THREAD, .parent = { SUSPECT } },
};

static const struct example seeded[] = {
	{ "a listed process", "pid = 7", { TARGET, CREATED }, ACCOUNT_PROCESS, .pid = 7,
	  .listing = true, .seed = { 7 } },
	{ "another", "pid = 7", { 0 }, ACCOUNT_PROCESS, .pid = 8, .listing = true, .seed = { 7 } },
	{ "its pid, used again later", "pid = 7", { 0 }, ACCOUNT_PROCESS, .pid = 7, .seed = { 7 } },
	{ "a command before its exec", "pid = 7", { ROLE_AWAITS_EXEC, CREATED }, ACCOUNT_PROCESS,
	  .pid = 7, .listing = true, .from_exec = true, .seed = { 7 } },
	{ "the command after it", "pid = 7", { JOINED, CREATED }, ACCOUNT_PROCESS, .pid = 7,
	  .previous = { ROLE_AWAITS_EXEC }, .from_exec = true, .seed = { 7 } },
	{ "a listed thread", "tid = 8", { TARGET }, ACCOUNT_THREAD, .pid = 7, .tid = 8,
	  .listing = true, .seed = { 7, 8 } },
	{ "its sibling", "tid = 8", { 0 }, ACCOUNT_THREAD, .pid = 7, .tid = 9,
	  .listing = true, .seed = { 7, 8 } },
	{ "its process", "tid = 8", { 0 }, ACCOUNT_PROCESS, .pid = 7,
	  .listing = true, .seed = { 7, 8 } },
	{ "its next account", "tid = 8", { TARGET }, ACCOUNT_THREAD, .previous = { TARGET } },
	{ "one that was being counted", WEB, { TARGET, 100 }, ACCOUNT_PROCESS, .pid = 7,
	  .listing = true, .seed = { 7, 0, STARTED }, .seeds_since_nsec = 100 },
	{ "another with its pid", WEB, { 0 }, ACCOUNT_PROCESS, .pid = 7,
	  .listing = true, .seed = { 7, 0, STARTED - 1 }, .seeds_since_nsec = 100 },
	{ "its child, born since the save", WEB, { TARGET }, ACCOUNT_PROCESS,
	  .parent = { TARGET }, .listing = true, .seeds_since_nsec = STARTED },
	{ "its child, born before", WEB, { 0 }, ACCOUNT_PROCESS,
	  .parent = { TARGET }, .listing = true, .seeds_since_nsec = STARTED + 1 },
};
/* clang-format on */

static struct verdict judge(const struct example *example, const struct set_config *config)
{
	struct account parent = { .path = (char *)example->parent_path };
	const struct account account = { .kind = example->kind,
		                         .path = (char *)example->path,
		                         .cgroup = &parent };
	struct account_header header = {
		.previous = example->follows || example->previous.role,
		.created_nsec = CREATED,
		.start_nsec = STARTED,
		.pid = example->pid,
		.tid = example->tid,
		.flags = example->flags,
	};
	const struct candidate candidate = {
		.account = &account,
		.header = &header,
		.was_there_first = example->was_there_first,
		.may_have_matched = example->may_have_matched,
		.parent = example->parent,
		.previous = example->previous,
		.cgroup = example->cgroup,
	};
	struct seeds seeds = { .since_nsec = example->seeds_since_nsec };
	AUTO_CLEAR(membership) membership = { 0 };

	snprintf(header.name, sizeof(header.name), "%s", example->name ?: "other");
	/* Out of order, since they are to be sorted. */
	assert_ok(seeds_add(&seeds, (struct seed){ 1000 }));
	assert_ok(seeds_add(&seeds, (struct seed){ 999 }));
	if (example->seed.pid)
		assert_ok(seeds_add(&seeds, example->seed));
	membership_init(&membership, config, &seeds, example->from_exec);
	membership.listing = example->listing;
	return membership_judge(&membership, &candidate);
}

static void check(const struct example *examples, size_t count)
{
	for (const struct example *example = examples; example < examples + count; example++) {
		struct set_config *config;
		struct verdict verdict;
		char keys[128];

		snprintf(keys, sizeof(keys), "events = page-faults\n%s\n", example->keys);
		config = test_set_config(keys);
		verdict = judge(example, config);
		set_config_unref(config);
		if (verdict.role != example->expected.role ||
		    verdict.since_nsec != example->expected.since_nsec)
			fail_msg("%s: %s has role %u since %ju, not %u since %ju", example->keys,
			         example->what, verdict.role, (uintmax_t)verdict.since_nsec,
			         example->expected.role, (uintmax_t)example->expected.since_nsec);
	}
}

static void cgroups_belong_by_path_and_ancestry(UNUSED void **state)
{
	check(cgroups, ARRAY_SIZE(cgroups));
}

static void no_slice_is_counted_twice(UNUSED void **state)
{
	check(counted_once, ARRAY_SIZE(counted_once));
}

static void processes_belong_by_name_and_descent(UNUSED void **state)
{
	check(processes, ARRAY_SIZE(processes));
}

static void a_lost_fork_is_judged_by_the_present_parent(UNUSED void **state)
{
	check(after_a_loss, ARRAY_SIZE(after_a_loss));
}

static void seeds_belong_whatever_their_names(UNUSED void **state)
{
	check(seeded, ARRAY_SIZE(seeded));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroups_belong_by_path_and_ancestry),
		cmocka_unit_test(no_slice_is_counted_twice),
		cmocka_unit_test(processes_belong_by_name_and_descent),
		cmocka_unit_test(a_lost_fork_is_judged_by_the_present_parent),
		cmocka_unit_test(seeds_belong_whatever_their_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
