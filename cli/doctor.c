/* counterctl doctor: what this machine and user allow, and how to fix the rest. */
#include <stdarg.h>

#include "doctor/checks.h"
#include "output/csv.h"
#include "output/table.h"
#include "verbs.h"

static const struct syntax syntax = {
	.usage = "",
	.help = "Tries what counterd needs, as this user, and says how to get what is missing.\n"
	        "Each check is ok, limited (some sets or events will not count) or broken\n"
	        "(nothing counts, or counts are wrong). The exit status is 1 if one is broken.\n",
};

static const struct {
	const char *name;
	check_fn *run;
} checks[] = {
	{ "kernel", check_kernel },     { "capabilities", check_capabilities },
	{ "paranoid", check_paranoid }, { "tracefs", check_tracefs },
	{ "cgroup2", check_cgroup2 },   { "bpf", check_bpf },
	{ "uprobes", check_uprobes },   { "pmu", check_pmu },
	{ "counters", check_counters }, { "nmi-watchdog", check_nmi_watchdog },
	{ "fds", check_fds },           { "socket", check_socket },
};

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_BROKEN] = "broken",
};

struct finding finding_make(enum verdict verdict, const char *fix, const char *format, ...)
{
	struct finding finding = { .verdict = verdict };
	va_list arguments;

	snprintf(finding.fix, sizeof(finding.fix), "%s", fix ?: "");
	va_start(arguments, format);
	vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
	va_end(arguments);
	return finding;
}

struct finding finding_from_message(const char *message)
{
	const char *end = strchrnul(message, ';');

	return finding_make(VERDICT_LIMITED, end + strspn(end, "; "), "%.*s", (int)(end - message),
	                    message);
}

static int print_table(const struct finding *findings)
{
	AUTO_CLEAR(table) table = { 0 };

	table_column(&table, "CHECK", ALIGN_LEFT);
	table_column(&table, "STATE", ALIGN_LEFT);
	table_column(&table, "DETAIL", ALIGN_LEFT);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		table_cell(&table, "%s", checks[i].name);
		table_cell(&table, "%s", verdict_names[findings[i].verdict]);
		table_cell(&table, "%s", findings[i].detail);
		if (*findings[i].fix) {
			table_cell(&table, "%s", "");
			table_cell(&table, "fix:");
			table_cell(&table, "%s", findings[i].fix);
		}
	}
	return table_print(&table, stdout);
}

static int print_json(const struct finding *findings)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(checks); i++)
		r = output_json(stdout,
		                json_pack("{ss ss so ss*}", "check", checks[i].name, "state",
		                          verdict_names[findings[i].verdict], "detail",
		                          output_json_text(findings[i].detail), "fix",
		                          *findings[i].fix ? findings[i].fix : NULL));
	return r;
}

static int print_csv(const struct finding *findings)
{
	struct csv csv = { .out = stdout };
	int r = 0;

	csv_header(&csv, "check,state,detail,fix");
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(checks); i++) {
		csv_text(&csv, checks[i].name);
		csv_text(&csv, verdict_names[findings[i].verdict]);
		csv_text(&csv, findings[i].detail);
		csv_text(&csv, findings[i].fix);
		r = csv_end(&csv);
	}
	return r;
}

int verb_doctor(struct options *options, int argc, char **argv)
{
	static int (*const print[])(const struct finding *findings) = {
		[FORMAT_TABLE] = print_table,
		[FORMAT_JSON] = print_json,
		[FORMAT_CSV] = print_csv,
	};
	AUTO(event_catalog) catalog = NULL;
	struct finding findings[ARRAY_SIZE(checks)];
	int status = EXIT_SUCCESS;

	options_next(options, &syntax, argc, argv);
	if (event_catalog_new(NULL, &catalog) < 0)
		return complain_no_memory();
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		findings[i] = checks[i].run(&(struct patient){ catalog, options->socket });
		if (findings[i].verdict == VERDICT_BROKEN)
			status = EXIT_FAILURE;
	}
	return print[options->format](findings) < 0 ? complain_no_memory() : status;
}
