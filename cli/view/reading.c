#include "view/reading.h"

#include <ctype.h>

#include "base/clock.h"

struct reading reading_of_event(const struct counterd_sample *sample,
                                const struct counterd_row *row, const char *event, double scale)
{
	double seconds = (double)counterd_sample_duration_usec(sample) / USEC_PER_SEC;
	struct reading reading = { .incomplete = counterd_row_incomplete(row, event) };

	if (counterd_row_delta(row, event, &reading.delta) < 0) {
		reading.reason = counterd_row_reason(row, event) ?: "-";
		return reading;
	}
	reading.value = seconds > 0 ? (double)reading.delta * scale / seconds : 0;
	reading.estimated = reading.incomplete || counterd_row_coverage(row, event) < 1;
	return reading;
}

struct reading reading_of_metric(const struct counterd_sample *sample,
                                 const struct counterd_row *row, const char *metric)
{
	struct reading reading = { 0 };
	const char *event;

	if (counterd_row_metric(row, metric, &reading.value) < 0)
		return (struct reading){ .reason = "-" };
	for (size_t i = 0; (event = counterd_sample_event(sample, i)); i++) {
		if (counterd_row_reason(row, event))
			continue;
		reading.incomplete |= counterd_row_incomplete(row, event);
		reading.estimated |= reading.incomplete || counterd_row_coverage(row, event) < 1;
	}
	return reading;
}

struct human reading_text(struct reading reading)
{
	if (reading.reason)
		return human_printf("%s", reading.reason);
	return human_printf("%s%s", reading.estimated ? "~" : "", human_number(reading.value).text);
}

struct human reading_rate_unit(const char *unit)
{
	if (strcmp(unit, "s") == 0)
		return human_printf("CPUs");
	if (strcmp(unit, "Joules") == 0)
		return human_printf("W");
	return human_printf("%s/s", unit);
}

struct human reading_rate_suffix(const char *unit)
{
	return human_printf("%s%s", *unit ? " " : "", reading_rate_unit(unit).text);
}

struct human reading_amount(uint64_t count, bool estimated, const char *unit, double scale)
{
	const char *mark = estimated ? "~" : "", *space = *unit ? " " : "";
	double amount = (double)count * scale;

	if (scale == 1)
		return human_printf("%s%s%s%s", mark, human_count(count).text, space, unit);
	if (amount < 0.1)
		return human_printf("%s%s%s%s", mark, human_number(amount).text, space, unit);
	return human_printf("%s%.3f%s%s", mark, amount, space, unit);
}

const char *reading_key_title(const char *by)
{
	static const char *const titles[][2] = {
		{ "cpu", "CPU" },       { "core", "CORE" },   { "socket", "SOCKET" },
		{ "node", "NODE" },     { "process", "PID" }, { "thread", "TID" },
		{ "cgroup", "CGROUP" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		if (strcmp(by, titles[i][0]) == 0)
			return titles[i][1];
	return "ROW";
}

const char *reading_no_rows(const struct catalog_set *set)
{
	if (strcmp(set->state, "counting") != 0 && !catalog_set_is_unmatched(set))
		return "no rows";
	return strcmp(set->by, "cgroup") == 0 ? "no rows: no cgroup matches the set"
	                                      : "no rows: no task of the set is running";
}

const char *reading_key(const char *key)
{
	return strcmp(key, ".") == 0 ? "/" : key;
}

void reading_add_label(struct buffer *out, const char *by, const char *key, const char *name)
{
	/* History can hold the rows of an earlier `by`. */
	bool is_cpu = strcmp(by, "cpu") == 0 && isdigit((unsigned char)*key);

	if (name)
		buffer_printf(out, "%s (%s)", name, key);
	else
		buffer_printf(out, "%s%s", is_cpu ? "CPU " : "", reading_key(key));
}

static bool share_reason(const struct catalog_event *a, const struct catalog_event *b)
{
	return strcmp(a->state, b->state) == 0 && strcmp(a->reason, b->reason) == 0;
}

bool reading_next_uncounted(const struct catalog_set *set, size_t *index, struct buffer *out)
{
	while (*index < set->n_events) {
		const struct catalog_event *event = &set->events[(*index)++], *other = set->events;
		bool uncounted = catalog_event_is_uncounted(event);

		while (!share_reason(other, event))
			other++;
		/* The reason of a failed set speaks for its events. */
		if (other != event || !uncounted ||
		    (catalog_set_has_failed(set) && !*event->reason))
			continue;
		for (; other < set->events + set->n_events; other++)
			if (share_reason(other, event))
				buffer_printf(out, "%s%s", other == event ? "" : ", ", other->name);
		buffer_printf(out, ": not counted: %s",
		              *event->reason ? event->reason : event->state);
		return true;
	}
	return false;
}
