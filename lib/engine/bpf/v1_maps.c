#include "engine/bpf/v1_maps.h"

#include <bpf/bpf.h>

/* The layout of version 1, as far as it is read here. */
#define V1_WORDS 128
#define V1_CELL_WORDS 8
#define V1_PLANES 17
#define V1_BLOCKS 16
#define V1_OFFSET_BITS 24
#define V1_UNCLAIMED_LIMIT 128
#define V1_CPU_KEY (UINT64_C(1) << 63)
#define V1_WORD_TIMED 2

/* Fds by their distance from the token. The planes of each block follow. */
enum {
	V1_FD_CONTROL = 0,
	V1_FD_CPUS = 1,
	V1_FD_FLUSH = 6,
	V1_FD_LINK = 10,
	V1_FD_PLANES = 15,
	V1_FDS = V1_FD_PLANES + V1_BLOCKS * V1_PLANES,
};

enum {
	V1_UNTOUCHED,
	V1_FREE,
};

struct v1_control {
	uint64_t abi;
	uint32_t mode, has_times;
	uint32_t n_blocks, n_words, newest_twin;
	uint8_t kinds[V1_WORDS];
	uint64_t tags[V1_WORDS];
	int64_t n_unclaimed;
	uint32_t marked;
	uint8_t marks[32768];
};

struct v1_header {
	uint64_t key;
	uint32_t state, from_birth, ended;
	int32_t pid, tid;
	uint64_t start_nsec;
	char name[16];
} __attribute__((aligned(64)));

/* A value, and the times running and not running. */
struct sums {
	uint64_t of[3];
};

struct known {
	uint64_t slot, key;
	bool saved, retired;
	char *row_key;
	UT_hash_handle hh;
	/* For each column of the plan. */
	struct sums last[];
};

struct v1_maps {
	struct poller *poller;
	int fds[V1_FDS];
	struct v1_control control;
	size_t n_cpus, n_columns;
	/* For each column of the plan, or -1. */
	int *words;
	/* Its events took turns, or were pinned, so their own times do not tell what they missed.
	 */
	bool had_clock;
	struct known *known;
};

void v1_maps_free(struct v1_maps *maps)
{
	struct known *known;

	if (!maps)
		return;
	known = maps->known;
	HASH_CLEAR(hh, maps->known);
	while (known) {
		free(known->row_key);
		free(TAKE(known, known->hh.next));
	}
	for (size_t i = 0; i < V1_FDS; i++)
		if (maps->fds[i] >= 0)
			poller_close_later(maps->poller, maps->fds[i]);
	free(maps->words);
	free(maps);
}

DEFINE_AUTO(v1_maps, v1_maps_free)

static struct known *find_known(struct v1_maps *maps, uint64_t slot, uint64_t key)
{
	const uint64_t both[] = { slot, key };
	struct known *known;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): hashed as bytes
	HASH_FIND(hh, maps->known, both, sizeof(both), known);
	if (known)
		return known;
	known = calloc(1, sizeof(*known) + maps->n_columns * sizeof(*known->last));
	if (!known)
		return NULL;
	known->slot = slot;
	known->key = key;
	HASH_ADD(hh, maps->known, slot, sizeof(both), known);
	if (!HASH_ADDED(known))
		free(TAKE_PTR(known));
	return known;
}

static int add_saved(struct v1_maps *maps, const struct backend_restore *restore,
                     const struct v1_account_state *saved)
{
	const struct v1_place_state *places = restore->state->v1_maps.places;
	struct known *known = find_known(maps, saved->slot, saved->key);
	const uint64_t *last = saved->last;

	if (!known)
		return -ENOMEM;
	known->saved = true;
	known->retired = saved->retired;
	for (size_t i = 0; last && i < restore->state->counters.n_columns;
	     last += places[i++].n_values)
		for (size_t n = 0; restore->columns[i] >= 0 && n < places[i].n_values && n < 3; n++)
			known->last[restore->columns[i]].of[n] = last[n];
	free(TAKE(known->row_key, saved->row_key ? strdup(saved->row_key) : NULL));
	return saved->row_key && !known->row_key ? -ENOMEM : 0;
}

static void find_words(struct v1_maps *maps, const struct backend_restore *restore)
{
	const struct v1_maps_state *saved = &restore->state->v1_maps;

	memset(maps->words, -1, maps->n_columns * sizeof(*maps->words));
	for (size_t i = 0; i + 1 < saved->n_places; i++)
		for (int word = 0; restore->columns[i] >= 0 && word < V1_WORDS; word++)
			if (saved->places[i].tag &&
			    maps->control.tags[word] == saved->places[i].tag)
				maps->words[restore->columns[i]] = word;
	maps->had_clock = saved->places[saved->n_places - 1].tag != 0;
}

static int read_value(int fd, __u32 index, void *value, size_t size, __u32 *ret_length)
{
	struct bpf_map_info info = { 0 };
	__u32 info_size = sizeof(info);

	if (bpf_obj_get_info_by_fd(fd, &info, &info_size) < 0 || (value && info.value_size > size))
		return -ENOENT;
	if (ret_length)
		*ret_length = info.max_entries;
	return value ? bpf_map_lookup_elem(fd, &index, value) : 0;
}

int v1_maps_new(const struct backend_restore *restore, const struct plan *plan,
                struct poller *poller, struct v1_maps **ret)
{
	const struct v1_maps_state *saved = &restore->state->v1_maps;
	AUTO(v1_maps) maps = calloc(1, sizeof(*maps));
	__u32 n_cpus = 0;
	int r = 0;

	if (!maps)
		return -ENOMEM;
	maps->poller = poller;
	maps->n_columns = plan->n_columns;
	for (size_t i = 0; i < V1_FDS; i++)
		maps->fds[i] = saved->token && restore->fds
		                       ? fdbag_take(restore->fds, saved->token + i)
		                       : -1;
	maps->words = calloc(plan->n_columns + 1, sizeof(*maps->words));
	if (!maps->words)
		return -ENOMEM;
	if (maps->fds[V1_FD_LINK] < 0 ||
	    read_value(maps->fds[V1_FD_CPUS], 0, NULL, 0, &n_cpus) < 0 ||
	    read_value(maps->fds[V1_FD_CONTROL], 0, &maps->control, sizeof(maps->control), NULL) <
	            0 ||
	    maps->control.abi != 1)
		return -ENOENT;
	maps->n_cpus = n_cpus;
	find_words(maps, restore);
	for (const struct v1_account_state *account = saved->accounts; r == 0 && account;
	     account = account->next)
		r = add_saved(maps, restore, account);
	if (r == 0)
		*ret = TAKE_PTR(maps);
	return r;
}

enum v1_mode v1_maps_mode(const struct v1_maps *maps)
{
	return (enum v1_mode)maps->control.mode;
}

bool v1_maps_overflowed(const struct v1_maps *maps)
{
	return maps->control.n_unclaimed >= V1_UNCLAIMED_LIMIT || maps->control.marked;
}

bool v1_maps_cover(const struct v1_maps *maps, size_t column)
{
	return maps->words[column] >= 0 && !maps->had_clock;
}

static int plane_fd(const struct v1_maps *maps, unsigned block, unsigned plane)
{
	return maps->fds[V1_FD_PLANES + block * V1_PLANES + plane];
}

/* Moves `known` on, and leaves the gain of each column in `gains`. Returns whether there is any. */
static bool take_gains(const struct v1_maps *maps, struct known *known, struct sums *gains)
{
	__u32 block = known->slot >> V1_OFFSET_BITS,
	      offset = known->slot - (block << V1_OFFSET_BITS);
	uint64_t sums[V1_WORDS + 2] = { 0 };
	bool any = false;

	for (unsigned word = 0; word < V1_WORDS && word < maps->control.n_words;
	     word += V1_CELL_WORDS)
		bpf_map_lookup_elem(plane_fd(maps, block, 1 + word / V1_CELL_WORDS), &offset,
		                    &sums[word]);
	memset(gains, 0, maps->n_columns * sizeof(*gains));
	for (size_t i = 0; i < maps->n_columns; i++) {
		int word = maps->words[i];

		for (int n = 0;
		     word >= 0 && n < (maps->control.kinds[word] == V1_WORD_TIMED ? 3 : 1); n++)
			gains[i].of[n] = counts_gain(sums[word + n],
			                             TAKE(known->last[i].of[n], sums[word + n]));
		any |= gains[i].of[0] > 0;
	}
	return any;
}

static int collect_account(struct v1_maps *maps, uint64_t slot, const struct v1_header *header,
                           v1_row_fn find_row, void *userdata)
{
	struct known *known = find_known(maps, slot, header->key);
	struct v1_account account = {
		.key = header->key,
		.cpu = v1_maps_mode(maps) == V1_CGROUP_CPUS && header->key & V1_CPU_KEY
		               ? (int)(uint32_t)header->key
		               : CPU_ANY,
		.pid = header->pid,
		.tid = header->tid,
		.start_nsec = header->start_nsec,
		.from_birth = header->from_birth,
	};
	struct sums gains[maps->n_columns + 1];
	struct row *row;

	if (!known || known->retired)
		return known ? 0 : -ENOMEM;
	memcpy(account.name, header->name, sizeof(header->name));
	account.saved = known->saved;
	account.row_key = known->row_key;
	row = find_row(userdata, &account, take_gains(maps, known, gains));
	for (size_t i = 0; row && i < maps->n_columns; i++) {
		const uint64_t *gain = gains[i].of;

		if (maps->words[i] >= 0)
			tally_add(&row->tallies[i],
			          (struct counts){ gain[0], gain[1] + gain[2], gain[1] },
			          &(uint64_t){ 0 });
	}
	return 0;
}

int v1_maps_collect(struct v1_maps *maps, v1_row_fn find_row, void *userdata)
{
	int r = read_value(maps->fds[V1_FD_CONTROL], 0, &maps->control, sizeof(maps->control),
	                   NULL);

	for (size_t cpu = 0; cpu < maps->n_cpus; cpu++) {
		LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

		bpf_prog_test_run_opts(maps->fds[V1_FD_FLUSH], &options);
	}
	for (unsigned block = 0; block < V1_BLOCKS; block++) {
		struct v1_header header;

		for (__u32 offset = 0;
		     r == 0 &&
		     bpf_map_lookup_elem(plane_fd(maps, block, 0), &offset, &header) == 0 &&
		     header.state != V1_UNTOUCHED;
		     offset++)
			if (header.state != V1_FREE)
				r = collect_account(maps, block << V1_OFFSET_BITS | offset, &header,
				                    find_row, userdata);
	}
	return r;
}
