#include "api/control.h"

struct reload_call {
	/* First, so that a request is its call. */
	struct reload_request request;
	struct manager *manager;
	struct varlink_call *call;
	bool done;
};

static void fail(struct varlink_call *call, const char *action, const char *why)
{
	struct error error;

	error_format(&error, "cannot %s: %s", action, why);
	api_fail(call, error.message);
}

void control_switch(struct varlink_call *call, struct manager *manager, bool enabled)
{
	struct set *set = api_find_set(manager, call);
	struct set_status status;
	int r;

	if (!set)
		return;
	if (set_config(set)->transient) {
		fail(call, enabled ? "enable the set" : "disable the set",
		     "a client has opened it, and it counts as long as that client stays");
		return;
	}
	status = set_status(set);
	if (enabled && status.failed) {
		fail(call, "enable a set that has failed", status.reason);
		return;
	}
	r = manager_enable(manager, set, enabled);
	if (r < 0)
		fail(call, enabled ? "enable the set" : "disable the set", strerror(-r));
	else
		varlink_call_reply(call, json_object(), false);
}

static void release_pause(void *manager)
{
	manager_resume(manager);
}

void control_pause(struct varlink_call *call, struct manager *manager)
{
	static const struct varlink_call_ops ops = { .release = release_pause };
	int r = manager_pause(manager);

	if (r < 0) {
		fail(call, "release the hardware counters", strerror(-r));
		return;
	}
	varlink_call_hold(call, &ops, manager);
	varlink_call_reply(call, json_object(), true);
}

static json_t *describe_names(const struct set_names *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		array = api_json_append(array, api_json_text(list->names[i]));
	return array;
}

static void on_reloaded(struct reload_request *request, const struct reload_result *result)
{
	struct reload_call *reload = (struct reload_call *)request;

	reload->done = true;
	if (result->error == 0)
		varlink_call_reply(reload->call,
		                   json_pack("{s:o,s:o,s:o}", "added",
		                             describe_names(&result->diff.added), "changed",
		                             describe_names(&result->diff.changed), "removed",
		                             describe_names(&result->diff.removed)),
		                   false);
	else if (result->problems.count > 0 && result->error != -ENOMEM)
		varlink_call_error(reload->call, API_ERROR("InvalidConfig"),
		                   api_json_problems(&result->problems));
	else
		fail(reload->call, "reload", strerror(-result->error));
}

static void release_reload(void *userdata)
{
	struct reload_call *reload = userdata;

	if (!reload->done)
		manager_reload_forget(reload->manager, &reload->request);
	free(reload);
}

void control_reload(struct varlink_call *call, struct manager *manager)
{
	static const struct varlink_call_ops ops = { .release = release_reload };
	struct reload_call *reload = malloc(sizeof(*reload));

	if (!reload) {
		varlink_call_abort(call);
		return;
	}
	*reload = (struct reload_call){ .request = { .done = on_reloaded },
		                        .manager = manager,
		                        .call = call };
	varlink_call_hold(call, &ops, reload);
	manager_reload(manager, &reload->request);
}
