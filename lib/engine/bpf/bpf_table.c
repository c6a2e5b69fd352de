#include "engine/bpf/bpf_table.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* The tokens of one table differ only in these bits. */
#define TOKEN_MASK UINT64_C(0xfff)

#define FIRST_MAPPED_SLOTS 256U

/* A flush that interrupts a program on that CPU does nothing. Such a program ends in microseconds.
 */
#define FLUSH_TRIES 10000

_Static_assert(PROGRAM_FDS + BLOCK_LIMIT * BLOCK_FDS <= TOKEN_MASK, "a token for every fd");

static uint64_t block_token(const struct bpf_table *table, unsigned block, unsigned fd)
{
	return table->token + PROGRAM_FDS + block * BLOCK_FDS + fd;
}

static void *map_shared(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static void unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

static void block_unmap(struct block *block)
{
	unmap(block->headers, block->n_mapped * sizeof(*block->headers));
	for (size_t plane = 0; plane < PLANE_LIMIT; plane++)
		unmap(block->planes[plane], block->n_mapped * sizeof(struct account_cell));
}

int block_map(struct block *block, unsigned n_planes, unsigned n_slots)
{
	struct block next = { .size = block->size, .n_mapped = n_slots };
	bool mapped;

	memcpy(next.fds, block->fds, sizeof(next.fds));
	next.headers = map_shared(block->fds[BLOCK_FD_HEADERS], n_slots * sizeof(*next.headers));
	mapped = next.headers;
	for (size_t plane = 0; mapped && plane < n_planes; plane++) {
		next.planes[plane] = map_shared(block->fds[BLOCK_FD_PLANES + plane],
		                                n_slots * sizeof(struct account_cell));
		mapped = next.planes[plane];
	}
	block_unmap(mapped ? block : &next);
	if (!mapped)
		return -ENOMEM;
	*block = next;
	return 0;
}

int bpf_table_map(struct bpf_table *table, int slot)
{
	unsigned offset = SLOT_OFFSET(slot), n_slots = FIRST_MAPPED_SLOTS;
	struct block *block;

	if (slot < 0 || SLOT_BLOCK(slot) >= BLOCK_LIMIT)
		return -ENOENT;
	block = &table->blocks[SLOT_BLOCK(slot)];
	if (offset < block->n_mapped)
		return 0;
	if (offset >= block->size)
		return -ENOENT;
	while (n_slots <= offset)
		n_slots *= 2;
	return block_map(block, table->n_planes, MIN(n_slots, block->size));
}

static struct bpf_table *table_alloc(uint64_t token)
{
	struct bpf_table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	table->token = token & ~TOKEN_MASK;
	memset(table->fds, -1, sizeof(table->fds));
	for (size_t i = 0; i < BLOCK_LIMIT; i++)
		memset(table->blocks[i].fds, -1, sizeof(table->blocks[i].fds));
	return table;
}

static void close_fd(const struct bpf_table *table, int fd)
{
	if (fd >= 0 && table->poller)
		poller_close_later(table->poller, fd);
	else
		auto_close(&fd);
}

void bpf_table_free(struct bpf_table *table)
{
	if (!table)
		return;
	unmap(table->control, sizeof(*table->control));
	unmap(table->cpus, table->n_cpus * sizeof(*table->cpus));
	for (size_t i = PROGRAM_FDS; i-- > 0;)
		close_fd(table, table->fds[i]);
	for (size_t i = 0; i < BLOCK_LIMIT; i++) {
		block_unmap(&table->blocks[i]);
		for (size_t fd = 0; fd < BLOCK_FDS; fd++)
			close_fd(table, table->blocks[i].fds[fd]);
	}
	free(table);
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

static int map_state(struct bpf_table *table)
{
	int n_cpus = array_length(table->fds[MAP_CPUS], sizeof(*table->cpus));

	if (n_cpus < 0 || array_length(table->fds[MAP_CONTROL], sizeof(*table->control)) != 1)
		return -ESTALE;
	table->n_cpus = n_cpus;
	table->cpus = map_shared(table->fds[MAP_CPUS], n_cpus * sizeof(*table->cpus));
	table->control = map_shared(table->fds[MAP_CONTROL], sizeof(*table->control));
	return table->cpus && table->control ? 0 : -ENOMEM;
}

int bpf_table_new(struct bpf_table **ret, struct error *error)
{
	AUTO(bpf_table) table = table_alloc(fdbag_new_token());
	int r;

	if (!table)
		return error_no_memory(error);
	r = programs_load(table->fds, error);
	if (r < 0)
		return r;
	r = map_state(table);
	if (r < 0)
		return error_set(error, r, "cannot map the BPF programs' memory: %s", strerror(-r));
	*ret = TAKE_PTR(table);
	return 0;
}

void bpf_table_lend_fds(const struct bpf_table *table, struct fdbag *fds)
{
	for (size_t i = 0; i < PROGRAM_FDS; i++)
		if (table->fds[i] >= 0)
			fdbag_add(fds, table->token + i, table->fds[i]);
	for (unsigned block = 0; block < BLOCK_LIMIT; block++)
		for (unsigned i = 0; table->blocks[block].size > 0 && i < BLOCK_FDS; i++)
			if (table->blocks[block].fds[i] >= 0)
				fdbag_add(fds, block_token(table, block, i),
				          table->blocks[block].fds[i]);
}

HOT size_t bpf_table_n_fds(const struct bpf_table *table)
{
	size_t count = table->n_blocks[TABLE_CGROUPS] * (2 + table->n_planes) +
	               table->n_blocks[TABLE_TASKS] * (1 + table->n_planes);

	for (size_t i = 0; i < PROGRAM_FDS; i++)
		count += table->fds[i] >= 0;
	return count;
}

/* Returns how many planes of the block are in the bag, or -ENOENT if the block is not. */
static int adopt_block(struct bpf_table *table, unsigned index, struct fdbag *fds)
{
	struct block *block = &table->blocks[index];
	int i = index < TABLE_BLOCKS ? BLOCK_FD_NAMES : BLOCK_FD_HEADERS, size;

	for (; i < BLOCK_FDS && fdbag_has(fds, block_token(table, index, i)); i++) {
		int fd = fdbag_take(fds, block_token(table, index, i));

		if (fd < 0)
			return fd;
		block->fds[i] = fd;
	}
	if (i < BLOCK_FD_PLANES)
		return -ENOENT;
	size = array_length(block->fds[BLOCK_FD_HEADERS], sizeof(*block->headers));
	for (int plane = BLOCK_FD_PLANES; size > 0 && plane < i; plane++)
		if (array_length(block->fds[plane], sizeof(struct account_cell)) != size)
			return -ESTALE;
	if (size < 0)
		return size;
	block->size = size;
	return i - BLOCK_FD_PLANES;
}

static int adopt_blocks(struct bpf_table *table, enum table which, struct fdbag *fds)
{
	while (table->n_blocks[which] < TABLE_BLOCKS) {
		unsigned index = which * TABLE_BLOCKS + table->n_blocks[which];
		int n_planes = adopt_block(table, index, fds);

		if (n_planes == -ENOENT)
			break;
		if (n_planes < 0)
			return n_planes;
		if (index > 0 && (unsigned)n_planes != table->n_planes)
			return -ESTALE;
		table->n_planes = n_planes;
		table->capacity[which] += table->blocks[index].size;
		table->n_blocks[which]++;
	}
	return table->n_blocks[which] < table->control->n_blocks[which] ? -ENOENT : 0;
}

int bpf_table_adopt(uint64_t token, struct fdbag *fds, struct bpf_table **ret)
{
	AUTO(bpf_table) table = table_alloc(token);
	int r;

	if (!table)
		return -ENOMEM;
	for (size_t i = 0; i < PROGRAM_FDS; i++) {
		int fd = fdbag_take(fds, table->token + i);

		if (fd < 0 && (fd != -ENOENT || i <= LINK_SWITCH))
			return fd;
		table->fds[i] = MAX(fd, -1);
	}
	r = map_state(table);
	if (r == 0 && table->control->abi != BPF_ABI)
		r = -ESTALE;
	r = r ?: adopt_blocks(table, TABLE_CGROUPS, fds) ?: adopt_blocks(table, TABLE_TASKS, fds);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(table);
	return 0;
}

int bpf_table_read_name(const struct bpf_table *table, int slot, struct cgroup_name *ret)
{
	__u32 offset = SLOT_OFFSET(slot);
	int r = bpf_map_lookup_elem(table->blocks[SLOT_BLOCK(slot)].fds[BLOCK_FD_NAMES], &offset,
	                            ret);

	ret->text[sizeof(ret->text) - 1] = '\0';
	return r;
}

int bpf_command(int edit_fd, enum command command, uint64_t operand, uint64_t parent,
                const char *name)
{
	uint64_t arguments[] = { command, operand, parent, (uintptr_t)name };
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
	            .ctx_size_in = sizeof(arguments));
	int r = bpf_prog_test_run_opts(edit_fd, &options);

	if (r < 0)
		return r;
	return (int)options.retval < 0 ? -ENOSPC : 0;
}

void bpf_table_free_slot(struct bpf_table *table, int slot)
{
	for (unsigned plane = 0; plane < table->n_planes; plane++)
		table->blocks[SLOT_BLOCK(slot)].planes[plane][SLOT_OFFSET(slot)] =
		        (struct account_cell){ 0 };
	bpf_command(table->fds[PROGRAM_EDIT], COMMAND_FREE, slot, 0, NULL);
}

/* It fails on a CPU that is offline, which runs nothing. */
HOT void bpf_table_flush_cpu(const struct bpf_table *table, size_t cpu)
{
	for (int i = 0; i < FLUSH_TRIES; i++) {
		LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

		if (bpf_prog_test_run_opts(table->fds[PROGRAM_FLUSH], &options) < 0 ||
		    options.retval == 0)
			return;
	}
}

void bpf_table_flush_all(const struct bpf_table *table)
{
	for (size_t cpu = 0; cpu < table->n_cpus; cpu++)
		bpf_table_flush_cpu(table, cpu);
}

static bool is_busy(const struct bpf_cpu *cpu)
{
	return __atomic_load_n(&cpu->busy, __ATOMIC_ACQUIRE);
}

HOT bool bpf_cpu_owes(const struct bpf_cpu *cpu, unsigned owner_mask)
{
	const volatile struct bpf_cpu *slice = cpu;
	/* First: if it is then not busy, the slice before the idle one has been charged. */
	bool is_idle = __atomic_load_n(&cpu->is_idle, __ATOMIC_ACQUIRE);
	bool owes = is_busy(cpu) || slice->missed_cgroup_id;

	/* Going idle begins a slice only where the idle task has a cgroup's account. */
	if (is_idle && slice->owners[OWNER_CGROUP] && !(owner_mask & FLUSH_IDLE))
		owner_mask &= ~(1U << OWNER_CGROUP | 1U << OWNER_CPU);
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		owes |= (owner_mask >> owner & 1) && slice->owners[owner];
	return owes;
}

HOT void bpf_table_flush(const struct bpf_table *table, unsigned owner_mask,
                         const struct cpu_map *cpus)
{
	for (size_t i = 0; i < table->n_cpus; i++)
		if ((!cpus || cpu_map_has(cpus, (int)i)) &&
		    bpf_cpu_owes(&table->cpus[i], owner_mask))
			bpf_table_flush_cpu(table, i);
}

static bool may_have_ended(struct bpf_table *table, unsigned owner)
{
	int slot = (int)owner - 1;

	return owner &&
	       (bpf_table_map(table, slot) < 0 || bpf_table_header(table, slot)->ended_nsec);
}

/*
 * Except on x86, a CPU's new owners can be seen before its last additions to the old ones. A
 * barrier would slow every switch, and a flush is one.
 */
static bool may_have_sums_in_flight(UNUSED const volatile struct bpf_cpu *cpu)
{
#ifdef __x86_64__
	return false;
#else
	return cpu->has_charged;
#endif
}

void bpf_table_flush_ended(struct bpf_table *table)
{
	for (size_t i = 0; i < table->n_cpus; i++) {
		const volatile struct bpf_cpu *cpu = &table->cpus[i];
		bool owes = is_busy(&table->cpus[i]) || may_have_ended(table, cpu->process);

		for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
			owes |= may_have_ended(table, cpu->owners[owner]);
		if (owes || is_busy(&table->cpus[i]) || may_have_sums_in_flight(cpu))
			bpf_table_flush_cpu(table, i);
	}
}
