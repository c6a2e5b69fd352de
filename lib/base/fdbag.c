#include "base/fdbag.h"

#include <errno.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/fd.h"
#include "base/random.h"

void fdbag_clear(struct fdbag *bag)
{
	for (size_t i = 0; bag->owning && i < bag->count; i++)
		auto_close(&bag->entries[i].fd);
	free(bag->entries);
	*bag = (struct fdbag){ .owning = bag->owning };
}

uint64_t fdbag_new_token(void)
{
	return random_u64() | UINT64_C(1) << 63;
}

void fdbag_add(struct fdbag *bag, uint64_t token, int fd)
{
	if (ARRAY_RESERVE(bag->entries, bag->capacity, bag->count + 1) < 0) {
		bag->failed = true;
		if (bag->owning)
			close(fd);
		return;
	}
	bag->entries[bag->count++] = (struct fdbag_entry){ .token = token, .fd = fd };
	bag->sorted = false;
}

static int compare_tokens(const void *left, const void *right)
{
	const struct fdbag_entry *a = left, *b = right;

	return (a->token > b->token) - (a->token < b->token);
}

static struct fdbag_entry *find(struct fdbag *bag, uint64_t token)
{
	struct fdbag_entry key = { .token = token };

	if (bag->count == 0)
		return NULL;
	if (!bag->sorted)
		qsort(bag->entries, bag->count, sizeof(key), compare_tokens);
	bag->sorted = true;
	return bsearch(&key, bag->entries, bag->count, sizeof(key), compare_tokens);
}

int fdbag_take(struct fdbag *bag, uint64_t token)
{
	const struct fdbag_entry *entry = find(bag, token);
	int fd;

	if (!entry || bag->owning)
		return fdbag_move(bag, token);
	return fd_copy(entry->fd, &fd) ?: fd;
}

int fdbag_move(struct fdbag *bag, uint64_t token)
{
	struct fdbag_entry *entry = find(bag, token);

	if (!entry || entry->fd < 0)
		return -ENOENT;
	return bag->owning ? TAKE_FD(entry->fd) : entry->fd;
}

int fdbag_peek(struct fdbag *bag, uint64_t token)
{
	const struct fdbag_entry *entry = find(bag, token);

	return entry && entry->fd >= 0 ? entry->fd : -ENOENT;
}

bool fdbag_has(struct fdbag *bag, uint64_t token)
{
	return fdbag_peek(bag, token) >= 0;
}
