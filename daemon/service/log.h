/*
 * Messages go to the journal when standard error does, and otherwise to standard error. Each is one
 * printable line, whatever names it holds. Each call site is rate-limited on its own. For the
 * loop's thread only.
 */
#pragma once

#include <stdint.h>
#include <syslog.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "service/message_id.h"

/* A site writes this many messages in a window, says that it has stopped, and counts the rest. */
#define LOG_BURST 20
#define LOG_WINDOW_USEC (10 * USEC_PER_SEC)

struct log_site {
	uint64_t window_start_usec;
	unsigned count;
	unsigned suppressed;
	/* How the first of those began. */
	char example[80];
};

/* fields is NULL, or journal field names and values in turn, then NULL. A value may be NULL. */
void log_write(struct log_site *site, int priority, const char *const *fields, const char *format,
               ...) PRINTF(4, 5);

/* Says how many messages the site has held back, if any, as its next message would do. */
void log_flush(struct log_site *site, int priority);

#define log_fields(priority, fields, ...)                                                          \
	do {                                                                                       \
		static struct log_site site_;                                                      \
		log_write(&site_, (priority), (fields), __VA_ARGS__);                              \
	} while (0)

#define LOG_FIELDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define log_error(...) log_fields(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_fields(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_fields(LOG_INFO, NULL, __VA_ARGS__)
