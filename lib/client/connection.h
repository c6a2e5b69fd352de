/* For counterctl, which carries its own copy of the library. */
#pragma once

#include "client/counterd.h"

/* Takes a connected stream socket that does not block, even on failure. */
int client_adopt(int fd, struct counterd **ret);
