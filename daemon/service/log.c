#include "service/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* The place of the call in this file would tell a reader nothing. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/text.h"

#define MESSAGE_LIMIT 2048
#define FIELD_LIMIT 16

/* The variable alone proves nothing: it is inherited by processes with another standard error. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(stream, ours) == 0;
}

struct entry {
	struct buffer text;
	struct iovec fields[FIELD_LIMIT];
	int n_fields;
};

static void entry_clear(struct entry *entry)
{
	buffer_clear(&entry->text);
}

static void entry_add(struct entry *entry, const char *name, const char *value)
{
	size_t start = entry->text.size;

	if (!value || entry->n_fields == FIELD_LIMIT)
		return;
	buffer_printf(&entry->text, "%s=", name);
	text_add_printable(&entry->text, value);
	entry->fields[entry->n_fields++].iov_len = entry->text.size - start;
}

static int write_journal(int priority, const char *const *fields, const char *message)
{
	AUTO_CLEAR(entry) entry = { 0 };
	char *field;

	entry_add(&entry, "MESSAGE", message);
	entry_add(&entry, "PRIORITY", (char[]){ (char)('0' + LOG_PRI(priority)), '\0' });
	entry_add(&entry, "SYSLOG_IDENTIFIER", "counterd");
	for (; fields && *fields; fields += 2)
		entry_add(&entry, fields[0], fields[1]);
	if (entry.text.failed)
		return -ENOMEM;

	field = entry.text.data;
	for (int i = 0; i < entry.n_fields; i++) {
		entry.fields[i].iov_base = field;
		field += entry.fields[i].iov_len;
	}
	return sd_journal_sendv(entry.fields, entry.n_fields);
}

static void write_stderr(int priority, const char *message)
{
	AUTO_CLEAR(buffer) line = { 0 };

	buffer_add_string(&line, priority == LOG_WARNING ? "counterd: warning: " : "counterd: ");
	text_add_printable(&line, message);
	buffer_add_char(&line, '\n');
	fputs(buffer_string(&line) ?: "counterd: out of memory\n", stderr);
}

static void emit(int priority, const char *const *fields, const char *message)
{
	if (!stderr_is_journal() || write_journal(priority, fields, message) < 0)
		write_stderr(priority, message);
}

void log_flush(struct log_site *site, int priority)
{
	char count[16], message[sizeof(site->example) + 64];

	if (site->suppressed == 0)
		return;
	snprintf(count, sizeof(count), "%u", TAKE(site->suppressed, 0));
	snprintf(message, sizeof(message), "suppressed %s more like this: %s", count,
	         site->example);
	emit(priority,
	     LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_SUPPRESSED, "COUNTERD_SUPPRESSED", count),
	     message);
}

void log_write(struct log_site *site, int priority, const char *const *fields, const char *format,
               ...)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	char message[MESSAGE_LIMIT];
	int saved_errno = errno;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	if (site->count == 0 || now - site->window_start_usec >= LOG_WINDOW_USEC) {
		log_flush(site, priority);
		*site = (struct log_site){ .window_start_usec = now };
	}
	if (site->count < LOG_BURST) {
		site->count++;
		emit(priority, fields, message);
	} else if (site->suppressed++ == 0) {
		snprintf(site->example, sizeof(site->example), "%s", message);
		emit(priority, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_SUPPRESSED),
		     "too many similar messages; suppressing them for a few seconds");
	}
	errno = saved_errno;
}
