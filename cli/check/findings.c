#include "check/findings.h"

#include <malloc.h>
#include <sys/param.h>

#include "base/file.h"
#include "check/export_cost.h"
#include "nohz.h"

#define FDINFO_LIMIT 4096
/* How many parts, or buckets, of one event are taken to change in a busy row's tick. */
#define BUSY_SUBTOTALS 24

/* On disk: a tick's times, each busy value, and how many ticks a minute's summary is worth. */
#define DISK_TICK_BYTES 4
#define DISK_VALUE_BYTES 2
#define DISK_SUMMARY_TICKS 3
/* The most of a page that the kernel holds for a scraper, by the default of tcp_wmem. */
#define SOCKET_BUFFER_BYTES (4 << 20)

static uint64_t heap_in_use(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

/* BPF maps and programs show their size in fdinfo. Nothing else there has this field. */
static uint64_t bpf_memory_in_use(void)
{
	static const char field[] = "\nmemlock:";
	AUTO_CLOSEDIR DIR *dir = opendir("/proc/self/fdinfo");
	AUTO_CLEAR(buffer) text = { 0 };
	uint64_t bytes = 0;

	for (struct dirent *entry; dir && (entry = readdir(dir)); buffer_reset(&text)) {
		const char *found = NULL;

		if (file_read(dirfd(dir), entry->d_name, FDINFO_LIMIT, &text) == 0)
			found = strstr(text.data, field);
		if (found)
			bytes += strtoull(found + strlen(field), NULL, 10);
	}
	return bytes;
}

static int open_set(struct findings *findings, struct set_config *config)
{
	static const struct set_ops ops = { 0 };
	struct set_finding *finding = &findings->sets[findings->n_sets];
	uint64_t before = heap_in_use();
	int r = set_new(findings->host, config, &ops, NULL, NULL, &finding->set);

	if (r < 0)
		return r;
	findings->n_sets++;
	/* Paused, it opens its hardware counters and takes none from a daemon that is running. */
	set_start(finding->set, true);
	while (!set_is_ready(finding->set))
		if (event_base_loop(findings->poller->base, EVLOOP_ONCE) != 0)
			return -EIO;
	/* The first tick allocates what all later ones use. */
	set_tick(finding->set);
	finding->working_bytes = MAX(heap_in_use(), before) - before;
	if (set_status(finding->set).on_bpf) {
		before = findings->bpf_bytes;
		findings->bpf_bytes = MAX(bpf_memory_in_use(), before);
		finding->working_bytes += findings->bpf_bytes - before;
	}
	return 0;
}

/* In history, a part or a bucket that changed takes about as much as a value. */
static size_t count_busy_values(const struct set_config *config)
{
	size_t count = config->events.count;

	for (size_t i = 0; i < config->events.count; i++) {
		const struct event_spec *event = &config->events.events[i];

		if (event_spec_is_keyed(event) && !event->unavailable)
			count += MIN(config->max_keys + 1, BUSY_SUBTOTALS);
		if (event_spec_is_histogram(event) && !event->unavailable)
			count += BUSY_SUBTOTALS;
	}
	return count;
}

static void estimate_history(struct set_finding *finding)
{
	const struct set_config *config = set_config(finding->set);
	uint64_t sample_bytes =
	        history_busy_sample_bytes(finding->status.rows, count_busy_values(config));
	uint64_t wanted = howmany(config->history_usec, config->interval_usec);
	uint64_t kept = MIN(wanted, config->history_max_bytes / sample_bytes);

	finding->history_bytes = kept < wanted ? config->history_max_bytes : kept * sample_bytes;
	finding->history_usec = kept < wanted ? kept * config->interval_usec : config->history_usec;
}

static void estimate_disk(struct set_finding *finding)
{
	const struct set_config *config = set_config(finding->set);
	double n_values = (double)finding->status.rows * (double)count_busy_values(config);
	double n_ticks = (double)config->keep_usec / (double)config->interval_usec;
	double n_minutes = MIN(n_ticks, (double)config->keep_usec / USEC_PER_MINUTE);

	/* Far past any store-max, and still an integer of JSON. */
	finding->disk_bytes = (uint64_t)MIN((DISK_TICK_BYTES + n_values * DISK_VALUE_BYTES) *
	                                            (n_ticks + n_minutes * DISK_SUMMARY_TICKS),
	                                    0x1p52);
}

static int estimate_prometheus(struct findings *findings)
{
	uint64_t page_bytes = 0;

	for (size_t i = 0; findings->config->prometheus && i < findings->n_sets; i++) {
		struct set_finding *finding = &findings->sets[i];
		struct export_cost cost;
		int r;

		if (!set_config(finding->set)->export || set_status(finding->set).failed)
			continue;
		r = export_cost_measure(finding->set, BUSY_SUBTOTALS, &cost);
		if (r < 0)
			return r;
		finding->prometheus_bytes = cost.series_bytes + cost.page_bytes;
		findings->prometheus_bytes += finding->prometheus_bytes;
		page_bytes += cost.page_bytes;
	}
	findings->prometheus_bytes += MIN(page_bytes, SOCKET_BUFFER_BYTES);
	findings->memory_bytes += findings->prometheus_bytes;
	return 0;
}

static int check_nohz_full(struct findings *findings)
{
	AUTO_CLEAR(nohz) nohz = { 0 };
	int r = nohz_read(&nohz);

	for (size_t i = 0; r >= 0 && i < findings->n_sets; i++)
		r = nohz_check_set(&nohz, set_config(findings->sets[i].set),
		                   &findings->sets[i].nohz_full);
	return MIN(r, 0);
}

static bool is_paused(const char *state)
{
	return strcmp(state, "paused") == 0;
}

struct event_status findings_event_status(const struct set *set, size_t event)
{
	struct event_status status = set_event_status(set, event);

	if (is_paused(status.state))
		status.state = "counting";
	return status;
}

static int add_failures(const struct set_finding *finding, struct problem_list *problems)
{
	const struct set_config *config = set_config(finding->set);
	const struct set_status *status = &finding->status;
	int r = 0;

	if (status->failed)
		return problem_list_add(problems,
		                        status->origin.file ? status->origin : config->origin,
		                        "the set \"%s\" would fail: %s", config->name,
		                        status->reason ?: status->state);
	for (size_t i = 0; r == 0 && i < config->events.count; i++) {
		struct event_status event = findings_event_status(finding->set, i);

		if (strcmp(event.state, "failed") == 0)
			r = problem_list_add(problems, config->event_origins[i],
			                     "the event \"%s\" would fail: %s",
			                     config->events.events[i].name,
			                     event.reason ?: event.state);
	}
	return r;
}

int findings_gather(struct findings *findings)
{
	const struct config *config = findings->config;
	int r;

	findings->sets = calloc(config->n_sets + 1, sizeof(*findings->sets));
	if (!findings->sets)
		return -ENOMEM;
	r = poller_new(&findings->poller) ?: host_new(findings->poller, &findings->host);
	for (size_t i = 0; r == 0 && i < config->n_sets; i++)
		r = open_set(findings, config->sets[i]);
	r = r ?: estimate_prometheus(findings) ?: check_nohz_full(findings);
	findings->fds = r == 0 ? host_n_shared_fds(findings->host) : 0;

	/* The loop runs no more, so the strings of each status stay good. */
	for (size_t i = 0; r == 0 && i < findings->n_sets; i++) {
		struct set_finding *finding = &findings->sets[i];

		finding->status = set_status(finding->set);
		if (is_paused(finding->status.state))
			finding->status.state =
			        finding->status.unmatched ? "unmatched" : "counting";
		estimate_history(finding);
		estimate_disk(finding);
		findings->disk_bytes += finding->disk_bytes;
		finding->working_bytes +=
		        finding->status.rows * alerts_busy_row_bytes(set_alerts(finding->set));
		findings->fds += finding->status.on_bpf ? 0 : finding->status.fds;
		findings->memory_bytes += finding->working_bytes + finding->history_bytes;
		r = add_failures(finding, &findings->problems);
	}
	return r;
}

void findings_clear(struct findings *findings)
{
	for (size_t i = 0; i < findings->n_sets; i++)
		set_free(findings->sets[i].set);
	free(findings->sets);
	host_free(findings->host);
	poller_free(findings->poller);
	config_free(findings->config);
	problem_list_clear(&findings->problems);
}
