/* An account that a collection passes over has gained nothing that the next would not find. */
#include <unistd.h>

#include "audit.h"
#include "engine/bpf/binding_table.h"

/* A program sets the byte just after it adds, unless its virtual CPU is taken away in between. */
#define TOUCH_WAIT_MSEC 5000

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names
__typeof__(binding_table_collect) __real_binding_table_collect, __wrap_binding_table_collect;

static bool has_gained(const struct binding_context *context, const struct row_binding *binding)
{
	const struct column_map *map = context->columns;

	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++)
		if (feed->counting && bpf_table_sum(context->accounts->table, ID_SLOT(binding->id),
		                                    feed->word) != binding->last[feed->first_value])
			return true;
	return false;
}

static bool comes_to_be_touched(const struct bpf_table *table, unsigned slot)
{
	const volatile unsigned char *byte =
	        &table->control->touched[SLOT_TABLE(slot)][TOUCH_INDEX(slot)];

	for (int i = 0; !*byte && i < TOUCH_WAIT_MSEC; i++)
		usleep(1000);
	return *byte;
}

void __wrap_binding_table_collect(struct binding_table *table, bool commit)
{
	size_t n_touched = 0;

	BINDING_TABLE_FOR_EACH (table, binding) {
		if (binding->account->touched > table->idle_until)
			n_touched++;
		else if (!binding->finished && has_gained(&table->context, binding))
			AUDIT(comes_to_be_touched(table->context.accounts->table,
			                          ID_SLOT(binding->id)));
	}
	audit_log_work("accounts", n_touched);
	__real_binding_table_collect(table, commit);
}
// NOLINTEND(bugprone-reserved-identifier)
