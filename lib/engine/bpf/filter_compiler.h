/*
 * Turns a tracepoint filter into instructions for a BPF_PROG_TYPE_TRACEPOINT program, with exactly
 * the meaning that the kernel's own filter gives it.
 */
#pragma once

#include "engine/bpf/assembler.h"
#include "event/filter_tree.h"

/* The register in which the compiled code expects the program's context. */
#define FILTER_CONTEXT BPF_REG_6

/* Whether every comparison can be compiled, and means the same on every kernel. */
bool filter_can_compile(const struct filter_node *filter);

/*
 * Emits code that jumps to `rejected` unless the event passes. It overwrites R0 to R5 and the top
 * 16 bytes of the stack. The filter must be one that can be compiled.
 */
void filter_compile(struct assembler *assembler, const struct filter_node *filter,
                    struct jump_label *rejected);
