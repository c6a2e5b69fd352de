/* The --file of this process. It is opened, and its server started, at the first connection. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "client/counterd.h"

/* The path must last. */
void file_source_choose(const char *path);
bool file_source_is_chosen(void);

int file_source_connect(struct counterd **ret, struct error *error);

/* After the verb. It may print what was left out. */
void file_source_close(void);
