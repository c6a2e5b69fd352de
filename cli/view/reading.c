#include "view/reading.h"

#include "base/clock.h"
#include "base/duration.h"

struct unit unit_of_event(const struct catalog_event *event)
{
	/* Only its name tells a CPU clock. As a time, one that has another name is still right. */
	bool is_clock = strstr(event->name, "clock") && !strstr(event->name, "until=") &&
	                !event->keyed && !event->histogram;

	return (struct unit){ human_printf("%s", event->unit), event->scale,
		              duration_is_unit(event->unit) && !is_clock };
}

struct unit unit_of_metric(const struct catalog_set *set, const char *metric)
{
	const char *name = catalog_metric_unit(set, metric);

	return (struct unit){ human_printf("%s", name), 1, duration_is_unit(name) };
}

struct reading reading_of_count(uint64_t count, uint64_t usec, bool estimated,
                                const struct unit *unit)
{
	double seconds = (double)usec / USEC_PER_SEC;

	return (struct reading){
		.value = seconds > 0 ? (double)count * unit->scale / seconds : 0,
		.estimated = estimated,
		.is_time = unit->is_time,
		.delta = count,
	};
}

/* An automatic remainder denies an event to every user, so the word would mislead root. */
static const char *reason_of(const struct counterd_sample *sample, const struct counterd_row *row,
                             const char *event)
{
	const char *reason = counterd_row_reason(row, event) ?: "-";

	return row == counterd_sample_remainder(sample) && strcmp(reason, "denied") == 0
	               ? "excluded"
	               : reason;
}

struct reading reading_of_event(const struct counterd_sample *sample,
                                const struct counterd_row *row, const char *event,
                                const struct unit *unit)
{
	bool incomplete = counterd_row_incomplete(row, event);
	struct reading reading = { 0 };
	uint64_t delta;

	if (counterd_row_delta(row, event, &delta) < 0)
		reading.reason = reason_of(sample, row, event);
	else
		reading =
		        reading_of_count(delta, counterd_row_counted_usec(row, event),
		                         incomplete || counterd_row_coverage(row, event) < 1, unit);
	reading.incomplete = incomplete;
	return reading;
}

struct reading reading_of_metric(const struct counterd_sample *sample,
                                 const struct counterd_row *row, const char *metric,
                                 const struct unit *unit)
{
	struct reading reading = { .is_time = unit->is_time };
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
	return human_printf("%s%s", reading.estimated ? "~" : "",
	                    (reading.is_time ? human_seconds : human_number)(reading.value).text);
}

struct human reading_rate_unit(const struct unit *unit)
{
	if (unit->is_time)
		return human_printf("/s");
	if (strcmp(unit->name.text, "s") == 0)
		return human_printf("CPUs");
	if (strcmp(unit->name.text, "Joules") == 0)
		return human_printf("W");
	return human_printf("%s/s", unit->name.text);
}

struct human reading_rate_suffix(const struct unit *unit)
{
	struct human text = reading_rate_unit(unit);

	return human_printf("%s%s", *text.text == '/' ? "" : " ", text.text);
}

struct human reading_amount(uint64_t count, bool estimated, const struct unit *unit)
{
	const char *mark = estimated ? "~" : "", *name = unit->name.text, *space = *name ? " " : "";
	double amount = (double)count * unit->scale;

	if (unit->is_time)
		return human_printf("%s%s", mark, human_seconds(amount).text);
	if (unit->scale == 1)
		return human_printf("%s%s%s%s", mark, human_count(count).text, space, name);
	if (amount < 0.1)
		return human_printf("%s%s%s%s", mark, human_number(amount).text, space, name);
	return human_printf("%s%.3f%s%s", mark, amount, space, name);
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

const struct counterd_row *reading_row_or_remainder(const struct counterd_sample *sample,
                                                    size_t index)
{
	if (index > 0 && !counterd_sample_row(sample, index - 1))
		return NULL;
	return counterd_sample_row(sample, index) ?: counterd_sample_remainder(sample);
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
