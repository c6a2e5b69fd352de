/* The hardware counters. A hybrid CPU has several core PMUs, and each is checked. */
#include "checks.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "event/diagnose.h"
#include "trial.h"

#define SHORT_TURNS UINT64_C(10000)
/* Several of the kernel's turns at multiplexing, on any processor. */
#define LONG_TURNS UINT64_C(100000000)
#define TOLERANCE 0.01
#define MAX_COUNTERS 64

/* error is 0 for an event that was known to be unavailable. */
static struct finding no_pmu(const struct event_spec *event, int error)
{
	struct error why;

	if (trial_scope(TRIAL_OWN_USER_MODE) < 0)
		return finding_make(VERDICT_LIMITED, "see paranoid",
		                    "unknown: this user may not count");
	if (error < 0)
		event_diagnose(event, error, false, NULL, &why);
	else
		error_format(&why, "%s", event->unavailable);
	return finding_make(
	        VERDICT_LIMITED,
	        "in a virtual machine, have the hypervisor pass the PMU through (QEMU: -cpu host)",
	        "instructions cannot be counted: %s", why.message);
}

static struct finding count_known_loop(const struct event_spec *event,
                                       const struct event_part *part)
{
	const uint64_t expected = LONG_TURNS * TRIAL_INSTRUCTIONS_PER_TURN;
	struct counts counts;
	uint64_t counted;
	int r = trial_run(part, 1, LONG_TURNS, &counts);

	if (r == -EXDEV)
		return finding_make(VERDICT_LIMITED, "run doctor with no CPU affinity",
		                    "%s was not tried: this process may not run on its CPUs",
		                    part->pmu);
	if (r < 0)
		return no_pmu(event, r);
	if (counts.running == 0)
		return finding_make(VERDICT_LIMITED, "stop the tools that have pinned events",
		                    "instructions opens, but gets no counter");

	/* A share of the time says little if the processor's speed changes meanwhile. */
	counted = counts_scale(counts.value, counts.enabled, counts.running);
	if (fabs((double)counted / expected - 1) >
	    (counts.running < counts.enabled ? 0.5 : TOLERANCE))
		return finding_make(
		        VERDICT_BROKEN,
		        "do not trust hardware events here; a hypervisor or the firmware "
		        "offers a PMU that it does not run",
		        "instructions opens, but counted %" PRIu64 " in a loop of %" PRIu64,
		        counted, expected);
	if (counts.running < counts.enabled)
		return finding_make(
		        VERDICT_LIMITED,
		        "count fewer events at once (slots), or use counterctl pause",
		        "other events crowd the PMU: instructions was counted %.0f%% of the time",
		        100.0 * counts.running / counts.enabled);
	return finding_make(VERDICT_OK, NULL,
	                    "counted %" PRIu64 " instructions in a loop of %" PRIu64, counted,
	                    expected);
}

struct finding check_pmu(const struct patient *patient)
{
	AUTO_CLEAR(event_list) list = { 0 };
	const struct event_spec *event;
	struct finding worst;
	struct error error;

	if (event_list_parse(&list, patient->catalog, "instructions:u", &error) < 0)
		return finding_from_message(error.message);
	event = &list.events[0];
	if (event->unavailable)
		return no_pmu(event, 0);
	worst = count_known_loop(event, &event->parts[0]);
	for (size_t i = 1; i < event->n_parts; i++) {
		struct finding finding = count_known_loop(event, &event->parts[i]);

		if (finding.verdict > worst.verdict)
			worst = finding;
	}
	return worst;
}

/* A group one too large can open and never run, so each size is run. Or a negative errno. */
static int largest_group(const struct event_part *part)
{
	int size;

	for (size = 0; size < MAX_COUNTERS; size++) {
		struct counts counts = { 0 };
		int r = trial_run(part, size + 1, SHORT_TURNS, &counts);

		if (r < 0 && size == 0)
			return r;
		/* It may only have been waiting for its turn. */
		if (r == 0 && counts.running == 0)
			r = trial_run(part, size + 1, LONG_TURNS, &counts);
		if (r < 0 || counts.running == 0)
			break;
	}
	return size;
}

/* Appends the size for each PMU, and returns the smallest or a negative errno. */
static int describe_counters(const struct patient *patient, const char *name, struct buffer *out)
{
	AUTO_CLEAR(event_list) list = { 0 };
	int r = event_list_parse(&list, patient->catalog, name, NULL), fewest = -ENOENT;

	for (size_t i = 0; r == 0 && i < list.events[0].n_parts; i++) {
		const struct event_part *part = &list.events[0].parts[i];
		int size = largest_group(part);

		if (size < 0)
			continue;
		buffer_printf(out, "%s%d", fewest >= 0 ? ", " : "", size);
		if (list.events[0].n_parts > 1)
			buffer_printf(out, " (%s)", part->pmu);
		if (fewest < 0 || size < fewest)
			fewest = size;
	}
	return fewest;
}

struct finding check_counters(const struct patient *patient)
{
	AUTO_CLEAR(buffer) sizes = { 0 };
	/* No processor has a fixed counter for branch misses, so they find the general ones. */
	int fewest = describe_counters(patient, "branch-misses:u", &sizes);

	if (fewest < 0)
		fewest = describe_counters(patient, "instructions:u", &sizes);
	if (fewest < 0)
		return finding_make(VERDICT_LIMITED, NULL,
		                    "unknown: neither branch-misses nor instructions opens");
	return finding_make(fewest > 0 ? VERDICT_OK : VERDICT_LIMITED,
	                    fewest > 0 ? NULL : "stop the tools that have pinned events",
	                    "%s usable at a time; more events take turns and are estimated",
	                    buffer_string(&sizes) ?: "?");
}

struct finding check_nmi_watchdog(UNUSED const struct patient *patient)
{
	int64_t enabled;

	if (file_read_int(&enabled, "/proc/sys/kernel/nmi_watchdog") < 0 || enabled == 0)
		return finding_make(VERDICT_OK, NULL, "off, so it takes no counter");
	return finding_make(VERDICT_LIMITED,
	                    "to trade hard-lockup detection for it: sysctl kernel.nmi_watchdog=0",
	                    "on, which takes one hardware counter on each CPU");
}
