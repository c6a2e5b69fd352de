#include "event/probe.h"

#include <linux/hw_breakpoint.h>

#include "base/number.h"
#include "event/catalog.h"
#include "event/modifiers.h"
#include "event/spec.h"
#include "event/uprobe.h"

/* Moves the cursor on to the modifiers, which perf takes with or without a colon before them. */
static int parse_access(char **cursor, struct perf_event_attr *attr, struct error *error)
{
	char *text = *cursor, *rest = text + strspn(text, "rwx");

	attr->bp_type = (memchr(text, 'r', rest - text) ? HW_BREAKPOINT_R : 0) |
	                (memchr(text, 'w', rest - text) ? HW_BREAKPOINT_W : 0) |
	                (memchr(text, 'x', rest - text) ? HW_BREAKPOINT_X : 0);
	if (attr->bp_type > HW_BREAKPOINT_X || (*rest && *rest != ':' && !modifiers_valid(rest)))
		return error_set(error, -EINVAL,
		                 "a breakpoint's access is r, w, rw or x, and not \"%.64s\"", text);
	*cursor = rest + (*rest == ':');
	return 0;
}

int probe_resolve_breakpoint(char *text, struct event_list *list, const char **ret_modifiers,
                             struct error *error)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT, .bp_type = HW_BREAKPOINT_RW };
	char *length_text = strsep(&text, ":"), *address_text = strsep(&length_text, "/");
	uint64_t address, length;
	struct event_spec *event;
	int r;

	if (number_parse(address_text, 0, &address) < 0)
		return error_set(
		        error, -EINVAL,
		        "\"%.64s\" is not an address; write a breakpoint as mem:0x1000/8:w",
		        address_text);
	if (text && *text && strchr("rwx", *text)) {
		r = parse_access(&text, &attr, error);
		if (r < 0)
			return r;
	}
	length = attr.bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
	if (length_text && (number_parse(length_text, 0, &length) < 0 || length < 1 || length > 8))
		return error_set(error, -EINVAL, "a breakpoint covers 1 to 8 bytes, and not %.64s",
		                 length_text);
	attr.bp_addr = address;
	attr.bp_len = length;
	r = event_list_add(list, EVENT_BREAKPOINT, &event, error);
	if (r < 0)
		return r;
	*ret_modifiers = text ?: "";
	return event_spec_add_part(event, "breakpoint", &attr, NULL, error);
}

/* Absolute, but with its links kept: an upgrade may point them at another file. */
static int set_file(struct event_spec *event, const char *file, struct error *error)
{
	AUTO_FREE char *directory = NULL;

	if (file[0] == '/')
		return event_string_set(&event->probe_file, error, "%s", file);
	directory = getcwd(NULL, 0);
	if (!directory)
		return error_set(error, -errno, "cannot find %.128s: %s; give its full path", file,
		                 strerror(errno));
	return event_string_set(&event->probe_file, error, "%s/%s", directory[1] ? directory : "",
	                        strncmp(file, "./", 2) == 0 ? file + 2 : file);
}

static int add_uprobe_part(struct event_catalog *catalog, bool on_return, struct event_spec *event,
                           struct error *error)
{
	const struct pmu *pmu = pmu_list_find(&catalog->pmus, "uprobe");
	struct pmu_format format = { 0 };
	int r;

	if (!pmu)
		return event_spec_set_unavailable(event, "this kernel was built without uprobes",
		                                  error);
	r = on_return ? pmu_read_format(pmu, "retprobe", &format) : 0;
	if (r < 0)
		return error_set(error, r, "cannot read %s/format/retprobe: %s", pmu->path,
		                 strerror(-r));
	return event_spec_add_part(
	        event, pmu->name,
	        &(struct perf_event_attr){ .type = pmu->type, .config = format.mask }, NULL, error);
}

/* As strsep() at a colon, but the two in app::hit are part of the name. */
static char *take_symbol(char **cursor)
{
	char *symbol = *cursor, *end = symbol ? strchr(symbol, ':') : NULL;

	while (end && end[1] == ':')
		end = strchr(end + 2, ':');
	if (end)
		*end++ = '\0';
	*cursor = end;
	return symbol;
}

int probe_resolve_uprobe(struct event_catalog *catalog, char *text, bool on_return,
                         struct event_list *list, const char **ret_modifiers, struct error *error)
{
	const char *file = strsep(&text, ":"), *symbol = take_symbol(&text);
	struct event_spec *event;
	uint64_t offset;
	int r;

	if (!*file || !symbol || !*symbol)
		return error_set(error, -EINVAL,
		                 "write a uprobe with its file and function, as in "
		                 "uprobe:/usr/bin/bash:readline");
	r = event_list_add(list, EVENT_UPROBE, &event, error);
	if (r >= 0)
		r = set_file(event, file, error);
	if (r >= 0)
		r = event_string_set(&event->probe_symbol, error, "%s", symbol);
	if (r >= 0)
		r = add_uprobe_part(catalog, on_return, event, error);
	if (r < 0)
		return r;
	event->probe_on_return = on_return;
	*ret_modifiers = text ?: "";

	/* Only to catch a misspelling now: whoever opens the event resolves it again. */
	r = uprobe_resolve(event, &offset, error);
	if (r != -EACCES && r != -EOPNOTSUPP)
		return r;
	event->denied = r == -EACCES && !event->unavailable;
	return event_spec_set_unavailable(event, error->message, error);
}
