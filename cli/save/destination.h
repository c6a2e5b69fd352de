/*
 * Where `save` writes: a temporary file that takes the real name only once it is whole. A signal
 * that ends the process removes it, so there may be only one at a time.
 */
#pragma once

#include "base/error.h"

/* Start from { 0 }. */
struct destination {
	/* As the user gave it, and with a symbolic link followed. */
	const char *name;
	char *path;
	/* An empty file to write to. */
	char *temporary;
};

/* Refuses a name that is taken, unless by a saved history or an empty file. */
int destination_open(struct destination *destination, const char *name, struct error *error);

int destination_commit(struct destination *destination, struct error *error);

/* Removes the temporary file, if it is still there. */
void destination_clear(struct destination *destination);
