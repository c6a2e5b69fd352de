#include "engine/bpf/measure/sources.h"

#include <fnmatch.h>
#include <sys/user.h>

#include "event/key_names.h"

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
	{ "syscalls:sys_enter_*", OWNED_BY_CURRENT, "", SOURCE_CALL_ENTRY, 2 },
	{ "syscalls:sys_exit_*", OWNED_BY_CURRENT, "", SOURCE_CALL_EXIT, 1 },

	REQUEST("block_io_start", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_insert", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_merge", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_issue", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_requeue", OWNED_BY_SUBMITTER, SOURCE_REQUEST, 1),
	REQUEST("block_rq_complete", OWNED_BY_SUBMITTER, SOURCE_COMPLETION, 3),
	REQUEST("block_rq_error", OWNED_BY_SUBMITTER, SOURCE_COMPLETION, 3),
	/* The request has no bio by then. */
	REQUEST("block_io_done", OWNED_BY_NOBODY, SOURCE_REQUEST, 1),
	{ "block:block_bio_complete", OWNED_BY_NOBODY, "", SOURCE_NO_FIELDS },

	{ "net:net_dev_queue", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1, { "len" } },
	{ "net:net_dev_start_xmit", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1, { "len" } },
	{ "skb:consume_skb", OWNED_BY_PACKET, "skbaddr", SOURCE_PACKET, 1 },
	/* A packet that comes in has no socket yet, and one that has been sent may be gone. */
	{ "net:*", OWNED_BY_NOBODY, "", SOURCE_NO_FIELDS },
	{ "napi:*", OWNED_BY_NOBODY, "", SOURCE_NO_FIELDS },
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
	{ "tcp:tcp_sendmsg_locked", OWNED_BY_CURRENT, "", SOURCE_NO_FIELDS },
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

	{ "*", OWNED_BY_CURRENT, "", SOURCE_NO_FIELDS },
};

const struct source *source_find(const char *tracepoint)
{
	const struct source *source = sources;

	while (fnmatch(source->tracepoint, tracepoint, 0) != 0)
		source++;
	return source;
}

/* The record has the number of the call, and from here on a word for each argument or the result.
 */
#define FIRST_ARGUMENT_OFFSET 16

#define REGISTER(name) (int)offsetof(struct user_regs_struct, name)

/* The saved registers begin as ptrace shows them. */
static int register_of(enum record_source source, const struct tracepoint_field *field)
{
#if defined(__x86_64__)
	static const int arguments[] = { REGISTER(rdi), REGISTER(rsi), REGISTER(rdx),
		                         REGISTER(r10), REGISTER(r8),  REGISTER(r9) };
	const int result = REGISTER(rax);
#elif defined(__aarch64__)
	static const int arguments[] = { REGISTER(regs[0]), REGISTER(regs[1]), REGISTER(regs[2]),
		                         REGISTER(regs[3]), REGISTER(regs[4]), REGISTER(regs[5]) };
	const int result = REGISTER(regs[0]);
#else
	static const int arguments[] = { -1 };
	const int result = -1;
#endif
	size_t index = (field->offset - FIRST_ARGUMENT_OFFSET) / sizeof(uint64_t);

	if (field->offset < FIRST_ARGUMENT_OFFSET || index >= ARRAY_SIZE(arguments))
		return -1;
	return source == SOURCE_CALL_EXIT ? result : arguments[index];
}

int source_offset_of(const struct source *source, const struct tracepoint_field *field)
{
	if (source_is_of_one_call(source))
		return register_of(source->record, field);
	if (strcmp(source->subject, field->name) == 0)
		return offsetof(struct raw_record, subject);
	for (size_t i = 0; i < RAW_NUMBERS && source->numbers[i]; i++)
		if (strcmp(source->numbers[i], field->name) == 0)
			return (int)offsetof(struct raw_record, numbers[i]);
	for (size_t i = 0; i < RAW_TEXTS && source->texts[i]; i++)
		if (strcmp(source->texts[i], field->name) == 0)
			return (int)offsetof(struct raw_record, texts[i]);
	return -1;
}

int source_call_number(const char *tracepoint)
{
	/* An event is named after the kernel's function, which is not always the call's name. */
	static const char *const renamed[][2] = {
		{ "newstat", "stat" },           { "newlstat", "lstat" },
		{ "newfstat", "fstat" },         { "newuname", "uname" },
		{ "sendfile64", "sendfile" },    { "umount", "umount2" },
		{ "fadvise64_64", "fadvise64" }, { "arm64_personality", "personality" },
	};
	const char *name = strchr(tracepoint + strlen("syscalls:sys_"), '_') + 1;

	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (strcmp(name, renamed[i][0]) == 0)
			name = renamed[i][1];
	return key_names_find_syscall(name);
}
