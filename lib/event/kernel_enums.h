/*
 * The values of the kernel's enum constants, from its BTF. A format file has the bare name of a
 * constant wherever the kernel's source forgot TRACE_DEFINE_ENUM().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start from the first two. It holds megabytes once it has been asked, so clear it soon. */
struct kernel_enums {
	const char *sysfs;
	/* "SUBSYSTEM:NAME". A module that has the subsystem's name is searched too. */
	const char *tracepoint;
	bool loaded, no_memory;
	struct btf *kernel, *module;
};

/* A c_lookup_fn. It knows none without libbpf or BTF, nor a name that has several values. */
bool kernel_enums_lookup(void *enums, const char *name, size_t length, uint64_t *ret);

void kernel_enums_clear(struct kernel_enums *enums);
