#include "engine/bpf/measure/sources.h"

#include <fnmatch.h>

#define REQUEST(name, owner, record, n_arguments)                                                  \
	{                                                                                          \
		"block:" name, owner, "", record, n_arguments,                                     \
		        { "dev", "sector", "nr_sector", "bytes", "ioprio", "error" },              \
		        { "comm", "rwbs", "cmd" },                                                 \
	}

#define TASK(name, n_arguments, ...)                                                               \
	{                                                                                          \
		name, OWNED_BY_TASK, "", SOURCE_TASK, n_arguments, { __VA_ARGS__ }, { "comm" },    \
	}

/* The first match counts. */
static const struct source sources[] = {
	{ "raw_syscalls:sys_enter", OWNED_BY_CURRENT, "", SOURCE_SYS_ENTER, 2, { "id" } },
	{ "raw_syscalls:sys_exit", OWNED_BY_CURRENT, "", SOURCE_SYS_EXIT, 2, { "id", "ret" } },

	REQUEST("block_io_start", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_insert", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_merge", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_issue", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_requeue", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_complete", OWNED_BY_SUBMITTER, SOURCE_COMPLETION, 3),
	REQUEST("block_rq_error", OWNED_BY_SUBMITTER, SOURCE_COMPLETION, 3),
	/* The request has no bio by then. */
	REQUEST("block_io_done", OWNED_BY_NOBODY, SOURCE_REQUEST, 1),
	{ "block:block_bio_complete", OWNED_BY_NOBODY },

	{ "net:net_dev_queue", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1, { "len" } },
	{ "net:net_dev_start_xmit", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1, { "len" } },
	{ "skb:consume_skb", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1 },
	/* A packet that comes in has no socket yet, and one that has been sent may be gone. */
	{ "net:*", OWNED_BY_NOBODY },
	{ "napi:*", OWNED_BY_NOBODY },
	/* Newer kernels have more arguments, which spec.c tells by the fields. */
	{ "skb:kfree_skb",
	  OWNED_BY_PACKET,
	  "skbaddr",
	  SOURCE_DROP,
	  2,
	  { "protocol", "location", "reason", "rx_sk" } },
	{ "tcp:tcp_probe",
	  OWNED_BY_SOCKET,
	  "skaddr",
	  SOURCE_SOCKET,
	  2,
	  { "family", "", "dport", "data_len" } },
	{ "tcp:tcp_retransmit_skb",
	  OWNED_BY_SOCKET,
	  "skaddr",
	  SOURCE_SOCKET,
	  1,
	  { "family", "state", "dport" } },
	{ "tcp:tcp_sendmsg_locked", OWNED_BY_CURRENT },
	{ "tcp:*", OWNED_BY_SOCKET, "skaddr" },
	{ "sock:inet_sock_set_state", OWNED_BY_SOCKET, "skaddr" },
	{ "sock:sk_data_ready", OWNED_BY_SOCKET, "skaddr" },

	TASK("sched:sched_waking", 1, "pid", "prio", "target_cpu"),
	TASK("sched:sched_wakeup", 1, "pid", "prio", "target_cpu"),
	TASK("sched:sched_wakeup_new", 1, "pid", "prio", "target_cpu"),
	TASK("sched:sched_migrate_task", 2, "pid", "prio", "orig_cpu", "dest_cpu"),
	TASK("sched:sched_stat_runtime", 2, "pid", "", "", "runtime"),
	TASK("sched:sched_stat_*", 2, "pid", "", "", "delay"),
	TASK("oom:mark_victim", 1, "pid"),

	{ "*", OWNED_BY_CURRENT },
};

const struct source *source_find(const char *tracepoint)
{
	const struct source *source = sources;

	while (fnmatch(source->tracepoint, tracepoint, 0) != 0)
		source++;
	return source;
}

int source_offset_of(const struct source *source, const char *field)
{
	if (source->record == SOURCE_CLASSIC)
		return -1;
	if (strcmp(source->subject, field) == 0)
		return offsetof(struct raw_record, subject);
	for (size_t i = 0; i < RAW_NUMBERS && source->numbers[i]; i++)
		if (strcmp(source->numbers[i], field) == 0)
			return (int)offsetof(struct raw_record, numbers[i]);
	for (size_t i = 0; i < RAW_TEXTS && source->texts[i]; i++)
		if (strcmp(source->texts[i], field) == 0)
			return (int)offsetof(struct raw_record, texts[i]);
	return -1;
}
