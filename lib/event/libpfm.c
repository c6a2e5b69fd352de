#include "event/libpfm.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#include "base/cleanup.h"

#if HAVE_LIBPFM

#define LOOK_UP(name) found &= !!(pfm->name = dlsym(pfm->library, "pfm_" #name));

int libpfm_load(struct libpfm **kept)
{
	struct libpfm *pfm = *kept;
	bool found = true;

	if (!pfm) {
		pfm = *kept = calloc(1, sizeof(*pfm));
		if (!pfm)
			return -ENOMEM;
		pfm->library = dlopen(LIBPFM_FILE, RTLD_NOW | RTLD_LOCAL);
		if (!pfm->library)
			return 0;
		LIBPFM_FUNCTIONS(LOOK_UP)
		if (!found)
			dlclose(TAKE_PTR(pfm->library));
	}
	return pfm->library && pfm->initialize() == PFM_SUCCESS;
}

void libpfm_free(struct libpfm *pfm)
{
	if (pfm && pfm->library) {
		pfm->terminate();
		dlclose(pfm->library);
	}
	free(pfm);
}

#else

void libpfm_free(UNUSED struct libpfm *pfm)
{
}

#endif
