#include "stat/flags.h"

#include <string.h>

#include "output/output.h"

static const struct option taken[] = {
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "all-kernel", no_argument, NULL, FLAG_ALL_KERNEL },
	{ "all-user", no_argument, NULL, FLAG_ALL_USER },
	{ "append", no_argument, NULL, FLAG_APPEND },
	{ "big-num", no_argument, NULL, 'B' },
	{ "by", required_argument, NULL, FLAG_BY },
	{ "cgroup", required_argument, NULL, 'G' },
	{ "container", required_argument, NULL, FLAG_CONTAINER },
	{ "cpu", required_argument, NULL, 'C' },
	{ "delay", required_argument, NULL, 'D' },
	{ "detailed", no_argument, NULL, 'd' },
	{ "event", required_argument, NULL, 'e' },
	{ "field-separator", required_argument, NULL, 'x' },
	{ "filter", required_argument, NULL, FLAG_FILTER },
	{ "for-each-cgroup", required_argument, NULL, FLAG_FOR_EACH_CGROUP },
	{ "hide-zeros", no_argument, NULL, FLAG_HIDE_ZEROS },
	{ "hybrid-merge", no_argument, NULL, FLAG_DEFAULT },
	{ "interval-count", required_argument, NULL, FLAG_INTERVAL_COUNT },
	{ "interval-print", required_argument, NULL, 'I' },
	{ "json-output", no_argument, NULL, 'j' },
	{ "log-fd", required_argument, NULL, FLAG_LOG_FD },
	{ "metrics", required_argument, NULL, 'M' },
	{ "no-aggr", no_argument, NULL, 'A' },
	{ "no-big-num", no_argument, NULL, FLAG_NO_BIG_NUM },
	{ "no-inherit", no_argument, NULL, 'i' },
	{ "no-merge", no_argument, NULL, FLAG_NO_MERGE },
	{ "null", no_argument, NULL, 'n' },
	{ "output", required_argument, NULL, 'o' },
	{ "parts", required_argument, NULL, FLAG_PARTS },
	{ "per-core", no_argument, NULL, FLAG_PER_CORE },
	{ "per-node", no_argument, NULL, FLAG_PER_NODE },
	{ "per-process", no_argument, NULL, FLAG_PER_PROCESS },
	{ "per-socket", no_argument, NULL, FLAG_PER_SOCKET },
	{ "per-thread", no_argument, NULL, FLAG_PER_THREAD },
	{ "pfm-events", required_argument, NULL, 'e' },
	{ "pid", required_argument, NULL, 'p' },
	{ "process", required_argument, NULL, FLAG_PROCESS },
	{ "repeat", required_argument, NULL, 'r' },
	{ "scale", no_argument, NULL, FLAG_DEFAULT },
	{ "sort", required_argument, NULL, FLAG_SORT },
	{ "sync", no_argument, NULL, 'S' },
	{ "td-level", required_argument, NULL, FLAG_TD_LEVEL },
	{ "tid", required_argument, NULL, 't' },
	{ "timeout", required_argument, NULL, FLAG_TIMEOUT },
	{ "topdown", no_argument, NULL, FLAG_TOPDOWN },
	{ "pod", required_argument, NULL, FLAG_POD },
	{ "unit", required_argument, NULL, FLAG_UNIT },
	{ "use", required_argument, NULL, 'M' },
	{ "verbose", no_argument, NULL, 'v' },
};

/* The rest of the flags of perf 6.1 and 6.12. */
static const struct {
	const char *name;
	char letter;
	/* What does the same here, or NULL. */
	const char *instead;
} left_out[] = {
	{ "bpf-attr-map" },
	{ "bpf-counters", 0, "cgroups are counted with BPF unasked" },
	{ "bpf-prog", 'b' },
	{ "control" },
	{ "cputype", 0, "name the PMU, as in cpu_core/cycles/" },
	{ "group", 'g', "write a group as -e '{a,b}'" },
	{ "interval-clear" },
	{ "iostat" },
	{ "metric-no-group" },
	{ "metric-no-merge" },
	{ "metric-no-threshold" },
	{ "metric-only" },
	{ "no-csv-summary" },
	{ "no-scale" },
	{ "per-cache" },
	{ "per-cluster" },
	{ "per-die" },
	{ "percore-show-thread" },
	{ "post" },
	{ "pre" },
	{ "quiet", 0, "use -o /dev/null" },
	{ "record-tpebs" },
	{ "smi-cost" },
	{ "summary" },
	{ "table", 0, "with --csv, -r reports each run" },
	{ "transaction", 'T' },
};

static const char help[] =
        "Count COMMAND from its exec, and pass on its exit status. With a target, count\n"
        "that instead: while COMMAND runs, or else until it ends or Ctrl-C. With neither,\n"
        "count the whole machine. No daemon is needed. The flags are those of perf stat.\n"
        "\n"
        "What:\n"
        "  -e, --event EVENTS         a list as for perf; may repeat\n"
        "  --filter FILTER            for the tracepoints of the -e before it\n"
        "  -d, --detailed             add cache events; -dd and -ddd add more\n"
        "  -M, --metrics NAMES        presets or their metrics, such as cache,ipc\n"
        "  --use PRESETS              the same, as a config spells it\n"
        "  --topdown                  top-down analysis\n"
        "  --td-level N               its depth: 1 or 2, or 0 for the deepest\n"
        "  --all-user                 count user space only\n"
        "  --all-kernel               count the kernel only\n"
        "  -n, --null                 no events, just the time\n"
        "Whom:\n"
        "  -a, --all-cpus             the whole machine\n"
        "  -C, --cpu CPUS             only these CPUs, such as 0-3,8\n"
        "  -p, --pid PIDS             these processes, their threads and later children\n"
        "  -t, --tid TIDS             these threads\n"
        "  -i, --no-inherit           without later threads and children\n"
        "  --process NAMES            processes by name; globs follow new ones\n"
        "  --unit UNITS               each of these systemd units; likewise\n"
        "  --container NAMES          each of these containers; likewise\n"
        "  --pod NAMES                each of these pods; likewise\n"
        "  -G, --cgroup CGROUPS       each of these cgroups; likewise\n"
        "  --for-each-cgroup REGEXES  each cgroup that matches now\n"
        "Lines:\n"
        "  -A, --no-aggr              one for each CPU\n"
        "  --per-core                 or core\n"
        "  --per-socket               or socket\n"
        "  --per-node                 or NUMA node\n"
        "  --per-process              or process\n"
        "  --per-thread               or thread\n"
        "  --by ROWS                  the same, as top spells it: --by thread\n"
        "  --sort KEY                 by count, by name, or rows by an event or metric\n"
        "  --hide-zeros               leave out counts of 0\n"
        "  --parts N                  the N largest parts of an event with key=\n"
        "When:\n"
        "  -r, --repeat N             run N times, and give the mean and its spread\n"
        "  -D, --delay MS             start to count after MS milliseconds\n"
        "  --timeout MS               stop after MS milliseconds, and end COMMAND\n"
        "  -I, --interval-print MS    report every MS milliseconds\n"
        "  --interval-count N         stop after N reports\n"
        "  -S, --sync                 call sync() before each run\n"
        "Output, on standard error but for --json and --csv:\n"
        "  -x, --field-separator SEP  the columns of perf stat -x\n"
        "  -j, --json-output          the lines of perf stat -j\n"
        "  -B, --big-num              thousands separators in the table; the default\n"
        "  --no-big-num               none\n"
        "  -o, --output FILE          write to FILE\n"
        "  --append                   add to the end of FILE\n"
        "  --log-fd FD                write to an open file descriptor\n"
        "  -v, --verbose              explain every <not supported>, also with -x and -j\n";

static _Noreturn void refuse(size_t index, bool by_letter)
{
	const char *instead = left_out[index].instead, letter[] = { left_out[index].letter, '\0' };

	exit(complain(EXIT_USAGE, "%s%s is a flag of perf stat that counterctl stat leaves out%s%s",
	              by_letter ? "-" : "--", by_letter ? letter : left_out[index].name,
	              instead ? "; " : "", instead ?: ""));
}

int stat_flags_next(struct options *options, int argc, char **argv)
{
	struct option longs[ARRAY_SIZE(taken) + ARRAY_SIZE(left_out) + 1] = { 0 };
	const struct syntax syntax = {
		.usage = "[-e EVENTS] [OPTION...] [-- COMMAND [ARGUMENT...]]",
		.help = help,
		.shorts = "+e:dM:naC:p:t:iG:Ar:D:I:Sx:jBo:vbgT",
		.longs = longs,
		.max_arguments = -1,
	};
	int flag;

	memcpy(longs, taken, sizeof(taken));
	for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
		longs[ARRAY_SIZE(taken) + i] = (struct option){ left_out[i].name, optional_argument,
			                                        NULL, FLAG_LEFT_OUT + (int)i };
	flag = options_next(options, &syntax, argc, argv);
	for (size_t i = 0; flag > 0 && i < ARRAY_SIZE(left_out); i++)
		if (flag == FLAG_LEFT_OUT + (int)i || flag == left_out[i].letter)
			refuse(i, flag == left_out[i].letter);
	return flag;
}
