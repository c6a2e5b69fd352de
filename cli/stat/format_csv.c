#include <inttypes.h>

#include "output/csv.h"
#include "output/human.h"
#include "stat/format.h"

/* A part or a bucket leaves `event` and `delta` empty, so that a sum of those counts nothing twice.
 */
int stat_print_csv(void *userdata, const struct stat_line *line)
{
	const struct stat_printer *printer = userdata;
	const struct stat_line *parent = line->parent;
	const struct event_spec *event = parent ? parent->event : line->event;
	struct human count = human_printf("%" PRIu64, line->count);
	struct csv csv = { .out = printer->out };

	csv_number(&csv, "%" PRIu64, line->row->time_usec);
	csv_number(&csv, "%.0f", line->row->duration_usec.mean);
	csv_text(&csv, line->row->key);
	csv_text(&csv, parent ? NULL : line->name);
	csv_text(&csv, line->event && !line->missing ? count.text : NULL);
	csv_text(&csv, event ? event->unit : NULL);
	csv_text(&csv, event ? human_printf("%.15g", event->scale).text : NULL);
	csv_text(&csv, !line->missing && line->coverage < 1
	                       ? human_printf("%.6f", line->coverage).text
	                       : NULL);
	csv_text(&csv, reason_name(line->cell->reason));
	csv_text(&csv, line->cell->incomplete ? "true" : NULL);
	csv_text(&csv, line->row->name);
	csv_text(&csv, stat_row_cgroup(line->row));
	csv_number(&csv, "%s",
	           !event && !line->missing ? human_printf("%.15g", line->amount).text : "");
	csv_text(&csv, parent ? parent->name : NULL);
	csv_text_or_integer(&csv, line->kind == LINE_PART ? line->name : NULL);
	csv_text(&csv,
	         line->kind == LINE_BUCKET ? human_printf("%" PRIu64, line->bound).text : NULL);
	csv_text(&csv, parent ? count.text : NULL);
	csv_text(&csv, line->kind == LINE_PART && line->cell->breakdown.estimated ? "true" : NULL);
	return csv_end(&csv);
}
