#include "api/alert_memory.h"

#include "api/query.h"

int alert_memory_copy(const struct manager *manager, struct alert_request *request,
                      struct alert_batch **ret)
{
	const struct history_present now = query_present(manager, NULL);
	AUTO(alert_batch) list = NULL;
	struct alert_batch **end = &list;

	for (const struct batch *batch = manager_waiting_batches(manager); batch;
	     batch = batch->next) {
		if (!batch->alerts || !alert_request_has_set(request, batch->set))
			continue;
		*end = alert_batch_copy(batch->alerts);
		if (!*end)
			return -ENOMEM;
		end = &(*end)->next;
	}
	for (size_t i = 0; i < manager_n_sets(manager); i++) {
		const struct set *set = manager_set_at(manager, i);

		if (!alert_request_has_set(request, set_config(set)->name))
			continue;
		*end = alert_batch_new(set_config(set)->name, set_layout(set)->epoch);
		if (!*end ||
		    alerts_copy_history(set_alerts(set), now.clock, now.since_usec, *end) < 0)
			return -ENOMEM;
		end = &(*end)->next;
	}
	request->clock = now.clock;
	request->now_usec = now.since_usec;
	*ret = TAKE_PTR(list);
	return 0;
}
