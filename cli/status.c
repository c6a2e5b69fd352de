#include <ctype.h>

#include "output/display.h"
#include "output/human.h"
#include "output/record.h"
#include "remote/remote.h"
#include "verbs.h"

#define FIELDS "uptimeUsec,cpuUsec,memoryBytes,fds,fdLimit,clients,lateTicks"
#define STORE_FIELDS                                                                               \
	"storePath,storeState,storeReason,storeBytes,storeMaxBytes,storeWaitingTicks,"             \
	"storeLostTicks"

static const struct syntax syntax = {
	.usage = "",
	.help = "Show the daemon's own cost, limits and clients, and the state of its "
	        "store.\n",
};

static int print_store(const json_t *store)
{
	const char *path = json_string_value(json_object_get(store, "path"));
	const char *state = json_string_value(json_object_get(store, "state"));
	const char *reason = json_string_value(json_object_get(store, "reason"));
	int r;

	if (!state)
		return 0;
	r = display_print("store       %s%s%s", state, reason ? ": " : "", reason ?: "");
	if (r < 0 || !path)
		return r;
	r = display_print("  folder    %s", path);
	printf("  size      %s of %s\n", human_bytes(remote_number(store, "bytes")).text,
	       human_bytes(remote_number(store, "maxBytes")).text);
	printf("  ticks     %s waiting, %s lost\n",
	       human_count(remote_number(store, "waitingTicks")).text,
	       human_count(remote_number(store, "lostTicks")).text);
	return r;
}

/* CSV has no nesting: the store's "state" becomes "storeState". */
static int flatten_store(json_t *status)
{
	json_t *store = json_object_get(status, "store"), *value;
	const char *key;

	json_object_foreach (store, key, value) {
		char name[32];

		snprintf(name, sizeof(name), "store%c%s", toupper((unsigned char)*key),
		         key + !!*key);
		if (json_object_set(status, name, value) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int print_text(const json_t *status)
{
	uint64_t uptime = remote_number(status, "uptimeUsec"),
	         cpu = remote_number(status, "cpuUsec");

	printf("uptime      %s\n", human_duration(uptime).text);
	printf("CPU time    %s (%.3f%% of one CPU)\n", human_duration(cpu).text,
	       uptime > 0 ? 100 * (double)cpu / (double)uptime : 0);
	printf("memory      %s\n", human_bytes(remote_number(status, "memoryBytes")).text);
	printf("fds         %s of %s\n", human_count(remote_number(status, "fds")).text,
	       human_count(remote_number(status, "fdLimit")).text);
	printf("clients     %s\n", human_count(remote_number(status, "clients")).text);
	printf("late ticks  %s\n", human_count(remote_number(status, "lateTicks")).text);
	return print_store(json_object_get(status, "store"));
}

int verb_status(struct options *options, int argc, char **argv)
{
	json_auto_t *status = NULL;
	struct error error;
	int r = 0;

	options_next(options, &syntax, argc, argv);
	if (remote_call(options->socket, "io.counterd.Status", NULL, &status, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	record_begin(options->format, FIELDS "," STORE_FIELDS);
	if (options->format == FORMAT_TABLE)
		r = print_text(status);
	else if (options->format == FORMAT_CSV && flatten_store(status) < 0)
		r = -ENOMEM;
	else
		r = record_print(options->format, FIELDS "," STORE_FIELDS, json_incref(status));
	return r < 0 ? complain_no_memory() : EXIT_SUCCESS;
}
