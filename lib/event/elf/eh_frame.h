/* The table for unwinding, which says where functions start, and which `strip` leaves in place. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

bool eh_frame_has_function(Elf *elf, uint64_t address);
