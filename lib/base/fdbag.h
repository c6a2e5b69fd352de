/*
 * The fds that go with a snapshot. Saved state names an fd by a token, since numbers do not survive
 * a restart: a perf event's token is its kernel id, and anything else draws one at random.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fdbag_entry {
	uint64_t token;
	int fd;
};

struct fdbag {
	struct fdbag_entry *entries;
	size_t count;
	size_t capacity;
	/* An owning bag closes the fds that nobody took. Any other only borrows them. */
	bool owning;
	bool sorted;
	/* An addition ran out of memory. */
	bool failed;
};

void fdbag_clear(struct fdbag *bag);

/* A token that no perf event has. */
uint64_t fdbag_new_token(void);

/* On failure an owning bag closes fd. */
void fdbag_add(struct fdbag *bag, uint64_t token, int fd);

/*
 * Returns an fd that the caller owns, a duplicate if the bag borrows it. -ENOENT if it is absent.
 */
int fdbag_take(struct fdbag *bag, uint64_t token);

/*
 * Likewise with no duplicate, for counters, which may be too many to have twice: a borrowed fd
 * stays its lender's until the two have settled who closes it.
 */
int fdbag_move(struct fdbag *bag, uint64_t token);

/* An fd that stays in the bag, or -ENOENT. */
int fdbag_peek(struct fdbag *bag, uint64_t token);

bool fdbag_has(struct fdbag *bag, uint64_t token);
