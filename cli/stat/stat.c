/* Sets that run in this process: once, or several times for their mean. */
#include "output/output.h"
#include "stat/order.h"
#include "stat/run.h"
#include "stat/targets.h"
#include "verbs.h"

static void stat_session_clear(struct stat_session *session)
{
	stat_notes_clear(&session->notes);
	stat_report_clear(&session->report);
	auto_close(&session->signal_fd);
	stat_sets_clear(&session->sets);
	stat_request_clear(&session->request);
}

static int prepare(struct stat_session *session)
{
	struct stat_request *request = &session->request;
	int status;

	session->report =
	        (struct stat_report){ .printer.request = request, .sets = &session->sets };
	session->notes.request = request;
	/* Before this process opens an fd of its own, which might get that number. */
	status = request->log_fd >= 0 ? stat_report_open(&session->report) : 0;
	status = status ?: stat_targets_expand(request) ?: stat_sets_build(&session->sets, request);
	status = status ?: stat_order_check(request, &session->sets);
	if (status != 0)
		return status;
	session->signal_fd = command_catch_signals(&session->command);
	return session->signal_fd < 0
	               ? complain(EXIT_FAILURE, "cannot start: %s", strerror(-session->signal_fd))
	               : 0;
}

static int run_all(struct stat_session *session)
{
	const struct stat_request *request = &session->request;
	struct stat_report *report = &session->report;
	int status = 0;

	for (uint64_t i = 0; i < request->n_runs || request->n_runs == 0; i++) {
		status = stat_run(session);
		if (status == 0 && request->interval_usec)
			stat_result_clear(&report->result);
		else if (status == 0 && !stat_request_averages(request))
			stat_report_print(report);
		if (status != 0 || session->interrupted || report->failure < 0)
			break;
	}
	if (report->result.elapsed.count > 0)
		stat_report_print(report);
	stat_notes_tell(&session->notes);
	return status;
}

static bool is_perf_subcommand(const char *word)
{
	return strcmp(word, "record") == 0 || strcmp(word, "report") == 0;
}

int verb_stat(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(stat_session) session = { .command.fd = -1, .signal_fd = -1 };
	const struct stat_request *request = &session.request;
	int status = stat_request_parse(&session.request, options, argc, argv) ?: prepare(&session);
	int failure;

	status = status ?: run_all(&session);
	if (status == EXIT_NOT_FOUND && request->command && is_perf_subcommand(*request->command))
		complain(0, "counterctl stat leaves out perf stat %s; --json keeps every sample",
		         *request->command);
	status = status ?: session.command_status;
	failure = session.report.failure;
	if (failure == 0 || failure == -EPIPE)
		return status;
	return complain(status ?: EXIT_FAILURE, "cannot write %s: %s",
	                request->output ?: "the counts", strerror(-failure));
}
