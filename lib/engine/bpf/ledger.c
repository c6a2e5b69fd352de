#include "engine/bpf/ledger.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>

/* The tokens of one ledger differ only in these bits. */
#define TOKEN_MASK UINT64_C(0xfff)

_Static_assert(PROGRAM_FDS + LEDGER_BLOCKS * LEDGER_PLANES <= TOKEN_MASK, "a token for every fd");

static uint64_t plane_token(const struct ledger *ledger, unsigned block, unsigned plane)
{
	return ledger->token + PROGRAM_FDS + block * LEDGER_PLANES + plane;
}

static struct ledger *ledger_alloc(uint64_t token)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger)
		return NULL;
	ledger->token = token & ~TOKEN_MASK;
	memset(ledger->fds, -1, sizeof(ledger->fds));
	for (size_t i = 0; i < LEDGER_BLOCKS; i++)
		memset(ledger->blocks[i].fds, -1, sizeof(ledger->blocks[i].fds));
	return ledger;
}

static void close_fd(const struct ledger *ledger, int fd)
{
	if (fd >= 0 && ledger->poller)
		poller_close_later(ledger->poller, fd);
	else
		auto_close(&fd);
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	if (ledger->control)
		munmap(ledger->control, sizeof(*ledger->control));
	if (ledger->cpus)
		munmap(ledger->cpus, ledger->n_cpus * sizeof(*ledger->cpus));
	for (size_t i = 0; i < LEDGER_BLOCKS; i++) {
		ledger_block_unmap(&ledger->blocks[i]);
		for (size_t plane = 0; plane < LEDGER_PLANES; plane++)
			close_fd(ledger, ledger->blocks[i].fds[plane]);
	}
	for (size_t i = 0; i < PROGRAM_FDS; i++)
		close_fd(ledger, ledger->fds[i]);
	free(ledger);
}

/* How many values an array has. -ESTALE unless it is an array of values of that size. */
static int array_length(int fd, size_t value_size)
{
	struct bpf_map_info info = { 0 };
	__u32 size = sizeof(info);

	if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || info.type != BPF_MAP_TYPE_ARRAY ||
	    info.value_size != value_size)
		return -ESTALE;
	return (int)info.max_entries;
}

static void *map_shared(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int map_state(struct ledger *ledger)
{
	int n_cpus = array_length(ledger->fds[MAP_CPUS], sizeof(*ledger->cpus));

	if (n_cpus < 0 || array_length(ledger->fds[MAP_CONTROL], sizeof(*ledger->control)) != 1)
		return -ESTALE;
	ledger->n_cpus = n_cpus;
	ledger->cpus = map_shared(ledger->fds[MAP_CPUS], n_cpus * sizeof(*ledger->cpus));
	ledger->control = map_shared(ledger->fds[MAP_CONTROL], sizeof(*ledger->control));
	return ledger->cpus && ledger->control ? 0 : -ENOMEM;
}

int ledger_new(enum ledger_mode mode, size_t n_cpus, struct ledger **ret, struct error *error)
{
	AUTO(ledger) ledger = ledger_alloc(fdbag_new_token());
	int r;

	if (!ledger)
		return error_no_memory(error);
	r = programs_load(mode, n_cpus, ledger->fds, error);
	if (r < 0)
		return r;
	r = map_state(ledger);
	if (r < 0)
		return error_set(error, r, "cannot map the BPF programs' memory: %s", strerror(-r));
	*ret = TAKE_PTR(ledger);
	return 0;
}

void ledger_lend_fds(const struct ledger *ledger, struct fdbag *fds)
{
	for (size_t i = 0; i < PROGRAM_FDS; i++)
		if (ledger->fds[i] >= 0)
			fdbag_add(fds, ledger->token + i, ledger->fds[i]);
	for (unsigned i = 0; i < ledger->n_blocks; i++)
		for (unsigned plane = 0; plane < ledger->n_planes; plane++)
			fdbag_add(fds, plane_token(ledger, i, plane), ledger->blocks[i].fds[plane]);
}

size_t ledger_n_fds(const struct ledger *ledger)
{
	size_t count = ledger->n_blocks * ledger->n_planes;

	for (size_t i = 0; i < PROGRAM_FDS; i++)
		count += ledger->fds[i] >= 0;
	return count;
}

/* Returns how many planes of the block are in the bag. */
static int adopt_block(struct ledger *ledger, unsigned index, struct fdbag *fds)
{
	struct ledger_block *block = &ledger->blocks[index];
	int plane;

	for (plane = 0; plane < LEDGER_PLANES; plane++) {
		int fd = fdbag_take(fds, plane_token(ledger, index, plane)), size;

		if (fd == -ENOENT)
			break;
		if (fd < 0)
			return fd;
		block->fds[plane] = fd;
		size = array_length(fd, sizeof(struct ledger_cell));
		if (size < 0 || (plane > 0 && (unsigned)size != block->size))
			return -ESTALE;
		block->size = size;
	}
	return plane;
}

/* The bag says which blocks there are. The kernel may know of more, made just before a kill. */
static int adopt_blocks(struct ledger *ledger, struct fdbag *fds)
{
	while (ledger->n_blocks < LEDGER_BLOCKS) {
		int n_planes = adopt_block(ledger, ledger->n_blocks, fds);

		if (n_planes <= 0)
			return n_planes;
		if (ledger->n_blocks > 0 && (unsigned)n_planes != ledger->n_planes)
			return -ENOENT;
		ledger->n_planes = n_planes;
		ledger->capacity += ledger->blocks[ledger->n_blocks++].size;
	}
	return 0;
}

/* A row that could not be mapped later would be taken for lost, and then be counted again. */
static int map_used_rows(struct ledger *ledger)
{
	for (unsigned block = 0; block < ledger->n_blocks; block++) {
		for (unsigned offset = 0; offset < ledger->blocks[block].size; offset++) {
			int row = (int)LEDGER_ROW(block, offset);

			if (!ledger_reach(ledger, row))
				return -ENOMEM;
			if (ledger_header(ledger, row)->state == LEDGER_ROW_UNTOUCHED)
				break;
		}
	}
	return 0;
}

int ledger_adopt(uint64_t token, struct fdbag *fds, struct ledger **ret)
{
	AUTO(ledger) ledger = ledger_alloc(token);
	int r;

	if (!ledger)
		return -ENOMEM;
	for (size_t i = 0; i < PROGRAM_FDS; i++) {
		int fd = fdbag_take(fds, ledger->token + i);

		if (fd < 0 && (fd != -ENOENT || i <= LINK_SWITCH))
			return fd;
		ledger->fds[i] = MAX(fd, -1);
	}
	r = map_state(ledger);
	if (r < 0)
		return r;
	if (ledger->control->abi != LEDGER_ABI)
		return -ESTALE;
	r = adopt_blocks(ledger, fds) ?: map_used_rows(ledger);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(ledger);
	return 0;
}

void ledger_start(struct ledger *ledger)
{
	struct ledger_control *control = ledger->control;

	if (control->n_blocks != ledger->n_blocks) {
		control->n_blocks = ledger->n_blocks;
		ledger_sync(ledger);
	}
}
