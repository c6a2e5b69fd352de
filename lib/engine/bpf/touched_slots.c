#include "engine/bpf/touched_slots.h"

#include <string.h>

struct visitor {
	const struct bpf_table *table;
	enum table which;
	void (*visit)(void *userdata, uint64_t id);
	void *userdata;
};

static HOT void visit_byte(const struct visitor *visitor, unsigned index)
{
	for (unsigned i = 0; i < visitor->table->n_blocks[visitor->which]; i++) {
		unsigned number = visitor->which * TABLE_BLOCKS + i;
		const struct block *block = &visitor->table->blocks[number];

		for (unsigned offset = (index - TOUCH_INDEX(SLOT(number, 0U))) % TOUCH_BYTES;
		     offset < block->n_mapped; offset += TOUCH_BYTES)
			visitor->visit(
			        visitor->userdata,
			        bpf_table_header(visitor->table, (int)SLOT(number, offset))->id);
	}
}

static HOT void take_table(const struct visitor *visitor)
{
	uint64_t *words = (uint64_t *)(void *)visitor->table->control->touched[visitor->which];

	for (unsigned word = 0; word < TOUCH_BYTES / sizeof(*words); word++) {
		unsigned char bytes[sizeof(*words)];
		uint64_t taken;

		if (!__atomic_load_n(&words[word], __ATOMIC_RELAXED))
			continue;
		/* Before the accounts are read, so that a later change sets its byte anew. */
		taken = __atomic_exchange_n(&words[word], 0, __ATOMIC_SEQ_CST);
		memcpy(bytes, &taken, sizeof(bytes));
		for (unsigned i = 0; i < sizeof(bytes); i++)
			if (bytes[i])
				visit_byte(visitor, word * sizeof(bytes) + i);
	}
}

HOT void touched_slots_take(const struct bpf_table *table,
                            void (*visit)(void *userdata, uint64_t id), void *userdata)
{
	for (enum table which = 0; which < TABLE_COUNT; which++)
		if (table->n_blocks[which] > 0)
			take_table(&(struct visitor){ table, which, visit, userdata });
}
