#include "target/watch.h"

#include "target/roster.h"
#include "target/watch_kind.h"

int watch_new(struct watch_hub *hub, const struct set_config *config, enum watch_mode mode,
              const struct watch_ops *ops, void *userdata, struct snapshot *saved,
              struct watch **ret, struct error *error)
{
	const struct watch base = {
		.hub = hub, .config = config, .mode = mode, .ops = ops, .userdata = userdata
	};

	if (scope_is_cgroups(config->scope))
		return cgroup_watch_new(&base, ret, error);
	if (config->scope == SCOPE_TID || mode == WATCH_THREADS)
		return thread_watch_new(&base, saved, ret, error);
	return process_watch_new(&base, saved, ret, error);
}

void watch_free(struct watch *watch)
{
	if (watch)
		watch->kind->free(watch);
}

HOT void watch_save(const struct watch *watch, struct buffer *out)
{
	if (watch->kind->save)
		watch->kind->save(watch, out);
}

bool watch_target_has_gone(struct watch *watch, struct target *target)
{
	return watch->kind->has_gone(watch, target);
}

const char *watch_note(const struct watch *watch)
{
	return watch->kind->note(watch);
}

void watch_attached(struct watch *watch, struct target *target, const struct thread_map *children)
{
	if (watch->kind->attached)
		watch->kind->attached(watch, target, children);
}

int roster_new(struct watch *watch, const struct target *target, struct roster **ret)
{
	struct roster *roster = malloc(sizeof(*roster));
	int r = 0;

	if (!roster)
		return -ENOMEM;
	*roster = (struct roster){ .references = 1, .id = target->id };
	if (watch->kind->fill_roster)
		r = watch->kind->fill_roster(watch, (struct target *)target, roster);
	if (r < 0) {
		roster_free(roster);
		return r;
	}
	*ret = roster;
	return 0;
}
