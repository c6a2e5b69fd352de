/* Tells one boot of the machine from another. */
#pragma once

#include <stdint.h>

/* The first half of the kernel's boot_id, or 0 where a sandbox hides that. */
int boot_read(uint64_t *ret);
