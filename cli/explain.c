#include <inttypes.h>

#include "event/event.h"
#include "output/record.h"
#include "output/table.h"
#include "verbs.h"

enum {
	OPTION_SYSFS = 1,
	OPTION_FILTER,
};

static const struct syntax syntax = {
	.usage = "[--sysfs DIR] EVENTS...",
	.help = "Show how events are encoded for the kernel, one line for each kernel event.\n"
	        "Nothing is opened. The exit status is 1 for an event that is unknown on this\n"
	        "machine, and 2 for bad syntax.\n"
	        "\n"
	        "  --sysfs DIR      read DIR in place of /sys, such as another machine's copy\n"
	        "  --filter FILTER  check a tracepoint filter against each of the events\n",
	.longs = (const struct option[]){ { "sysfs", required_argument, NULL, OPTION_SYSFS },
	                                  { "filter", required_argument, NULL, OPTION_FILTER },
	                                  { 0 } },
	.min_arguments = 1,
	.max_arguments = -1,
};

static const char fields[] =
        "name,type,config,config1,config2,excludeUser,excludeKernel,excludeHv,excludeIdle,"
        "excludeHost,excludeGuest,pinned,exclusive,bpType,kind,pmu,cpus,group,unit,scale,filter,"
        "ignored,reason,sum,until,match,key,hist,owner";

static json_t *hex(uint64_t value)
{
	return json_sprintf("0x%" PRIx64, value);
}

static json_t *describe_cpus(const struct cpu_map *cpus)
{
	AUTO_CLEAR(buffer) text = { 0 };

	if (!cpus)
		return NULL;
	cpu_map_format(cpus, &text);
	return json_string(buffer_string(&text));
}

static void add_match(struct buffer *out, const struct measure *measure)
{
	for (size_t i = 0; i < measure->n_match; i++)
		buffer_printf(out, "%s%s", i ? "+" : "", measure->match[0][i].name);
}

/* Takes the record, and returns it with the terms, or NULL. */
static json_t *describe_measure(json_t *record, const struct event_spec *event)
{
	const struct measure *measure = event->measure;
	AUTO_CLEAR(buffer) match = { 0 };
	json_t *terms;

	if (!record || !measure || event->unavailable)
		return record;
	add_match(&match, measure);
	terms = json_pack(
	        "{so* so* so* so* so* so*}", "sum",
	        output_json_text(measure->amount == AMOUNT_FIELD ? measure->sum.name : NULL),
	        "until", output_json_text(measure->until ? measure->until->tracepoint : NULL),
	        "match", output_json_text(measure->n_match ? buffer_string(&match) : NULL), "key",
	        output_json_text(measure->keyed ? measure->key.name : NULL), "hist",
	        measure->hist ? json_true() : NULL, "owner", json_true());
	if (json_object_update_new(record, terms) < 0 || match.failed)
		json_decref(TAKE_PTR(record));
	return record;
}

static json_t *describe(const struct event_spec *event, const struct event_part *part)
{
	const struct perf_event_attr *attr = &part->attr;

	return json_pack(
	        "{so sI so so so sb sb sb sb sb sb sb sb so* ss so so* so* so* sf so* so* so*}",
	        "name", output_json_text(event->name), "type", (json_int_t)attr->type, "config",
	        hex(attr->config), "config1", hex(attr->config1), "config2", hex(attr->config2),
	        "excludeUser", attr->exclude_user, "excludeKernel", attr->exclude_kernel,
	        "excludeHv", attr->exclude_hv, "excludeIdle", attr->exclude_idle, "excludeHost",
	        attr->exclude_host, "excludeGuest", attr->exclude_guest, "pinned", attr->pinned,
	        "exclusive", attr->exclusive, "bpType",
	        attr->bp_type ? json_integer(attr->bp_type) : NULL, "kind",
	        event_kind_name(event->kind), "pmu", output_json_text(part->pmu), "cpus",
	        describe_cpus(part->cpus), "group",
	        event->group ? json_integer(event->group) : NULL, "unit",
	        output_json_text(event->unit), "scale", event->scale, "filter",
	        output_json_text(event->filter), "ignored", output_json_text(event->ignored),
	        "reason", output_json_text(event->unavailable));
}

static int print_records(enum format format, const struct event_list *list)
{
	int r = 0;

	record_begin(format, fields);
	for (const struct event_spec *event = list->events; event < list->events + list->count;
	     event++)
		for (size_t i = 0; r == 0 && i < event->n_parts; i++)
			r = record_print(
			        format, fields,
			        describe_measure(describe(event, &event->parts[i]), event));
	return r;
}

/* Each note begins with a separator, which the cell leaves off the first. */
#define NOTE "; "

static void add_part_notes(struct buffer *notes, const struct event_part *part)
{
	static const char *const accesses[] = { "", "reads", "writes", "reads and writes", "runs" };
	const struct perf_event_attr *attr = &part->attr;
	bool breakpoint = attr->bp_type > 0 && attr->bp_type < ARRAY_SIZE(accesses);

	if (breakpoint)
		buffer_printf(notes, NOTE "%s of %llu bytes at %#llx", accesses[attr->bp_type],
		              attr->bp_len, attr->bp_addr);
	if (!breakpoint && attr->config1)
		buffer_printf(notes, NOTE "config1 %#llx", attr->config1);
	if (!breakpoint && attr->config2)
		buffer_printf(notes, NOTE "config2 %#llx", attr->config2);
	buffer_add_string(notes, attr->exclude_idle ? NOTE "not when idle" : "");
	buffer_add_string(notes, attr->exclude_host ? NOTE "guests only" : "");
	buffer_add_string(notes, attr->exclude_guest ? NOTE "host only" : "");
	buffer_add_string(notes, attr->pinned ? NOTE "pinned" : "");
	buffer_add_string(notes, attr->exclusive ? NOTE "exclusive" : "");
	if (part->cpus) {
		buffer_add_string(notes, NOTE "on CPU ");
		cpu_map_format(part->cpus, notes);
	}
}

static void add_measure_notes(struct buffer *notes, const struct measure *measure)
{
	if (measure->amount == AMOUNT_FIELD)
		buffer_printf(notes, NOTE "sum of %s", measure->sum.name);
	if (measure->amount == AMOUNT_DURATION) {
		buffer_printf(notes, NOTE "time until %s %s", measure->until->tracepoint,
		              measure->n_match ? "with the same " : "in the same thread");
		add_match(notes, measure);
	}
	if (measure->amount == AMOUNT_ONE && !measure->keyed)
		buffer_add_string(notes, NOTE "counted for its owner");
	if (measure->keyed)
		buffer_printf(notes, NOTE "parts by %s",
		              measure->amount == AMOUNT_CPU_WAIT ? "cause" : measure->key.name);
	buffer_add_string(notes, measure->hist ? NOTE "histogram" : "");
	buffer_add_string(notes, NOTE "needs BPF");
}

static void add_event_notes(struct buffer *notes, const struct event_spec *event)
{
	if (event->kind == EVENT_WALL_TIME)
		buffer_add_string(notes, NOTE "no kernel event");
	if (event->kind == EVENT_CGROUP)
		buffer_add_string(notes, NOTE "read from a file of each cgroup");
	if (event->measure && !event->unavailable)
		add_measure_notes(notes, event->measure);
	if (event->group)
		buffer_printf(notes, NOTE "%sgroup %u", event->weak ? "weak " : "", event->group);
	if (event->unit || event->scale != 1)
		buffer_printf(notes, NOTE "x %g %s", event->scale, event->unit ?: "");
	if (event->filter)
		buffer_printf(notes, NOTE "if %s", event->filter);
	if (event->ignored)
		buffer_printf(notes, NOTE "no effect: %s", event->ignored);
	if (event->unavailable)
		buffer_add_string(notes, NOTE "not counted");
}

static const char *levels(const struct perf_event_attr *attr)
{
	if (attr->exclude_user == attr->exclude_kernel)
		return !attr->exclude_user ? "all" : attr->exclude_hv ? "none" : "hypervisor";
	return attr->exclude_user ? "kernel" : "user";
}

static int add_row(struct table *table, const struct event_spec *event,
                   const struct event_part *part)
{
	AUTO_CLEAR(buffer) notes = { 0 };

	table_cell(table, "%s", event->name);
	if (part) {
		table_cell(table, "%s", part->pmu);
		table_cell(table, "%u", part->attr.type);
		table_cell(table, "0x%llx", part->attr.config);
		table_cell(table, "%s", levels(&part->attr));
		add_part_notes(&notes, part);
	}
	for (int i = 0; !part && i < 4; i++)
		table_cell(table, "-");
	add_event_notes(&notes, event);
	if (!buffer_string(&notes))
		return -ENOMEM;
	table_cell(table, "%s", notes.size > 0 ? notes.data + strlen(NOTE) : "");
	return 0;
}

static int print_table(const struct event_list *list)
{
	static const char *const titles[] = { "EVENT", "PMU", "TYPE", "CONFIG", "LEVELS", "NOTES" };
	AUTO_CLEAR(table) table = { 0 };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(&table, titles[i], i == 2 || i == 3 ? ALIGN_RIGHT : ALIGN_LEFT);
	for (size_t i = 0; r >= 0 && i < list->count; i++) {
		const struct event_spec *event = &list->events[i];

		if (event->n_parts == 0)
			r = add_row(&table, event, NULL);
		for (size_t j = 0; r >= 0 && j < event->n_parts; j++)
			r = add_row(&table, event, &event->parts[j]);
	}
	return r < 0 ? r : table_print(&table, stdout);
}

/* An event with no encoding to show is a failure. */
static int report_reasons(const struct event_list *list)
{
	int status = EXIT_SUCCESS;

	output_flush();
	for (size_t i = 0; i < list->count; i++) {
		const struct event_spec *event = &list->events[i];

		if (event->unavailable)
			status = complain(event->n_parts ? status : EXIT_FAILURE,
			                  "%s: not counted: %s", event->name, event->unavailable);
	}
	return status;
}

int verb_explain(struct options *options, int argc, char **argv)
{
	const char *sysfs = NULL, *filter = NULL;
	AUTO(event_catalog) catalog = NULL;
	AUTO_CLEAR(event_list) list = { 0 };
	struct error error;
	int option, r = 0;

	while ((option = options_next(options, &syntax, argc, argv)) >= 0) {
		if (option == OPTION_SYSFS)
			sysfs = options_directory("--sysfs");
		else
			filter = optarg;
	}
	if (event_catalog_new(sysfs, &catalog) < 0)
		return complain_no_memory();
	for (int i = optind; r >= 0 && i < argc; i++)
		r = event_list_parse(&list, catalog, argv[i], &error);
	for (size_t i = 0; r >= 0 && filter && i < list.count; i++)
		r = event_spec_set_filter(&list.events[i], catalog, filter, &error);
	if (r < 0)
		return complain(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", error.message);
	if (list.count == 0)
		return complain(EXIT_USAGE, "the list has no events; counterctl events shows some");

	r = options->format == FORMAT_TABLE ? print_table(&list)
	                                    : print_records(options->format, &list);
	return r < 0 ? complain_no_memory() : report_reasons(&list);
}
