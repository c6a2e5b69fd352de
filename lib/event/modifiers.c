#include "event/modifiers.h"

#include <ctype.h>

#include "event/spec.h"

/* Precision, reading on each sample, BPF counters and keeping perf from regrouping. */
#define WITHOUT_EFFECT "pPSbX"
#define LETTERS "ukhIGHDeW" WITHOUT_EFFECT

bool modifiers_valid(const char *text)
{
	return *text && text[strspn(text, LETTERS)] == '\0';
}

int modifiers_check(const char *text, struct error *error)
{
	const char *wrong = text + strspn(text, LETTERS);

	if (!*wrong)
		return 0;
	if (*wrong == 'R')
		return error_set(error, -EINVAL,
		                 "the modifier R (retire latency) needs sampling; remove it");
	if (!isalpha((unsigned char)*wrong))
		return error_set(error, -EINVAL,
		                 "\"%.64s\" is not a run of modifiers; separate events with commas",
		                 text);
	return error_set(error, -EINVAL,
	                 "unknown modifier %c in \":%.64s\"; use u (user), k (kernel), or one of "
	                 "h I G H D e W",
	                 *wrong, text);
}

static void apply_levels(const char *text, struct perf_event_attr *attr, bool has_levels)
{
	if (strpbrk(text, "ukh") && !has_levels)
		attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 1;
	attr->exclude_user &= !strchr(text, 'u');
	attr->exclude_kernel &= !strchr(text, 'k');
	attr->exclude_hv &= !strchr(text, 'h');

	if (strpbrk(text, "GH") && !attr->exclude_guest && !attr->exclude_host)
		attr->exclude_guest = attr->exclude_host = 1;
	attr->exclude_guest &= !strchr(text, 'G');
	attr->exclude_host &= !strchr(text, 'H');
	attr->exclude_idle |= !!strchr(text, 'I');
}

int modifiers_apply(const char *text, struct event_spec *event, bool leads, struct error *error)
{
	const char *for_counters = strpbrk(text, "ukhIGHDe");
	int r = 0;

	if (for_counters && (event->measure || event->kind == EVENT_CGROUP))
		return error_set(error, -EINVAL,
		                 "the modifier :%c is for perf counters, and cannot apply to %s; "
		                 "remove it",
		                 *for_counters,
		                 event->kind == EVENT_CGROUP     ? "a cgroup-* event"
		                 : event->kind == EVENT_CPU_WAIT ? "cpu-wait"
		                                                 : "sum=, until=, key= or owner");
	for (size_t i = 0; i < event->n_parts; i++) {
		struct perf_event_attr *attr = &event->parts[i].attr;

		apply_levels(text, attr, event->has_levels);
		attr->pinned = leads && (attr->pinned || strchr(text, 'D'));
		attr->exclusive = leads && (attr->exclusive || strchr(text, 'e'));
	}
	event->has_levels |= !!strpbrk(text, "ukh");
	event->weak |= !!strchr(text, 'W');
	for (const char *letter = WITHOUT_EFFECT; r >= 0 && *letter; letter++)
		if (strchr(text, *letter))
			r = event_spec_ignore(event, (char[]){ ':', *letter, '\0' }, error);
	return r;
}

int modifiers_append(char **text, const char *modifiers, struct error *error)
{
	const char *tail = *text + strlen(*text);
	bool joins;

	if (!*modifiers)
		return 0;
	while (tail > *text && !strchr(":/", tail[-1]))
		tail--;
	joins = tail > *text && (!*tail || modifiers_valid(tail));
	return event_string_set(text, error, "%s%s%s", *text, joins ? "" : ":", modifiers);
}

int event_spec_restrict(struct event_spec *event, const char *level, struct error *error)
{
	if (event->has_levels || event->n_parts == 0 || event->kind == EVENT_UNCORE ||
	    event->kind == EVENT_MSR || event->measure)
		return 0;
	return modifiers_append(&event->text, level, error)
	               ?: modifiers_apply(level, event, true, error) ?: 1;
}
