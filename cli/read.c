#include <inttypes.h>

#include "output/table.h"
#include "verbs.h"
#include "view/distribution.h"
#include "view/export.h"
#include "view/parts.h"
#include "view/rates.h"

#define DEFAULT_PARTS 10
#define OPTION_PARTS 1

static const struct syntax syntax = {
	.usage = "SET [--parts N]",
	.help = "Read a set's counters now: the totals, and the rates since its last tick.\n"
	        "Reading changes nothing. The exit status is 1 if the set has failed.\n"
	        "\n"
	        "  --parts N  show the N largest parts of an event with key=; default 10\n",
	.longs = (const struct option[]){ { "parts", required_argument, NULL, OPTION_PARTS },
	                                  { 0 } },
	.min_arguments = 1,
	.max_arguments = 1,
};

/* One event of one row, for the lines below its own. */
struct parent {
	struct table *table;
	const struct catalog_set *set;
	const struct counterd_row *row;
	struct unit unit;
	struct reading rate;
	/* Of its total. */
	bool estimated;
	uint64_t duration_usec;
};

static void add_key(struct table *table, const struct catalog_set *set,
                    const struct counterd_row *row)
{
	const char *name = counterd_row_name(row);

	if (strcmp(set->by, "total") != 0)
		table_cell(table, "%s%s%s", reading_key(counterd_row_key(row)), name ? " " : "",
		           name ?: "");
}

static void add_subline(const struct parent *parent, const char *name, struct human total,
                        struct human now, const char *note)
{
	add_key(parent->table, parent->set, parent->row);
	table_cell(parent->table, "  %s", name);
	table_cell(parent->table, "%s", total.text);
	table_cell(parent->table, "%s", parent->rate.reason ? "-" : now.text);
	table_cell(parent->table, "%s", note);
}

static void add_subtotal(const struct parent *parent, const char *name, struct subtotal counts,
                         const struct unit *unit, const char *note)
{
	struct reading rate =
	        reading_of_count(counts.delta, parent->duration_usec, parent->rate.estimated, unit);

	add_subline(parent, name, reading_amount(counts.total, parent->estimated, unit),
	            human_printf("%s%s", reading_text(rate).text, reading_rate_suffix(unit).text),
	            note);
}

static int add_parts(struct parent parent, const struct breakdown *breakdown, size_t max)
{
	AUTO_CLEAR(buffer) name = { 0 };
	AUTO_CLEAR(parts) parts = { 0 };
	struct subtotal rest = { 0 };

	parent.estimated |= breakdown->estimated;
	parent.rate.estimated |= breakdown->sampled;
	if (parts_rank(&parts, breakdown, SUBTOTAL_TOTAL, max) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < parts.n_shown; i++, buffer_reset(&name)) {
		parts_add_name(&name, parts.sorted[i]->name, PART_NAME_WIDTH);
		if (!buffer_string(&name))
			return -ENOMEM;
		add_subtotal(&parent, name.data, *parts.sorted[i], &parent.unit,
		             parts_share(&parts, parts.sorted[i]->total).text);
	}
	for (size_t i = 0; i < parts.n_more; i++)
		rest.delta += parts.sorted[parts.n_shown + i]->delta;
	rest.total = parts.rest;
	if (parts.n_shown > 0 && parts.n_more > 0)
		add_subtotal(&parent, parts_more(&parts).text, rest, &parent.unit,
		             parts_share(&parts, parts.rest).text);
	return 0;
}

static void add_distribution(const struct parent *parent, const struct breakdown *breakdown)
{
	struct distribution all = distribution_of(breakdown, SUBTOTAL_TOTAL);
	struct distribution now = distribution_of(breakdown, SUBTOTAL_DELTA);

	if (all.count == 0)
		return;
	add_subtotal(parent, "count", (struct subtotal){ .delta = now.count, .total = all.count },
	             &(struct unit){ .scale = 1 }, "");
	for (enum quantile i = 0; i < QUANTILE_COUNT; i++)
		add_subline(parent, quantile_name(i),
		            reading_amount(all.bounds[i], parent->estimated, &parent->unit),
		            now.count > 0 ? reading_amount(now.bounds[i], parent->rate.estimated,
		                                           &parent->unit)
		                          : human_printf("-"),
		            "");
}

static int add_breakdown(const struct parent *parent, const char *event, size_t max_parts)
{
	AUTO_CLEAR(breakdown) breakdown = { 0 };
	int r = subtotals_add(&breakdown, parent->row, event)
	                ?: add_parts(*parent, &breakdown, max_parts);

	if (r == 0)
		add_distribution(parent, &breakdown);
	return r;
}

static int add_event(struct table *table, const struct catalog_set *set,
                     const struct counterd_sample *sample, const struct counterd_row *row,
                     const char *name, size_t max_parts)
{
	struct unit unit = unit_of_event(catalog_event(set, name));
	struct reading rate = reading_of_event(sample, row, name, &unit);
	bool estimated = counterd_row_estimated(row, name), gone = counterd_row_gone(row);
	const char *mark = rate.incomplete ? "incomplete" : estimated ? "estimated" : "";
	const char *note = rate.reason ?: mark;
	struct human share = { 0 };
	uint64_t total;

	add_key(table, set, row);
	table_cell(table, "%s", name);
	if (counterd_row_total(row, name, &total) == 0)
		table_cell(table, "%s", reading_amount(total, estimated, &unit).text);
	else
		table_cell(table, "-");
	if (rate.reason)
		table_cell(table, "-");
	else
		table_cell(table, "%s%s", reading_text(rate).text, reading_rate_suffix(&unit).text);
	/* A Read scales nothing, and only the daemon knows which events may be. */
	if (!rate.reason && counterd_row_coverage(row, name) < 1)
		share = human_printf(", NOW is unscaled from %.3g%% of the time",
		                     100 * counterd_row_coverage(row, name));
	table_cell(table, "%s%s%s%s", note, share.text, *note && gone ? ", " : "",
	           gone ? "gone" : "");
	return add_breakdown(&(struct parent){ table, set, row, unit, rate, estimated,
	                                       counterd_sample_duration_usec(sample) },
	                     name, max_parts);
}

static int print_totals(const struct catalog_set *set, const struct counterd_sample *sample,
                        size_t max_parts)
{
	AUTO_CLEAR(table) table = { 0 };
	uint64_t omitted = counterd_sample_omitted_rows(sample);
	const struct counterd_row *row;
	const char *name;

	if (strcmp(set->by, "total") != 0)
		table_column(&table, reading_key_title(set->by), ALIGN_LEFT);
	table_column(&table, "EVENT", ALIGN_LEFT);
	table_column(&table, "TOTAL", ALIGN_RIGHT);
	table_column(&table, "NOW", ALIGN_RIGHT);
	table_column(&table, "", ALIGN_LEFT);
	for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++) {
		for (size_t j = 0; (name = counterd_sample_event(sample, j)); j++)
			if (add_event(&table, set, sample, row, name, max_parts) < 0)
				return -ENOMEM;
		for (size_t j = 0; (name = catalog_metric(set, j)); j++) {
			struct unit unit = unit_of_metric(set, name);

			add_key(&table, set, row);
			table_cell(&table, "%s", name);
			table_cell(&table, "%s", "");
			table_cell(&table, "%s",
			           reading_text(reading_of_metric(sample, row, name, &unit)).text);
			table_cell(&table, "metric");
		}
	}
	if (table_print(&table, stdout) < 0)
		return -ENOMEM;
	if (omitted > 0)
		printf("rows omitted: %" PRIu64 "\n", omitted);
	if (counterd_sample_incomplete(sample))
		puts(READING_ROWS_MISSING);
	else if (omitted == 0 && !counterd_sample_row(sample, 0))
		puts(reading_no_rows(set));
	return 0;
}

int verb_read(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(catalog) catalog = { 0 };
	AUTO(counterd_reply) reply = NULL;
	size_t max_parts = DEFAULT_PARTS;
	const struct catalog_set *set;
	struct error error;
	int r;

	while (options_next(options, &syntax, argc, argv) >= 0)
		max_parts = options_number("--parts", 0, PARTS_LIMIT);
	set = catalog_load_set(&catalog, options->socket, argv[optind], &error);
	if (!set ||
	    remote_ask(options->socket, "io.counterd.Read", set->name, &reply, &error) < 0 ||
	    remote_check_reply(reply, options->socket, &error) < 0 ||
	    remote_check(counterd_reply_sample(reply) ? 0 : -EBADMSG, options->socket, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);

	export_begin(options->format);
	r = options->format == FORMAT_TABLE
	            ? print_totals(set, counterd_reply_sample(reply), max_parts)
	            : export_sample(options->format, reply);
	if (r < 0)
		return complain_no_memory();
	rates_explain(set);
	return catalog_set_has_failed(set) ? EXIT_FAILURE : EXIT_SUCCESS;
}
