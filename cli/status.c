#include "output/human.h"
#include "output/record.h"
#include "remote/remote.h"
#include "verbs.h"

#define FIELDS "uptimeUsec,cpuUsec,memoryBytes,fds,fdLimit,clients,lateTicks"

static const struct syntax syntax = {
	.usage = "",
	.help = "Show the daemon's own cost, limits and clients.\n",
};

static void print_text(const json_t *status)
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
}

int verb_status(struct options *options, int argc, char **argv)
{
	json_auto_t *status = NULL;
	struct error error;
	int r = 0;

	options_next(options, &syntax, argc, argv);
	if (remote_call(options->socket, "io.counterd.Status", NULL, &status, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	record_begin(options->format, FIELDS);
	if (options->format == FORMAT_TABLE)
		print_text(status);
	else
		r = record_print(options->format, FIELDS, json_incref(status));
	return r < 0 ? complain_no_memory() : EXIT_SUCCESS;
}
