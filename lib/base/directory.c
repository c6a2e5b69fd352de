#include "base/directory.h"

#include <stdlib.h>

#include "build-config.h"

const char *config_directory(void)
{
	const char *chosen = secure_getenv("COUNTERD_CONFIG_DIR");

	return chosen && *chosen ? chosen : CONFIG_DIR;
}
