/*
 * A uretprobe replaces the return address on the stack with one of the kernel's. Whatever walks or
 * moves that stack then goes astray, and the program dies.
 */
#pragma once

#include <libelf.h>
#include <stdint.h>

/*
 * Why a uretprobe there could crash the program, as the end of "FILE ...", or NULL. symbol is NULL
 * if no symbol names the address.
 */
const char *return_hazard_find(Elf *elf, const char *symbol, uint64_t address);
