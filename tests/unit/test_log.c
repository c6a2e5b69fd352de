#include "support/test.h"

#include <errno.h>
#include <sys/mman.h>

#include "service/log.h"

static int real_stderr;

static void capture(void)
{
	AUTO_CLOSE int fd = memfd_create("log", 0);

	real_stderr = dup(STDERR_FILENO);
	dup2(fd, STDERR_FILENO);
}

static const char *captured(void)
{
	static char text[1 << 14];
	ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	assert_true(size >= 0);
	text[size] = '\0';
	return text;
}

static void test_a_message_is_one_printable_line(UNUSED void **state)
{
	/* Inherited from a service, but not about this standard error. */
	setenv("JOURNAL_STREAM", "1:1", 1);
	capture();
	errno = ENOENT;
	log_warning("row %s: %m", "a\nb\033[2J\xff");
	log_error("failed");
	assert_int_equal(errno, ENOENT);
	assert_string_equal(
	        captured(),
	        "counterd: warning: row a\\x0ab\\x1b[2J\\xff: No such file or directory\n"
	        "counterd: failed\n");
}

static void test_a_flood_is_cut_short_and_counted(UNUSED void **state)
{
	struct log_site site = { 0 };

	capture();
	for (int i = 1; i <= LOG_BURST + 500; i++)
		log_write(&site, LOG_ERR, NULL, "message %d", i);
	log_info("another site");
	site.window_start_usec -= LOG_WINDOW_USEC;
	log_write(&site, LOG_ERR, NULL, "later");
	log_flush(&site, LOG_ERR);
	assert_string_equal(
	        strstr(captured(), "message 20\n") ?: "",
	        "message 20\n"
	        "counterd: too many similar messages; suppressing them for a few seconds\n"
	        "counterd: another site\n"
	        "counterd: suppressed 500 more like this: message 21\n"
	        "counterd: later\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_message_is_one_printable_line),
		cmocka_unit_test(test_a_flood_is_cut_short_and_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
