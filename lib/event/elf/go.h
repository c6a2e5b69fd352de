/* What a uprobe must know of Go programs. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

bool go_is_program(Elf *elf);

/* By the runtime's own table, which a stripped program has too. From Go 1.18. */
bool go_has_function(Elf *elf, uint64_t address);

/*
 * A function first checks that the stack has room, and starts over if it had to grow or was
 * preempted there. Returns the length of that check at an offset in the file, or 0 if there is
 * none.
 */
uint64_t go_measure_stack_check(Elf *elf, uint64_t offset);
