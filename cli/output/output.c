#include "output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/text.h"

static volatile sig_atomic_t reader_left;
static int write_errno;

static void on_closed_pipe(int signal UNUSED)
{
	reader_left = true;
}

void output_init(void)
{
	/*
	 * If standard output or error is closed, a connection would get its number, and our text.
	 * Writes to this fail, as they should, and a command that we run finds it closed.
	 */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
	/* Not LC_NUMERIC: a decimal comma would break JSON and CSV. */
	setlocale(LC_CTYPE, "");
	/* A handler, since the commands that we run would inherit SIG_IGN. */
	signal(SIGPIPE, on_closed_pipe);
}

int complain(int status, const char *format, ...)
{
	AUTO_CLEAR(buffer) line = { 0 };
	char message[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	text_add_printable(&line, message);
	/* Keeps the order when both streams go to one file. */
	output_flush();
	fprintf(stderr, "counterctl: %s\n", buffer_string(&line) ?: "out of memory");
	return status;
}

int complain_no_memory(void)
{
	return complain(EXIT_FAILURE, "out of memory");
}

bool output_flush(void)
{
	if (fflush(stdout) != 0 && write_errno == 0)
		write_errno = errno;
	return !ferror(stdout);
}

int output_finish(int status)
{
	if (output_flush() || reader_left)
		return status;
	return complain(status ?: EXIT_FAILURE, "cannot write to standard output: %s",
	                strerror(write_errno ?: EIO));
}

int output_json(json_t *value)
{
	/* ASCII, so that no name can reach a terminal as a control character. */
	AUTO_FREE char *line =
	        json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));

	json_decref(value);
	if (!line)
		return -ENOMEM;
	puts(line);
	return 0;
}

json_t *output_json_text(const char *text)
{
	AUTO_FREE char *valid = text ? text_dup_valid(text) : NULL;

	return json_string(valid);
}
