/* What a report says below its rows: when they lived, and which time has no samples and why. */
#pragma once

#include "history/report.h"

/* Gets each note as plain text, and empties the buffer. */
typedef void (*note_fn)(void *userdata, struct buffer *note);

/* `rows` is how many the view shows for each event. */
void notes_write(const struct report *report, size_t rows, note_fn emit, void *userdata);
