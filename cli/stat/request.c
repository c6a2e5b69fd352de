#include "stat/request.h"

#include <limits.h>
#include <stdarg.h>

#include "config/set_builder.h"
#include "output/output.h"
#include "stat/flags.h"
#include "view/parts.h"

#define RUN_LIMIT 1000000
#define TOPDOWN_LEVELS 2
#define WAIT_LIMIT_MSEC (366 * USEC_PER_DAY / USEC_PER_MSEC)

struct parser {
	struct stat_request *request;
	/* What is settled only at the end. */
	bool all_cpus, no_merge, perf_json, topdown;
	uint64_t topdown_level;
	/* A flag has chosen the request's `by`. */
	bool has_by;
};

static int add_targets(struct stat_request *request, enum scope scope, int flag)
{
	bool patterns = flag == FLAG_FOR_EACH_CGROUP;

	if (request->scope != SCOPE_MACHINE &&
	    (request->scope != scope || request->cgroup_patterns != patterns))
		return complain(
		        EXIT_USAGE,
		        "choose one of -p, -t, --process, --unit, --container, --pod, -G and "
		        "--for-each-cgroup");
	request->scope = scope;
	request->cgroup_patterns = patterns;
	if (flag == 'G')
		request->n_cgroup_events = request->events.count;
	return words_add_targets(&request->targets, scope, optarg, flag == 'G');
}

static int set_cpus(struct stat_request *request)
{
	struct error error;

	cpu_map_free(TAKE_PTR(request->cpus));
	if (cpu_map_parse(optarg, &request->cpus, &error) < 0)
		return complain(EXIT_USAGE, "-C: %s", error.message);
	if (request->cpus->count == 0)
		return complain(EXIT_USAGE, "-C needs a CPU list, such as 0-3,8");
	return 0;
}

static int set_by(struct parser *parser, enum by by)
{
	if (parser->has_by && parser->request->by != by)
		return complain(EXIT_USAGE, "choose one of -A, --by and the --per- flags");
	parser->has_by = true;
	parser->request->by = by;
	return 0;
}

static int set_level(struct stat_request *request, const char *level)
{
	if (strcmp(TAKE(request->level, level) ?: level, level) != 0)
		return complain(EXIT_USAGE, "choose one of --all-user and --all-kernel");
	return 0;
}

static uint64_t take_msec(const char *flag, uint64_t min, uint64_t max)
{
	return options_number(flag, min, max) * USEC_PER_MSEC;
}

/* Those that cannot be wrong, or end the process if they are. */
static void take_setting(struct parser *parser, int flag)
{
	struct stat_request *request = parser->request;

	switch (flag) {
	case 'd':
		request->detail++;
		break;
	case FLAG_TD_LEVEL:
		parser->topdown_level =
		        options_number("--td-level", 0, TOPDOWN_LEVELS) ?: TOPDOWN_LEVELS;
		break;
	case 'r':
		request->n_runs = options_number("-r", 0, RUN_LIMIT);
		break;
	case FLAG_TIMEOUT:
		request->timeout_usec = take_msec("--timeout", 1, WAIT_LIMIT_MSEC);
		break;
	case 'I':
		request->interval_usec = take_msec("-I", 1, INTERVAL_MAX_USEC / USEC_PER_MSEC);
		break;
	case FLAG_INTERVAL_COUNT:
		request->interval_count = options_number("--interval-count", 1, UINT32_MAX);
		break;
	case 'x':
		request->separator = strcmp(optarg, "\\t") == 0 ? "\t" : optarg;
		break;
	case 'o':
		request->output = strcmp(optarg, "-") == 0 ? NULL : optarg;
		break;
	case FLAG_LOG_FD:
		request->log_fd = (int)options_number("--log-fd", 0, INT_MAX);
		break;
	case 'B':
	case FLAG_NO_BIG_NUM:
		request->plain_numbers = flag == FLAG_NO_BIG_NUM;
		break;
	case FLAG_PARTS:
		request->has_max_parts = true;
		request->max_parts = options_number("--parts", 0, PARTS_LIMIT);
		break;
	case FLAG_SORT:
		request->sort = optarg;
		break;
	default:
		parser->all_cpus |= flag == 'a';
		parser->no_merge |= flag == FLAG_NO_MERGE;
		parser->perf_json |= flag == 'j';
		parser->topdown |= flag == FLAG_TOPDOWN;
		request->null_run |= flag == 'n';
		request->no_inherit |= flag == 'i';
		request->sync |= flag == 'S';
		request->append |= flag == FLAG_APPEND;
		request->hide_zeros |= flag == FLAG_HIDE_ZEROS;
		request->verbose |= flag == 'v';
	}
}

static int take_flag(struct parser *parser, int flag)
{
	struct stat_request *request = parser->request;
	enum by by;

	switch (flag) {
	case 'e':
		return event_flags_add(&request->events, optarg);
	case FLAG_FILTER:
		return event_flags_add_filter(&request->events, optarg);
	case 'M':
		if (!optarg[strspn(optarg, ", ")])
			return complain(EXIT_USAGE, "-M needs a preset or a metric, such as ipc");
		return words_add_presets(&request->metrics, optarg);
	case 'D':
		if (strcmp(optarg, "-1") == 0)
			return complain(EXIT_USAGE,
			                "-D -1 waits for --control, a flag of perf stat "
			                "that counterctl stat leaves out");
		request->delay_usec = take_msec("-D", 0, WAIT_LIMIT_MSEC);
		return 0;
	case FLAG_ALL_USER:
	case FLAG_ALL_KERNEL:
		return set_level(request, flag == FLAG_ALL_USER ? "u" : "k");
	case 'C':
		return set_cpus(request);
	case 'p':
		return add_targets(request, SCOPE_PID, flag);
	case 't':
		return add_targets(request, SCOPE_TID, flag);
	case FLAG_PROCESS:
		return add_targets(request, SCOPE_PROCESS, flag);
	case FLAG_UNIT:
		return add_targets(request, SCOPE_UNIT, flag);
	case FLAG_CONTAINER:
		return add_targets(request, SCOPE_CONTAINER, flag);
	case FLAG_POD:
		return add_targets(request, SCOPE_POD, flag);
	case 'G':
	case FLAG_FOR_EACH_CGROUP:
		return add_targets(request, SCOPE_CGROUP, flag);
	case FLAG_BY:
		return by_flag_parse(optarg, &by) ?: set_by(parser, by);
	case 'A':
		return set_by(parser, BY_CPU);
	case FLAG_PER_CORE:
		return set_by(parser, BY_CORE);
	case FLAG_PER_SOCKET:
		return set_by(parser, BY_SOCKET);
	case FLAG_PER_NODE:
		return set_by(parser, BY_NODE);
	case FLAG_PER_PROCESS:
		return set_by(parser, BY_PROCESS);
	case FLAG_PER_THREAD:
		return set_by(parser, BY_THREAD);
	default:
		take_setting(parser, flag);
		return 0;
	}
}

/* The set's own rules would catch some of these, but in the words of a config file. */
static const char *find_target_clash(const struct parser *parser)
{
	const struct stat_request *request = parser->request;
	bool tasks = request->counts_command || scope_is_tasks(request->scope);
	bool by_topology =
	        request->by == BY_CORE || request->by == BY_SOCKET || request->by == BY_NODE;
	bool cgroups = scope_is_cgroups(request->scope);

	if (request->by == BY_CGROUP && !cgroups)
		return "--by cgroup needs --unit, --container, --pod or -G";
	if (parser->has_by && request->by == BY_TOTAL && cgroups)
		return "stat reports each cgroup, and not their sum; use counterctl watch --by "
		       "total";
	if (tasks && request->by == BY_CPU)
		return "a line for each CPU needs -a, -C or -G";
	if (by_topology && (tasks || request->scope != SCOPE_MACHINE))
		return "cores, sockets and nodes divide the machine; use -a or -C";
	if (parser->no_merge && request->by != BY_CPU)
		return "--no-merge is a flag of perf stat that counterctl stat takes only "
		       "beside -A; name one box or core type, as in uncore_imc_0/.../";
	if (request->no_inherit && request->scope == SCOPE_PROCESS)
		return "-i does not go with --process; use -p";
	if (request->counts_command && by_is_tasks(request->by) && stat_request_averages(request))
		return "each run of a command has other tasks, so -r has no mean for them; "
		       "add --csv";
	return NULL;
}

static const char *find_clash(const struct parser *parser, enum format format)
{
	const struct stat_request *request = parser->request;

	if (!!request->separator + parser->perf_json + (format != FORMAT_TABLE) > 1)
		return "choose one of -x, -j, --json and --csv";
	if (request->separator && !*request->separator)
		return "-x needs a separator, as in -x,";
	if (request->format == STAT_JSON && (request->sort || request->hide_zeros))
		return "--json prints whole samples; "
		       "use --sort and --hide-zeros with another format";
	if (request->format == STAT_JSON && request->has_max_parts)
		return "--json prints whole samples; use --parts with another format";
	if (request->interval_count && !request->interval_usec)
		return "--interval-count needs -I";
	if (request->append && !request->output && request->log_fd < 0)
		return "--append needs -o";
	if (request->output && request->log_fd >= 0)
		return "choose one of -o and --log-fd";
	if (request->n_runs != 1 && !request->command && !request->timeout_usec &&
	    !request->interval_count)
		return "-r needs a command, --timeout or --interval-count to end each run";
	if (parser->topdown_level && !parser->topdown)
		return "--td-level needs --topdown";
	return find_target_clash(parser);
}

static enum stat_format choose_format(const struct parser *parser, enum format format)
{
	if (format != FORMAT_TABLE)
		return format == FORMAT_JSON ? STAT_JSON : STAT_CSV;
	if (parser->perf_json)
		return STAT_PERF_JSON;
	return parser->request->separator ? STAT_PERF_COLUMNS : STAT_TABLE;
}

int stat_request_parse(struct stat_request *request, struct options *options, int argc, char **argv)
{
	struct parser parser = { request };
	const char *clash;
	int flag, status = 0;

	request->n_runs = 1;
	request->log_fd = -1;
	while (status == 0 && (flag = stat_flags_next(options, argc, argv)) >= 0)
		status = take_flag(&parser, flag);
	if (status != 0)
		return status;

	request->format = choose_format(&parser, options->format);
	request->command = optind < argc ? argv + optind : NULL;
	request->counts_command = request->command && request->scope == SCOPE_MACHINE &&
	                          !parser.all_cpus && !request->cpus;
	clash = find_clash(&parser, options->format);
	if (clash)
		return complain(EXIT_USAGE, "%s", clash);
	/* Cgroups have a line each in any case. */
	if (request->by == BY_CGROUP)
		request->by = BY_TOTAL;
	if (scope_is_tasks(request->scope) && (parser.all_cpus || request->cpus)) {
		stat_tell(request, "tasks are counted wherever they run: -a and -C are ignored");
		cpu_map_free(TAKE_PTR(request->cpus));
	}
	if (!parser.topdown)
		return 0;
	return words_add_presets(&request->metrics,
	                         parser.topdown_level == 2 ? "topdown" : "topdown-level1");
}

void stat_request_clear(struct stat_request *request)
{
	event_flags_clear(&request->events);
	words_clear(&request->metrics);
	words_clear(&request->targets);
	cpu_map_free(request->cpus);
}

bool stat_shares_stderr(const struct stat_request *request)
{
	return (request->format == STAT_PERF_COLUMNS || request->format == STAT_PERF_JSON) &&
	       !request->output && (request->log_fd < 0 || request->log_fd == STDERR_FILENO) &&
	       !isatty(STDERR_FILENO);
}

void stat_tell(const struct stat_request *request, const char *format, ...)
{
	char message[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (stat_shares_stderr(request))
		fputs("# ", stderr);
	complain(0, "%s", message);
}
