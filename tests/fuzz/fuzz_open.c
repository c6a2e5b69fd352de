/*
 * What a client that is not privileged sends with Open. The pieces of an input are `config`, `like`
 * and the cgroup of `row`. Whatever it is granted must have only its base's events, no shorter an
 * interval, and nothing that outlasts the call. Nothing is counted.
 */
#include "fuzz.h"
#include "open/request.h"

#define CONFIG                                                                                     \
	"[set cgroups]\ncgroup = a/*\nby = cgroup\nevents = cs, {faults, task-clock}\n"            \
	"event.modes = syscalls:sys_enter_fchmodat/sum=mode,key=dfd,hist/ if mode > 1\n"           \
	"metric.m = cs / faults\ninterval = 100ms\n"                                               \
	"[set machine]\nevents = cs, sched:sched_switch\ncpus = 0\n"                               \
	"[set names]\nprocess = web*\nby = process\nevents = migrations\nengine = perf\n"

static const struct config *configured_sets(void)
{
	static struct config *config;
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;

	if (!config)
		require(event_catalog_new("tests/fuzz/sysfs", &catalog) == 0 &&
		        config_parse("", CONFIG, strlen(CONFIG), catalog, &config, &problems) == 0);
	return config;
}

static bool has_event(const struct set_config *base, const struct event_spec *event)
{
	AUTO_CLEAR(buffer) wanted = { 0 };

	event_spec_identity(event, &wanted);
	for (size_t i = 0; i < base->events.count; i++) {
		AUTO_CLEAR(buffer) offered = { 0 };

		event_spec_identity(&base->events.events[i], &offered);
		if (offered.size == wanted.size &&
		    memcmp(offered.data, wanted.data, wanted.size) == 0)
			return true;
	}
	return false;
}

static void check_choice(const struct set_config *config)
{
	require(config->base && config->restricted && config->transient && !config->export);
	require(config->interval_usec >= config->base->interval_usec);
	require(config->keep_usec == 0 && config->history_usec == 0 && config->n_alerts == 0);
	for (size_t i = 0; i < config->events.count; i++) {
		const struct event_spec *event = &config->events.events[i];

		require(event->unavailable || has_event(config->base, event));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct config *config = configured_sets();
	struct snapshot input = { (const char *)data, size };
	AUTO_CLEAR(open_request) request = { .restricted = true, .tracefs_fd = -1 };
	AUTO_FREE char *like = NULL;

	request.name = strdup("open:1");
	request.text = fuzz_take_text(&input);
	like = fuzz_take_text(&input);
	request.like = like[0];
	request.has_row = strcmp(like, "cgroups") == 0 && input.size > 0;
	request.row.cgroup = request.has_row ? fuzz_take_text(&input) : NULL;
	request.bases = calloc(config->n_sets, sizeof(*request.bases));
	require(request.name && request.bases);
	for (size_t i = 0; i < config->n_sets; i++)
		if (!request.like || strcmp(like, config->sets[i]->name) == 0)
			request.bases[request.n_bases++] =
			        (struct base_set){ set_config_ref(config->sets[i]),
				                   config->sets[i]->engine != ENGINE_PERF };
	open_request_read(&request);
	open_request_finish(&request);
	require((request.n_choices > 0) == (request.refusal.kind == REFUSAL_NONE));
	for (size_t i = 0; i < request.n_choices; i++)
		check_choice(request.choices[i].config);
	return 0;
}
