#include "target/watch.h"

#include "target/watch_kind.h"

void watch_free(struct watch *watch)
{
	if (watch)
		watch->kind->free(watch);
}

HOT void watch_save(const struct watch *watch, struct buffer *out)
{
	watch->kind->save(watch, out);
}

HOT bool watch_sync(struct watch *watch)
{
	return watch->kind->sync(watch);
}

bool watch_target_has_gone(struct watch *watch, struct target *target)
{
	return watch->kind->has_gone(watch, target);
}

const char *watch_note(const struct watch *watch)
{
	return watch->kind->note(watch);
}

HOT size_t watch_n_lingering(const struct watch *watch)
{
	return watch && watch->kind->n_lingering ? watch->kind->n_lingering(watch) : 0;
}

void watch_attached(struct watch *watch, struct target *target,
                    UNUSED const struct thread_map *children)
{
	if (watch->kind->attached)
		watch->kind->attached(watch, target);
}
