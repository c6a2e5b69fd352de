#include "event/kernel_enums.h"

#include "base/cleanup.h"
#include "build-config.h"

#if HAVE_BPF

#include <bpf/btf.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

static struct btf *load(struct kernel_enums *enums, int length, const char *name, struct btf *base)
{
	char path[PATH_MAX];
	struct btf *btf;

	snprintf(path, sizeof(path), "%s/kernel/btf/%.*s", enums->sysfs, length, name);
	btf = btf__parse_raw_split(path, base);
	enums->no_memory |= !btf && errno == ENOMEM;
	return btf;
}

/* Returns how many different values it has met, up to 2. */
static unsigned search(const struct btf *btf, const char *name, size_t length, uint64_t *ret)
{
	const struct btf *base = btf__base_btf(btf);
	unsigned n_values = 0;

	for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		/* Each constant is its name and one or two words of value, the low one first. */
		const uint32_t *words = (const uint32_t *)(type + 1);
		bool wide = btf_is_enum64(type);

		for (size_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type);
		     i++, words += 2 + wide) {
			const char *other = btf__name_by_offset(btf, words[0]);
			uint64_t value = words[1];

			if (!other || strncmp(other, name, length) != 0 || other[length])
				continue;
			if (wide)
				value |= (uint64_t)words[2] << 32;
			else if (btf_kflag(type))
				value = (uint64_t)(int32_t)words[1];
			if (n_values > 0 && value != *ret)
				return 2;
			*ret = value;
			n_values = 1;
		}
	}
	return n_values;
}

bool kernel_enums_lookup(void *userdata, const char *name, size_t length, uint64_t *ret)
{
	struct kernel_enums *enums = userdata;
	unsigned n_values = 0;

	if (!TAKE(enums->loaded, true)) {
		enums->kernel = load(enums, NAME_MAX, "vmlinux", NULL);
		if (enums->kernel)
			enums->module = load(enums, (int)strcspn(enums->tracepoint, ":"),
			                     enums->tracepoint, enums->kernel);
	}
	if (enums->module)
		n_values = search(enums->module, name, length, ret);
	if (enums->kernel && n_values == 0)
		n_values = search(enums->kernel, name, length, ret);
	return n_values == 1;
}

void kernel_enums_clear(struct kernel_enums *enums)
{
	btf__free(TAKE_PTR(enums->module));
	btf__free(TAKE_PTR(enums->kernel));
}

#else

bool kernel_enums_lookup(UNUSED void *enums, UNUSED const char *name, UNUSED size_t length,
                         UNUSED uint64_t *ret)
{
	return false;
}

void kernel_enums_clear(UNUSED struct kernel_enums *enums)
{
}

#endif
