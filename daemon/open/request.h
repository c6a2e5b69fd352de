/*
 * Reads what a client asks for into a set's description. For a client that is not privileged it
 * resolves nothing: it tries the text against each configured set, and borrows that one's events.
 */
#pragma once

#include "config/set_basis.h"
#include "open/cover.h"

/* The parameters of Open. like and row may be NULL, and first_after_usec 0. */
struct open_parameters {
	const char *config, *like, *row;
	uint64_t first_after_usec;
};

/* What a request could be served as. */
struct open_choice {
	struct set_config *config;
	/* Not held, until open_request_finish() has put it in the config. */
	struct set_config *base;
	/* Only running it will tell whether the base has any of its targets. */
	bool unproved;
};

/* Each that is tried in vain may cost a listing of all tasks. */
#define OPEN_CHOICE_LIMIT 8

/* Start from { 0 }. */
struct open_request {
	char *name;
	char *text;
	bool restricted;
	/* With `like`, that one set; else for a restricted client, all that are counting. Held. */
	struct base_set *bases;
	size_t n_bases;
	bool like;
	bool has_row;
	struct row_target row;
	int tracefs_fd;

	/* The outcome: choices, the best first, or else a refusal. */
	struct open_choice choices[OPEN_CHOICE_LIMIT];
	size_t n_choices;
	bool has_interval;
	struct refusal refusal;
};

/* On the loop: takes what it needs of the configured sets. -EPERM comes with a refusal. */
int open_request_init(struct open_request *request, const struct set_table *table, const char *name,
                      const struct open_client *client, const struct open_parameters *parameters,
                      struct refusal *refusal);
void open_request_clear(struct open_request *request);

/* It blocks, and touches no reference count but those of what it makes. */
void open_request_read(struct open_request *request);

/* Afterwards, on the thread that counts the references of the bases. */
void open_request_finish(struct open_request *request);
