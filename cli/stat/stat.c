/*
 * One set, run in this process: open it, release the command, count until something ends the run,
 * and report. Signals are blocked throughout and read from the loop.
 */
#include "base/text.h"
#include "command.h"
#include "counter/timer.h"
#include "set/merge.h"
#include "set/set.h"
#include "stat/report.h"
#include "target/watch_new.h"
#include "verbs.h"

struct session {
	struct stat_request request;
	struct command command;
	struct stat_report report;
	struct set_config *config;

	struct poller *poller;
	struct poller_item signals;
	struct host *host;
	struct set *set;
	/* The ticks since the last report: more than one only in a run of over an hour. */
	struct merge *merge;
	struct timer *timer;
	/* Of -p and -t, to know when they have all ended. */
	struct watch *watch;
	size_t n_targets;
	bool synced;

	bool counting, finished;
	/* No more reports: there have been enough, or they cannot be written. */
	bool mute;
	/* The signal that ended the run, and the negative errno that spoilt a report. */
	int signal, failure;
	/* The reason last given for each event, so that a new one is told and no other. */
	char **told;
	/* The most targets that were said to be left out, and whether more may have been. */
	size_t told_omitted;
	bool told_missing;
	/* Whether any report had a row, and whether the counts were said to be incomplete. */
	bool had_rows, had_gap;
};

static void session_clear(struct session *session)
{
	command_clear(&session->command);
	for (size_t i = 0; session->told && i < session->config->events.count; i++)
		free(session->told[i]);
	free(session->told);
	watch_free(session->watch);
	timer_free(session->timer);
	set_free(session->set);
	merge_free(session->merge);
	host_free(session->host);
	poller_item_close(&session->signals);
	poller_free(session->poller);
	stat_report_clear(&session->report);
	set_config_unref(session->config);
	stat_request_clear(&session->request);
}

/* Events that share a reason share a line. */
static void tell_reasons(struct session *session)
{
	size_t n_events = session->config->events.count - 1;

	for (size_t i = 0; i < n_events; i++) {
		struct event_status status = set_event_status(session->set, i);
		AUTO_CLEAR(buffer) names = { 0 };

		if (!status.reason || strcmp(status.reason, session->told[i] ?: "") == 0)
			continue;
		for (size_t j = i; j < n_events; j++) {
			if (strcmp(set_event_status(session->set, j).reason ?: "", status.reason) !=
			    0)
				continue;
			buffer_printf(&names, "%s%s", j > i ? ", " : "",
			              session->config->events.events[j].name);
			free(session->told[j]);
			session->told[j] = strdup(status.reason);
		}
		complain(0, "%.300s: %s%s", buffer_string(&names) ?: "",
		         strcmp(status.state, "counting") == 0 ||
		                         strstr(status.reason, "not counted")
		                 ? ""
		                 : "not counted: ",
		         status.reason);
	}
}

static bool is_incomplete(const struct session *session, const struct sample *sample)
{
	for (size_t i = 0; i < sample->n_rows; i++)
		for (size_t j = 0; j < session->config->events.count; j++)
			if (sample->rows[i].values[j].incomplete)
				return true;
	return false;
}

static void review(struct session *session, const struct sample *sample)
{
	session->had_rows |= sample->n_rows > 0;
	if (is_incomplete(session, sample) && !TAKE(session->had_gap, true))
		complain(0, "some counts are incomplete: an event or a target went uncounted for a "
		            "time, as after a setuid exec");
	if (sample->omitted_rows > session->told_omitted) {
		session->told_omitted = sample->omitted_rows;
		complain(0, "targets left out: %zu; %s", sample->omitted_rows,
		         set_status(session->set).reason ?: "name fewer");
	}
	if (sample->incomplete && !TAKE(session->told_missing, true))
		complain(0, "some rows may be missing");
}

static void report(struct session *session)
{
	const struct sample *sample;

	if (session->mute)
		return;
	set_tick(session->set);
	sample = merge_take(session->merge);
	if (session->failure == 0)
		session->failure = sample ? stat_report_print(&session->report, sample) : -ENOMEM;
	if (sample)
		review(session, sample);
	session->mute = session->failure < 0 ||
	                session->report.n_printed == session->request.interval_count;
}

static void on_tick(void *userdata, UNUSED struct set *set, const struct sample *sample)
{
	struct session *session = userdata;

	if (session->counting && !session->mute && merge_add(session->merge, sample) < 0)
		session->failure = -ENOMEM;
}

/* A command is never cut short for the sake of its counters. */
static void on_interval(void *userdata, UNUSED uint64_t expiries)
{
	struct session *session = userdata;

	report(session);
	tell_reasons(session);
	if (session->mute)
		timer_set(session->timer, 0, 0);
	session->finished |= session->mute && !session->request.command;
}

static void on_signal(int fd, UNUSED short what, void *userdata)
{
	struct session *session = userdata;
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo != SIGCHLD && (!session->counting || session->command.pid == 0)) {
		session->signal = (int)info.ssi_signo;
		session->finished = true;
	} else if (session->command.pid > 0) {
		command_take_signal(&session->command, &info);
		session->finished |= session->command.pid == 0;
	}
}

static void on_appeared(void *userdata, UNUSED struct target *target)
{
	((struct session *)userdata)->n_targets++;
}

static void on_ended(void *userdata, UNUSED struct target *target)
{
	((struct session *)userdata)->n_targets--;
}

static void on_synced(void *userdata)
{
	((struct session *)userdata)->synced = true;
}

static int open_set(struct session *session)
{
	static const struct set_ops ops = { .tick = on_tick };
	int r;

	session->told = calloc(session->config->events.count, sizeof(*session->told));
	r = session->told ? poller_new(&session->poller) : -ENOMEM;
	if (r >= 0)
		r = poller_add(session->poller, &session->signals, 0, on_signal, session);
	if (r >= 0)
		r = timer_new(session->poller, on_interval, session, &session->timer);
	if (r >= 0)
		r = merge_new(&session->merge);
	if (r >= 0)
		r = host_new(session->poller, &session->host);
	if (r < 0)
		return r;
	session->host->env.enable_on_exec = session->request.counts_command;
	r = set_new(session->host, session->config, &ops, session, NULL, &session->set);
	if (r < 0)
		return r;
	set_start(session->set, false);
	while (!session->finished && !set_is_ready(session->set))
		if (event_base_loop(session->poller->base, EVLOOP_ONCE) < 0)
			return -EIO;
	return 0;
}

/* For a set, a cgroup that does not exist yet is no mistake. Here it is a misspelling. */
static const char *find_missing_cgroup(struct session *session)
{
	const struct set_config *config = session->config;
	const struct sample *sample = config->by == BY_CGROUP ? set_read(session->set) : NULL;

	if (config->scope == SCOPE_CGROUP && config->by == BY_CPU &&
	    !text_has_wildcard(config->patterns[0]) && set_status(session->set).unmatched)
		return config->patterns[0];
	for (size_t i = 0; sample && sample->omitted_rows == 0 && i < config->n_patterns; i++) {
		AUTO_FREE char *key = text_dup_valid(config->patterns[i]);
		bool found = !key || text_has_wildcard(key);

		for (size_t j = 0; !found && j < sample->n_rows; j++)
			found = strcmp(sample->rows[j].key, key) == 0;
		if (!found)
			return config->patterns[i];
	}
	return NULL;
}

/* As with perf, an event that this machine lacks does not stop the run. One that failed does. */
static int check_set(struct session *session)
{
	struct set_status status = set_status(session->set);
	size_t n_events = session->config->events.count - 1, n_lacking = 0, n_denied = 0;
	const char *missing = find_missing_cgroup(session);
	bool failed = false;

	if (status.failed)
		return complain(EXIT_FAILURE, "%s", status.reason);
	if (missing)
		return complain(EXIT_FAILURE,
		                "there is no cgroup \"%s\"; name it as /proc/PID/cgroup does",
		                missing);
	for (size_t i = 0; i < n_events; i++) {
		const char *state = set_event_status(session->set, i).state;

		n_lacking += strcmp(state, "unsupported") == 0;
		n_denied += strcmp(state, "denied") == 0;
		failed |= strcmp(state, "failed") == 0;
	}
	if (!failed && (n_denied == 0 || n_denied + n_lacking < n_events))
		return 0;
	tell_reasons(session);
	return EXIT_FAILURE;
}

static int start_counting(struct session *session)
{
	static const struct watch_ops ops = { on_appeared, on_ended, .synced = on_synced };
	const struct stat_request *request = &session->request;
	struct error error;
	int r;

	if (!request->command && scope_is_tasks(session->config->scope) &&
	    watch_new(session->host->monitor, session->config, WATCH_OUTERMOST, &ops, session, NULL,
	              &session->watch, &error) < 0)
		return complain(EXIT_FAILURE, "%s", error.message);
	r = stat_report_open(&session->report);
	if (r < 0)
		return complain(EXIT_FAILURE, "cannot write %s: %s", request->output, strerror(-r));

	/* The time that the opening took belongs to no interval. */
	set_tick(session->set);
	session->counting = true;
	if (request->interval_usec)
		timer_set(session->timer, clock_usec(CLOCK_MONOTONIC) + request->interval_usec,
		          request->interval_usec);
	r = request->counts_command ? 0 : set_enable(session->set, true);
	if (r < 0)
		return complain(EXIT_FAILURE, "cannot start the counters: %s", strerror(-r));
	return request->command ? command_release(&session->command) : 0;
}

static int set_up(struct session *session)
{
	int status, r = command_prepare(&session->command, session->request.command);

	if (r < 0)
		return complain(EXIT_FAILURE, "cannot start: %s", strerror(-r));
	session->signals.fd = r;
	status = stat_request_finish(&session->request, session->command.pid, &session->config);
	if (status != 0)
		return status;
	session->report = (struct stat_report){ &session->request, session->config };
	r = open_set(session);
	if (r < 0)
		return complain(EXIT_FAILURE, "cannot open the counters: %s", strerror(-r));
	if (session->finished)
		return session->signal ? EXIT_SIGNAL + session->signal : session->command.status;
	return check_set(session) ?: start_counting(session);
}

static int count(struct session *session)
{
	const struct stat_request *request = &session->request;
	int status;

	while (!session->finished && !(session->synced && session->n_targets == 0))
		if (event_base_loop(session->poller->base, EVLOOP_ONCE) < 0)
			return complain(EXIT_FAILURE, "the event loop has failed");
	report(session);
	if (session->failure == 0)
		session->failure = stat_report_finish(
		        &session->report, request->counts_command ? &session->command.usage : NULL);
	tell_reasons(session);
	if (session->config->by == BY_CGROUP && !session->had_rows && session->told_omitted == 0)
		complain(0, "no cgroup matched -G; name them as /proc/PID/cgroup does");
	status = session->command.status;
	if (session->failure == 0 || session->failure == -EPIPE)
		return status;
	clearerr(stdout);
	return complain(status ?: EXIT_FAILURE, "cannot write %s: %s",
	                request->output ?: "the counts", strerror(-session->failure));
}

int verb_stat(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(session) session = { .command.fd = -1, .signals.fd = -1 };
	int status = stat_request_parse(&session.request, options, argc, argv) ?: set_up(&session);

	return status ?: count(&session);
}
