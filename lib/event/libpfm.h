/*
 * Merely linking libpfm4 keeps 2 MB of tables resident, so it is loaded by the first name that
 * needs it, and unloaded with the catalog. Its state is the process's: only one thread at a time
 * may use catalogs that have loaded it.
 */
#pragma once

#include "build-config.h"

struct libpfm;

void libpfm_free(struct libpfm *pfm);

#if HAVE_LIBPFM

#include <perfmon/pfmlib_perf_event.h>

#define LIBPFM_FILE "libpfm.so.4"

#define LIBPFM_FUNCTIONS(X)                                                                        \
	X(initialize)                                                                              \
	X(terminate)                                                                               \
	X(strerror)                                                                                \
	X(get_os_event_encoding)                                                                   \
	X(find_event) X(get_pmu_info) X(get_event_next) X(get_event_info) X(get_event_attr_info)
#define LIBPFM_DECLARE(name) __typeof__(pfm_##name) *(name);

struct libpfm {
	/* NULL if it cannot be loaded. */
	void *library;
	LIBPFM_FUNCTIONS(LIBPFM_DECLARE)
};

/*
 * Makes *kept if it is NULL. Returns whether the library is usable, or -ENOMEM. Call it before each
 * use, since another catalog may have shut the library down meanwhile.
 */
int libpfm_load(struct libpfm **kept);

#endif
