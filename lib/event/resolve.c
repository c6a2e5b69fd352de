/*
 * The grammar is ambiguous: A:B is an event with modifiers, a tracepoint, or a vendor's event with
 * a unit mask. So a name is offered to each source in turn. One that does not know it returns
 * -ENOENT and leaves the message empty; one that knows it but finds it wrong says why.
 */
#include "event/resolve.h"

#include <ctype.h>

#include "event/builtin.h"
#include "event/catalog.h"
#include "event/generic.h"
#include "event/measure_terms.h"
#include "event/modifiers.h"
#include "event/pmu_event.h"
#include "event/probe.h"
#include "event/quirks.h"
#include "event/spec.h"
#include "event/tracepoint.h"
#include "event/unknown.h"
#include "event/vendor.h"

/* NAME[:MODIFIERS] or NAME/TERMS/[MODIFIERS], cut up in a copy of the text. */
struct entry {
	struct event_catalog *catalog;
	struct event_list *list;
	struct error *error;

	char *name;
	bool has_terms;
	struct term_list terms;
	/* The terms have been used to encode the event. */
	bool encoded;
	/* Those after the name, and those after the terms. */
	const char *modifiers[2];
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_uprobe(const char *text)
{
	return starts_with(text, "uprobe:") || starts_with(text, "uretprobe:");
}

/* Up to the slash that opens the terms. Slashes in a path or before a length are not that one. */
static size_t name_length(const char *text)
{
	size_t length = strcspn(text, is_uprobe(text) ? ",{}" : ",{}/");

	if (starts_with(text, "mem:") && text[length] == '/' &&
	    isdigit((unsigned char)text[length + 1]))
		length += 1 + strcspn(text + length + 1, ",{}/");
	return length;
}

size_t event_entry_length(const char *text)
{
	const char *end = text + name_length(text);

	if (*end == '/')
		end = terms_find_end(end + 1);
	return end ? (size_t)(end - text) + strcspn(end, ",{}") : strlen(text);
}

static int cut_terms(struct entry *entry, const char *text)
{
	char *open = entry->name + name_length(entry->name), *close;

	if (*open != '/')
		return 0;
	close = (char *)terms_find_end(open + 1);
	if (!close)
		return error_set(entry->error, -EINVAL,
		                 "\"%.128s\" lacks a closing slash or quote; write PMU/TERMS/",
		                 text);
	*open = *close = '\0';
	entry->has_terms = true;
	entry->modifiers[1] = close + 1 + (close[1] == ':');
	return modifiers_check(entry->modifiers[1], entry->error)
	               ?: term_list_parse(&entry->terms, open + 1, entry->error);
}

static int check_name(const char *name, const char *text, struct error *error)
{
	const char *p = name;

	while (isalnum((unsigned char)*p) || (*p && strchr("_-.:=*?[]!", *p)))
		p++;
	if (isspace((unsigned char)*p))
		return error_set(error, -EINVAL,
		                 "\"%.128s\" has a space in it; separate events with commas", text);
	if (*p || p == name || *name == ':' || p[-1] == ':')
		return error_set(
		        error, -EINVAL,
		        "\"%.128s\" is not an event; write NAME, SUBSYSTEM:NAME or PMU/TERMS/",
		        text);
	return 0;
}

static bool is_unknown(const struct entry *entry, int r)
{
	return r == -ENOENT && !entry->error->message[0];
}

/* A name without a colon that perf, sysfs or the vendor's table defines. */
static int resolve_word(struct entry *entry, const char *word)
{
	struct perf_event_attr attr = { 0 };
	struct event_spec *event;
	int r;

	if (strcasecmp(word, "duration_time") == 0)
		return event_list_add(entry->list, EVENT_WALL_TIME, &event, entry->error);
	if (strcasecmp(word, "user_time") == 0 || strcasecmp(word, "system_time") == 0)
		return event_list_add(entry->list, EVENT_SOFTWARE, &event, entry->error)
		               ?: event_spec_set_unavailable(event,
		                                             "it comes from getrusage(), not from "
		                                             "a counter; use task-clock",
		                                             entry->error);
	if (generic_find(word, &attr))
		return generic_add(entry->catalog, &attr, entry->list, entry->error);
	r = builtin_resolve(word, entry->list, entry->error);
	if (r != -ENOENT)
		return r;
	/* Some versions of libpfm4 would cut it short. */
	if (word[0] == 'r' && word[1] && !word[1 + strspn(word + 1, "0123456789abcdefABCDEF")])
		return error_set(entry->error, -ENOENT,
		                 "unknown event \"%.128s\"; a raw event has at most 64 bits", word);
	r = pmu_event_resolve_alias(entry->catalog, word, &entry->terms, entry->list, entry->error);
	if (is_unknown(entry, r))
		r = pmu_event_resolve_table(entry->catalog, word, &entry->terms, entry->list,
		                            entry->error);
	entry->encoded = r >= 0;
	return r;
}

/* libpfm4 has modifiers of its own, and :e is another thing there, so it sees the whole first. */
static int resolve_vendor(struct entry *entry, const char *whole, const char *stem)
{
	int r = vendor_resolve(entry->catalog, whole, entry->list, entry->error);

	if (r >= 0)
		entry->modifiers[0] = "";
	if (r != -ENOENT || strcmp(whole, stem) == 0)
		return r;
	entry->error->message[0] = '\0';
	return vendor_resolve(entry->catalog, stem, entry->list, entry->error);
}

static bool could_be_tracepoint(const char *name)
{
	const char *colon = strchr(name, ':');

	return colon && !strchr(colon + 1, ':') && !strchr(name, '=');
}

/* Vendors write their names in capitals or with dots; the kernel's subsystems have neither. */
static bool looks_like_tracepoint(const char *name)
{
	return could_be_tracepoint(name) &&
	       name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-*?[]!")] == ':';
}

/* For cycles:x the mistake is the x, and not the name. */
static int blame_modifiers(const char *name, struct error *error)
{
	const char *colon = strchr(name, ':');
	AUTO_FREE char *word = colon ? strndup(name, (size_t)(colon - name)) : NULL;
	struct perf_event_attr attr;

	if (colon && !word)
		return error_no_memory(error);
	/* L1D:REPLACEMENT and PAGE-FAULTS:u=0 are libpfm4's, on some machine. */
	if (!word || !generic_find(word, &attr) || strpbrk(colon, "=_") ||
	    (strlen(colon + 1) > 2 && isupper((unsigned char)colon[1])))
		return 0;
	return modifiers_check(colon + 1, error);
}

/* A tracepoint goes before a vendor's name, unless tracefs cannot say whether it is one. */
static int resolve_stem(struct entry *entry, const char *stem)
{
	struct tracefs *tracefs = &entry->catalog->tracefs;
	int r = -ENOENT;

	if (!strchr(stem, ':'))
		r = resolve_word(entry, stem);
	if (could_be_tracepoint(stem)) {
		r = tracefs_open(tracefs, entry->catalog->sysfs, entry->error) ?: -ENOENT;
		if (tracefs->fd >= 0)
			r = tracepoint_resolve(entry->catalog, stem, entry->list, entry->error);
	}
	if (!is_unknown(entry, r))
		return r;
	r = resolve_vendor(entry, entry->name, stem);
	if (r == -ENOENT)
		r = blame_modifiers(entry->name, entry->error) ?: r;
	if (r == -ENOENT && tracefs->fd < 0 && looks_like_tracepoint(stem))
		return tracepoint_resolve(entry->catalog, stem, entry->list, entry->error);
	return r;
}

static int resolve_name(struct entry *entry)
{
	const char *last = strrchr(entry->name, ':');
	AUTO_FREE char *stem = strdup(entry->name);
	int r;

	if (!stem)
		return error_no_memory(entry->error);
	if (last && last[-1] != ':' && modifiers_valid(last + 1)) {
		stem[last - entry->name] = '\0';
		entry->modifiers[0] = last + 1;
	}
	r = resolve_stem(entry, stem);
	if (!is_unknown(entry, r))
		return r;
	if (entry->terms.count > 0 && !strchr(stem, ':') && !measure_terms_find(&entry->terms))
		return unknown_pmu(entry->catalog, stem, entry->error);
	return unknown_event(entry->catalog, stem, entry->error);
}

static int dispatch(struct entry *entry, const char *text)
{
	char *name = entry->name;
	int r;

	if (is_uprobe(name))
		return probe_resolve_uprobe(entry->catalog, strchr(name, ':') + 1,
		                            starts_with(name, "uret"), entry->list,
		                            &entry->modifiers[0], entry->error);
	r = cut_terms(entry, text);
	if (r < 0)
		return r;
	if (starts_with(name, "mem:"))
		return probe_resolve_breakpoint(name + strlen("mem:"), entry->list,
		                                &entry->modifiers[0], entry->error);
	r = check_name(name, text, entry->error);
	if (r < 0)
		return r;
	if (!entry->has_terms || !pmu_event_has_pmu(entry->catalog, name))
		return resolve_name(entry);
	entry->encoded = true;
	return pmu_event_resolve(entry->catalog, name, &entry->terms, entry->list, entry->error);
}

/* For an event whose terms have not gone into its encoding. */
static int apply_terms(const struct entry *entry, struct event_spec *event)
{
	const char *of_measure = measure_terms_find(&entry->terms);
	int r;

	if (event->tracepoint || event->kind == EVENT_CPU_WAIT)
		return measure_terms_apply(&entry->terms, entry->catalog, event, entry->error);
	/* A PMU's own term may have such a name. */
	r = pmu_event_refine(entry->catalog, &entry->terms, event, entry->error);
	if (of_measure && (r == -ENOENT || event->n_parts == 0))
		return error_set(entry->error, -EINVAL,
		                 "the term \"%s\" is for tracepoints, and %.128s is none",
		                 of_measure, entry->name);
	if (event->kind == EVENT_CGROUP && entry->terms.count > 0)
		return error_set(entry->error, -EINVAL,
		                 "%.128s has no term \"%.64s\"; it takes only name=", entry->name,
		                 entry->terms.terms[0].key);
	return r;
}

static int finish(const struct entry *entry, const char *text, struct event_spec *event)
{
	struct error *error = entry->error;
	int r = entry->encoded ? 0 : apply_terms(entry, event);

	if (r >= 0)
		r = term_list_apply(&entry->terms, event, error);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(entry->modifiers); i++)
		r = modifiers_check(entry->modifiers[i], error)
		            ?: modifiers_apply(entry->modifiers[i], event, true, error);
	if (r >= 0)
		r = quirks_apply(entry->catalog, event, error);
	if (r < 0)
		return r;

	/* A glob's match takes the place of the glob. */
	if (event->tracepoint) {
		text = strchr(text, ':') + 1;
		text += strcspn(text, ":/");
	}
	r = event_string_set(&event->text, error, "%s%s", event->tracepoint ?: "", text);
	if (r >= 0 && !event->name)
		r = event_string_set(&event->name, error, "%s", event->text);
	if (r >= 0 && event_spec_is_clock(event))
		r = event_spec_set_nanoseconds(event, error);
	event->one_pmu = event->kind == EVENT_CORE && event_catalog_is_hybrid(entry->catalog) &&
	                 event->n_parts < entry->catalog->pmus.n_core;
	return r;
}

int event_resolve(struct event_catalog *catalog, const char *text, bool optional,
                  struct event_list *list, struct error *error)
{
	AUTO_FREE char *copy = strdup(text);
	struct entry entry = { catalog, list, error, .name = copy, .modifiers = { "", "" } };
	size_t first = list->count;
	int r;

	if (!copy)
		return error_no_memory(error);
	error->message[0] = '\0';
	r = dispatch(&entry, text);
	for (size_t i = first; r >= 0 && i < list->count; i++) {
		list->events[i].optional = optional;
		r = finish(&entry, text, &list->events[i]);
	}
	return r;
}

int event_entry_describe(const char *text, struct event_spec *event, struct error *error)
{
	AUTO_FREE char *copy = strdup(text);
	struct entry entry = { .name = copy, .error = error };
	int r = copy ? cut_terms(&entry, text) : error_no_memory(error);

	if (r >= 0 && strchr(entry.name, ':') && measure_terms_find(&entry.terms))
		r = measure_terms_apply(&entry.terms, NULL, event, error);
	if (r >= 0)
		r = event_string_set(&event->text, error, "%s", text);
	return r < 0 ? r : event_string_set(&event->name, error, "%s", entry.terms.name ?: text);
}
