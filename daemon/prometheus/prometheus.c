#include "prometheus/prometheus.h"

#include "base/loop.h"
#include "prometheus/page.h"
#include "prometheus/scrape_server.h"
#include "service/log.h"

/* In the store, where no set can have this name. */
#define STATE_NAME "/metrics"

struct endpoint {
	/* Both NULL when off. */
	char *address;
	struct scrape_server *server;
};

struct prometheus {
	struct manager_listener listener;
	struct manager *manager;
	const struct api *api;
	struct store *store;
	struct endpoint endpoint;
	/* What a reload that is not decided yet would change to. */
	struct endpoint prepared;
	bool is_prepared;

	struct exported *sets;
	struct event *write;
	struct page page;
	size_t last_page_bytes;
	/* When the page in hand was begun, or 0; likewise the last one that was finished. */
	uint64_t began_usec;
	uint64_t scraped_usec;
};

static void restart_page(struct prometheus *prometheus)
{
	buffer_clear(&prometheus->page.text);
	prometheus->page = (struct page){ 0 };
	prometheus->began_usec = 0;
}

static void on_write(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct prometheus *prometheus = userdata;

	if (!prometheus->began_usec) {
		prometheus->began_usec = clock_usec(CLOCK_MONOTONIC);
		/* Growing by steps would leave a copy of each in memory. */
		buffer_reserve(&prometheus->page.text, prometheus->last_page_bytes / 4 * 5);
		for (struct exported *set = prometheus->sets; set; set = set->next)
			series_expire(&set->series, prometheus->began_usec,
			              prometheus->scraped_usec);
	}
	if (!page_write_rows(&prometheus->page, prometheus->sets)) {
		loop_schedule(prometheus->write, 0);
		return;
	}
	page_write_status(&prometheus->page, prometheus->sets, prometheus->manager,
	                  api_n_clients(prometheus->api));
	prometheus->last_page_bytes = prometheus->page.text.size;
	scrape_server_answer(prometheus->endpoint.server, &prometheus->page.text);
	prometheus->scraped_usec = prometheus->began_usec;
	restart_page(prometheus);
}

static void on_wanted(void *userdata)
{
	struct prometheus *prometheus = userdata;

	if (!event_pending(prometheus->write, EV_TIMEOUT, NULL))
		event_active(prometheus->write, EV_TIMEOUT, 0);
}

/* The link to the set of that name, or the end of the list. */
static struct exported **find_set(struct prometheus *prometheus, const char *name)
{
	struct exported **link = &prometheus->sets;

	while (*link && strcmp((*link)->name, name) != 0)
		link = &(*link)->next;
	return link;
}

static void drop_set(struct prometheus *prometheus, struct exported **link)
{
	struct exported *set = *link;

	*link = set->next;
	series_clear(&set->series);
	free(set);
	restart_page(prometheus);
}

static struct exported *find_or_add_set(struct prometheus *prometheus, const char *name)
{
	struct exported **link = find_set(prometheus, name);
	size_t size = strlen(name) + 1;

	if (!*link && (*link = calloc(1, sizeof(**link) + size)))
		memcpy((*link)->name, name, size);
	return *link;
}

static void save_sets(const void *sets, struct buffer *out)
{
	for (const struct exported *set = sets; set; set = set->next)
		series_save(&set->series, out);
}

static void save(struct prometheus *prometheus)
{
	int r;

	if (!prometheus->store)
		return;
	r = store_write(prometheus->store, STATE_NAME, save_sets, prometheus->sets);
	if (r < 0)
		log_fields(LOG_ERR, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED),
		           "Prometheus: cannot save its state for a restart: %s", strerror(-r));
}

static int load_set(struct prometheus *prometheus, struct snapshot *in)
{
	AUTO_CLEAR(series) series = { 0 };
	struct exported *set;
	int r = series_load(&series, in);

	if (r < 0)
		return r;
	set = find_or_add_set(prometheus, series.layout->set);
	if (!set)
		return -ENOMEM;
	series = TAKE(set->series, series);
	return 0;
}

static void load(struct prometheus *prometheus)
{
	struct snapshot in;
	int r = 0;

	if (!prometheus->store || store_read(prometheus->store, STATE_NAME, &in) < 0)
		return;
	while (r == 0 && in.size > 0)
		r = load_set(prometheus, &in);
	if (r < 0)
		log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST),
		           "Prometheus: cannot go on from its saved state (%s); series of reused "
		           "keys fall once",
		           r == -EBADMSG ? "it is damaged" : strerror(-r));
}

static int record(struct prometheus *prometheus, const struct sample *sample)
{
	struct exported *set = find_or_add_set(prometheus, sample->layout->set);
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	int r;

	if (!set)
		return -ENOMEM;
	if (set->series.layout != sample->layout)
		restart_page(prometheus);
	if (!prometheus->began_usec)
		series_expire(&set->series, now, prometheus->scraped_usec);
	r = series_record(&set->series, sample, now);
	if (TAKE(set->series.unsaved, false))
		save(prometheus);
	return r;
}

static HOT void on_sample(struct manager_listener *listener, struct set *set,
                          const struct sample *sample)
{
	struct prometheus *prometheus = (struct prometheus *)listener;

	if (prometheus->endpoint.server && set_config(set)->export &&
	    record(prometheus, sample) < 0)
		log_warning("Prometheus: out of memory; rows of set %s are left out",
		            sample->layout->set);
}

/* The series of a set that has gone, or will tick no more, would stay as they are for ever. */
static void on_ready(struct manager_listener *listener)
{
	struct prometheus *prometheus = (struct prometheus *)listener;

	for (struct exported **link = &prometheus->sets; *link;) {
		struct set *set = manager_find_set(prometheus->manager, (*link)->name);

		if (set && set_config(set)->export && !set_status(set).failed)
			link = &(*link)->next;
		else
			drop_set(prometheus, link);
	}
	if (prometheus->endpoint.server)
		save(prometheus);
}

static void endpoint_clear(struct endpoint *endpoint)
{
	scrape_server_free(TAKE_PTR(endpoint->server));
	free(TAKE_PTR(endpoint->address));
}

static int prepare(struct prometheus *prometheus, const char *address, struct error *error)
{
	AUTO_CLEAR(endpoint) endpoint = { 0 };

	if (strcmp(address ?: "", prometheus->endpoint.address ?: "") == 0)
		return 0;
	if (address) {
		int fd = scrape_listen(address, scrape_server_fd(prometheus->endpoint.server),
		                       error);

		if (fd < 0)
			return fd;
		if (scrape_server_new(event_get_base(prometheus->write), fd, on_wanted, prometheus,
		                      &endpoint.server) < 0 ||
		    !(endpoint.address = strdup(address)))
			return error_no_memory(error);
	}
	prometheus->prepared = TAKE(endpoint, (struct endpoint){ 0 });
	prometheus->is_prepared = true;
	return 0;
}

static int on_prepare(struct manager_listener *listener, const struct config *config,
                      struct problem_list *problems)
{
	struct error error;
	int r = prepare((struct prometheus *)listener, config->prometheus, &error);

	if (r < 0)
		problem_list_add(problems, config->prometheus_origin, "%s", error.message);
	return r;
}

static void stop(struct prometheus *prometheus)
{
	if (prometheus->write)
		event_del(prometheus->write);
	restart_page(prometheus);
	endpoint_clear(&prometheus->endpoint);
}

static void drop_sets(struct prometheus *prometheus)
{
	while (prometheus->sets)
		drop_set(prometheus, &prometheus->sets);
}

static void on_decided(struct manager_listener *listener, bool committed)
{
	struct prometheus *prometheus = (struct prometheus *)listener;

	if (!TAKE(prometheus->is_prepared, false) || !committed) {
		endpoint_clear(&prometheus->prepared);
		return;
	}
	stop(prometheus);
	prometheus->endpoint = TAKE(prometheus->prepared, (struct endpoint){ 0 });
	if (!prometheus->endpoint.server) {
		drop_sets(prometheus);
		if (prometheus->store)
			store_forget(prometheus->store, STATE_NAME);
		return;
	}
	/* The store takes in a new name only along with the sets' fds, which are about to go. */
	save(prometheus);
	scrape_server_start(prometheus->endpoint.server);
	log_info("serving Prometheus at http://%s/metrics", prometheus->endpoint.address);
}

int prometheus_new(struct manager *manager, const struct api *api, struct store *store,
                   struct prometheus **ret, struct error *error)
{
	const struct config *config = manager_config(manager);
	AUTO(prometheus) prometheus = calloc(1, sizeof(*prometheus));
	int r;

	if (!prometheus)
		return error_no_memory(error);
	prometheus->listener = (struct manager_listener){
		.sample = on_sample, .ready = on_ready, .prepare = on_prepare, .decided = on_decided
	};
	prometheus->manager = manager;
	prometheus->api = api;
	prometheus->store = store;
	manager_listen(manager, &prometheus->listener);
	prometheus->write =
	        evtimer_new(manager_host(manager)->env.poller->base, on_write, prometheus);
	if (!prometheus->write)
		return error_no_memory(error);
	r = prepare(prometheus, config->prometheus, error);
	if (r < 0)
		return error_set(error, r, "%s:%u: %s", config->prometheus_origin.file,
		                 config->prometheus_origin.line, error->message);
	if (config->prometheus)
		load(prometheus);
	on_decided(&prometheus->listener, true);
	*ret = TAKE_PTR(prometheus);
	return 0;
}

void prometheus_free(struct prometheus *prometheus)
{
	if (!prometheus)
		return;
	manager_unlisten(prometheus->manager, &prometheus->listener);
	stop(prometheus);
	drop_sets(prometheus);
	endpoint_clear(&prometheus->prepared);
	loop_event_free(prometheus->write);
	free(prometheus);
}
