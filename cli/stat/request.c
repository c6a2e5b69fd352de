#include "stat/request.h"

#include <sys/syscall.h>

#include "output/output.h"

#define DEFAULT_EVENTS                                                                             \
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,"     \
	"branch-misses"
/* Clocks ignore the level, so :u changes nothing but the privilege that is needed. */
#define HIDDEN_CLOCK "task-clock:u"

enum {
	OPTION_FILTER = 1,
	OPTION_INTERVAL_COUNT,
	OPTION_APPEND,
};

static const struct option longs[] = {
	{ "event", required_argument, NULL, 'e' },
	{ "filter", required_argument, NULL, OPTION_FILTER },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "no-aggr", no_argument, NULL, 'A' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "cgroup", required_argument, NULL, 'G' },
	{ "interval-print", required_argument, NULL, 'I' },
	{ "interval-count", required_argument, NULL, OPTION_INTERVAL_COUNT },
	{ "field-separator", required_argument, NULL, 'x' },
	{ "output", required_argument, NULL, 'o' },
	{ "append", no_argument, NULL, OPTION_APPEND },
	{ 0 },
};

static const struct syntax syntax = {
	.usage = "[-e EVENTS] [OPTION...] [-- COMMAND [ARGUMENT...]]",
	.help = "Count COMMAND from its exec, and pass on its exit status. With a target, count\n"
	        "that instead: while COMMAND runs, or else until it ends or Ctrl-C. With neither,\n"
	        "count the whole machine. No daemon is needed.\n"
	        "\n"
	        "  -e, --event EVENTS         a list as for perf; may repeat\n"
	        "  --filter FILTER            for the tracepoints of the -e before it\n"
	        "  -a, --all-cpus             the whole machine\n"
	        "  -C, --cpu CPUS             only these CPUs, such as 0-3,8\n"
	        "  -A, --no-aggr              a line for each CPU\n"
	        "  -p, --pid PIDS             these processes, their threads and later children\n"
	        "  -t, --tid TIDS             these threads\n"
	        "  -G, --cgroup CGROUPS       each of these cgroups; globs follow new ones\n"
	        "  -I, --interval-print MS    report every MS milliseconds\n"
	        "  --interval-count N         stop after N reports\n"
	        "  -x, --field-separator SEP  the columns of perf stat -x\n"
	        "  -o, --output FILE          write to FILE, not to standard output\n"
	        "  --append                   add to the end of FILE\n",
	.shorts = "+e:aAC:p:t:G:I:x:o:",
	.longs = longs,
	.max_arguments = -1,
};

struct parser {
	struct stat_request *request;
	struct set_config *config;
	struct event_catalog *catalog;
	/* Where the last -e began. */
	size_t last_list;
	bool has_events, all_cpus;
};

static int refuse(int r, const struct error *error)
{
	return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", error->message);
}

static int add_events(struct parser *parser, const char *text)
{
	struct error error;
	int r;

	parser->has_events = true;
	parser->last_list = parser->config->events.count;
	r = set_builder_add_events(&parser->request->builder, parser->catalog, text, &error);
	if (r < 0)
		return refuse(r, &error);
	if (parser->config->events.count == parser->last_list)
		return complain(EXIT_USAGE, "-e has no events; counterctl events shows some");
	return 0;
}

static int add_filter(struct parser *parser, const char *filter)
{
	struct event_list *list = &parser->config->events;
	struct error error;

	if (!parser->has_events)
		return complain(EXIT_USAGE, "--filter must follow the -e of its tracepoints");
	for (size_t i = parser->last_list; i < list->count; i++) {
		int r;

		if (list->events[i].filter)
			return complain(EXIT_USAGE, "%s has a filter already; join the two with &&",
			                list->events[i].name);
		r = event_spec_set_filter(&list->events[i], parser->catalog, filter, &error);
		if (r < 0)
			return refuse(r, &error);
	}
	return 0;
}

static int add_targets(struct parser *parser, enum scope scope, const char *list)
{
	AUTO_FREE char *copy = strdup(list);
	struct error error;

	if (!copy)
		return complain_no_memory();
	if (parser->config->scope != SCOPE_MACHINE && parser->config->scope != scope)
		return complain(EXIT_USAGE, "choose one of -p, -t and -G");
	/* As from $(pidof nginx), a list of ids may have spaces. */
	for (char *rest, *word = strtok_r(copy, scope == SCOPE_CGROUP ? "," : ", \n", &rest); word;
	     word = strtok_r(NULL, scope == SCOPE_CGROUP ? "," : ", \n", &rest)) {
		int r = set_builder_add_target(&parser->request->builder, scope, word,
		                               (struct origin){ 0 }, &error);

		if (r < 0)
			return refuse(r, &error);
	}
	if (parser->config->scope != scope)
		return complain(EXIT_USAGE, "the list after -p, -t or -G is empty");
	return 0;
}

static int set_cpus(struct parser *parser, const char *list)
{
	struct error error;

	cpu_map_free(TAKE_PTR(parser->config->cpus));
	if (cpu_map_parse(list, &parser->config->cpus, &error) < 0)
		return complain(EXIT_USAGE, "-C: %s", error.message);
	if (parser->config->cpus->count == 0)
		return complain(EXIT_USAGE, "-C needs a CPU list, such as 0-3,8");
	return 0;
}

static int take_option(struct parser *parser, int option)
{
	struct stat_request *request = parser->request;

	switch (option) {
	case 'e':
		return add_events(parser, optarg);
	case OPTION_FILTER:
		return add_filter(parser, optarg);
	case 'C':
		return set_cpus(parser, optarg);
	case 'p':
		return add_targets(parser, SCOPE_PID, optarg);
	case 't':
		return add_targets(parser, SCOPE_TID, optarg);
	case 'G':
		return add_targets(parser, SCOPE_CGROUP, optarg);
	case 'a':
		parser->all_cpus = true;
		break;
	case 'A':
		parser->config->by = BY_CPU;
		break;
	case 'I':
		request->interval_usec =
		        options_number("-I", 1, INTERVAL_MAX_USEC / USEC_PER_MSEC) * USEC_PER_MSEC;
		break;
	case OPTION_INTERVAL_COUNT:
		request->interval_count = options_number("--interval-count", 1, UINT32_MAX);
		break;
	case 'x':
		request->separator = strcmp(optarg, "\\t") == 0 ? "\t" : optarg;
		break;
	case 'o':
		request->output = optarg;
		break;
	default:
		request->append = true;
	}
	return 0;
}

/* The set's own rules would catch most of these, but in the words of a config file. */
static const char *find_clash(const struct parser *parser)
{
	const struct stat_request *request = parser->request;
	const struct set_config *config = parser->config;
	bool tasks = request->counts_command || scope_is_tasks(config->scope);

	if (tasks && (parser->all_cpus || config->cpus))
		return "-p and -t count tasks wherever they run; remove -a and -C";
	if (tasks && config->by == BY_CPU)
		return "-A shows CPUs, so it needs -a, -C or -G";
	if (config->n_patterns > 1 && config->by == BY_CPU)
		return "-A shows the CPUs of one cgroup; give -G just one";
	if (request->separator && request->format != FORMAT_TABLE)
		return "choose one of -x, --json and --csv";
	if (request->separator && !*request->separator)
		return "-x needs a separator, as in -x,";
	if (request->interval_count && !request->interval_usec)
		return "--interval-count needs -I";
	if (request->append && !request->output)
		return "--append needs -o";
	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].kind == EVENT_UNCORE &&
		    (tasks || config->scope != SCOPE_MACHINE || config->cpus ||
		     config->by == BY_CPU))
			return "uncore events count for the whole machine; use -a, and no -A, -C "
			       "or -G";
	return NULL;
}

static bool may_count(bool kernel)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = !kernel,
	};
	AUTO_CLOSE int fd =
	        (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd >= 0;
}

static int fall_back_to_user(struct event_list *list)
{
	bool changed = false;

	if (may_count(true) || !may_count(false))
		return 0;
	for (size_t i = 0; i < list->count; i++) {
		int r = event_spec_restrict_to_user(&list->events[i], NULL);

		if (r < 0)
			return complain_no_memory();
		changed |= r;
	}
	if (changed)
		complain(0,
		         "counting user space only (:u); to count the kernel too, run as root or "
		         "with CAP_PERFMON");
	return 0;
}

int stat_request_parse(struct stat_request *request, struct options *options, int argc, char **argv)
{
	AUTO(event_catalog) catalog = NULL;
	struct set_config *config;
	struct parser parser;
	const char *clash;
	int option, status = 0;

	if (event_catalog_new(NULL, &catalog) < 0 ||
	    set_builder_start(&request->builder, "stat", (struct origin){ 0 }) < 0)
		return complain_no_memory();
	config = request->builder.config;
	parser = (struct parser){ request, config, catalog };
	while (status == 0 && (option = options_next(options, &syntax, argc, argv)) >= 0)
		status = take_option(&parser, option);
	if (status == 0 && !parser.has_events)
		status = add_events(&parser, DEFAULT_EVENTS);
	if (status != 0)
		return status;

	request->format = options->format;
	request->command = optind < argc ? argv + optind : NULL;
	request->counts_command = request->command && config->scope == SCOPE_MACHINE &&
	                          !parser.all_cpus && !config->cpus;
	clash = find_clash(&parser);
	if (clash)
		return complain(EXIT_USAGE, "%s", clash);
	if (config->scope == SCOPE_CGROUP && config->by == BY_TOTAL)
		config->by = BY_CGROUP;
	if (request->counts_command || scope_is_tasks(config->scope))
		status = fall_back_to_user(&config->events);
	return status ?: add_events(&parser, HIDDEN_CLOCK);
}

/*
 * The kernel itself follows a task's descendants with plain events, which take hardware counters
 * only while those run. It cannot do so for uprobes, or give each thread a row.
 */
static bool inherits_counters(const struct stat_request *request)
{
	const struct set_config *config = request->builder.config;

	for (size_t i = 0; i < config->events.count; i++)
		if (config->events.events[i].kind == EVENT_UPROBE)
			return false;
	return (request->counts_command || scope_is_tasks(config->scope)) && config->by == BY_TOTAL;
}

int stat_request_finish(struct stat_request *request, pid_t command, struct set_config **ret)
{
	struct set_config *config = request->builder.config;
	AUTO_CLEAR(problem_list) problems = { 0 };
	char pid[16];

	/* The session ends the intervals, so that the first begins when the counting does. */
	config->interval_usec = INTERVAL_MAX_USEC;
	config->enabled = request->counts_command;
	if (inherits_counters(request))
		config->engine = ENGINE_PERF;
	snprintf(pid, sizeof(pid), "%d", command);
	if (request->counts_command && set_builder_add_target(&request->builder, SCOPE_PID, pid,
	                                                      (struct origin){ 0 }, NULL) < 0)
		return complain_no_memory();
	if (set_builder_finish(&request->builder, ret, &problems) == 0)
		return 0;
	for (size_t i = 0; i < problems.count; i++)
		complain(0, "%s", problems.problems[i].message);
	return problems.count > 0 ? EXIT_USAGE : complain_no_memory();
}

void stat_request_clear(struct stat_request *request)
{
	set_builder_clear(&request->builder);
}
