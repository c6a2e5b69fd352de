#include "engine/bpf/name_prefixes.h"

#include <string.h>
#include <sys/param.h>

static size_t n_patterns(const struct set_config *config)
{
	return config->scope == SCOPE_PROCESS ? config->n_patterns : 0;
}

/* That of a literal includes its NUL, unless the kernel would cut the name before that. */
static struct name_prefix prefix_of(const char *pattern)
{
	struct name_prefix prefix = { 0 };
	size_t length = strcspn(pattern, "*?[");

	length = MIN(length + !pattern[length], sizeof(prefix.text) - 1);
	memcpy(prefix.text, pattern, length);
	memset(prefix.mask, 0xff, length);
	return prefix;
}

static unsigned find(const struct bpf_control *control, const struct name_prefix *prefix,
                     uint32_t among)
{
	unsigned i = 0;

	while (i < EMPTY_PREFIX &&
	       !(among >> i & 1 && memcmp(&control->prefixes[i], prefix, sizeof(*prefix)) == 0))
		i++;
	return i;
}

uint32_t name_prefixes_find(const struct bpf_control *control, const struct set_config *config)
{
	uint32_t found = 0;

	for (size_t i = 0; i < n_patterns(config); i++) {
		struct name_prefix prefix = prefix_of(config->patterns[i]);

		found |= 1U << find(control, &prefix, (uint32_t)control->used_prefixes);
	}
	return found;
}

uint32_t name_prefixes_add(struct bpf_control *control, const struct set_config *config,
                           uint32_t used)
{
	for (size_t i = 0; i < n_patterns(config); i++) {
		struct name_prefix prefix = prefix_of(config->patterns[i]);
		unsigned index = find(control, &prefix, used);

		if (index == EMPTY_PREFIX && prefix.mask[0])
			index = (unsigned)__builtin_ctz(~used | 1U << EMPTY_PREFIX);
		if (index != EMPTY_PREFIX)
			control->prefixes[index] = prefix;
		used |= 1U << index;
	}
	return used;
}
