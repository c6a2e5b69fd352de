/* What a restart would read is what a plain save gives, byte for byte. */
#include "audit.h"
#include "service/store.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names
__typeof__(store_update) __real_store_update, __wrap_store_update;

static state_file_fn real_save;

static void save_and_log(const void *source, struct journal *journal)
{
	real_save(source, journal);
	audit_log_work("bytes", journal->out->size);
}

int __wrap_store_update(struct store *store, const char *name, state_file_fn save,
                        const void *source)
{
	AUTO_CLEAR(buffer) plain = { 0 };
	struct snapshot read;
	int r;

	real_save = save;
	r = __real_store_update(store, name, save_and_log, source);
	if (r < 0)
		return r;
	save(source, &(struct journal){ &plain });
	AUDIT(store_read(store, name, &read) == 0);
	AUDIT(read.size == plain.size && memcmp(read.data, plain.data, read.size) == 0);
	return r;
}
// NOLINTEND(bugprone-reserved-identifier)
