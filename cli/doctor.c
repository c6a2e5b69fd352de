/* counterctl doctor: what this machine and user allow, and how to fix the rest. */
#include "doctor/checks.h"
#include "output/record.h"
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
	{ "kernel", check_kernel },       { "capabilities", check_capabilities },
	{ "paranoid", check_paranoid },   { "tracefs", check_tracefs },
	{ "cgroup2", check_cgroup2 },     { "bpf", check_bpf },
	{ "uprobes", check_uprobes },     { "pmu", check_pmu },
	{ "counters", check_counters },   { "nmi-watchdog", check_nmi_watchdog },
	{ "nohz-full", check_nohz_full }, { "fds", check_fds },
	{ "socket", check_socket },
};

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_BROKEN] = "broken",
};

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

static int print_records(enum format format, const struct finding *findings)
{
	static const char fields[] = "check,state,detail,fix";
	int r = 0;

	record_begin(format, fields);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(checks); i++) {
		const struct finding *finding = &findings[i];

		r = record_print(format, fields,
		                 json_pack("{ss ss so so*}", "check", checks[i].name, "state",
		                           verdict_names[finding->verdict], "detail",
		                           output_json_text(finding->detail), "fix",
		                           output_json_text(*finding->fix ? finding->fix : NULL)));
	}
	return r;
}

int verb_doctor(struct options *options, int argc, char **argv)
{
	AUTO(event_catalog) catalog = NULL;
	struct finding findings[ARRAY_SIZE(checks)];
	int r, status = EXIT_SUCCESS;

	options_next(options, &syntax, argc, argv);
	if (event_catalog_new(NULL, &catalog) < 0)
		return complain_no_memory();
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		findings[i] = checks[i].run(&(struct patient){ catalog, options->socket });
		if (findings[i].verdict == VERDICT_BROKEN)
			status = EXIT_FAILURE;
	}
	r = options->format == FORMAT_TABLE ? print_table(findings)
	                                    : print_records(options->format, findings);
	return r < 0 ? complain_no_memory() : status;
}
