#include <inttypes.h>

#include "output/csv.h"
#include "output/human.h"
#include "stat/format.h"

int stat_print_csv(void *userdata, const struct stat_line *line)
{
	const struct stat_printer *printer = userdata;
	const struct event_spec *event = line->event;
	struct csv csv = { .out = printer->out };

	csv_number(&csv, "%" PRIu64, line->row->time_usec);
	csv_number(&csv, "%.0f", line->row->duration_usec.mean);
	csv_text(&csv, line->row->key);
	csv_text(&csv, line->name);
	csv_text(&csv, event && !line->missing ? human_printf("%" PRIu64, line->count).text : NULL);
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
	return csv_end(&csv);
}
