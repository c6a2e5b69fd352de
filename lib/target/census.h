/* A list of every process, parents first, read from /proc a slice at a time. Start from { 0 }. */
#pragma once

#include "target/proc.h"
#include "target/slice.h"

struct census {
	DIR *dir;
	struct proc_stat *processes;
	size_t count;
	size_t capacity;
	bool complete;
};

void census_clear(struct census *census);

/* Reads on until the list is complete or the slice is over. */
int census_read(struct census *census, struct slice slice);
