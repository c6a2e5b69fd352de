/*
 * Builds a BPF program instruction by instruction, and loads it. The first failure is remembered
 * and returned by assembler_load(), so the emit functions return nothing.
 */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

/* Start from { 0 }. */
struct assembler {
	struct bpf_insn *instructions;
	size_t count, capacity;
	int error;
};

/* A place that jumps lead forward to. Start from { 0 }, and end with emit_label(). */
struct jump_label {
	/* The position after the latest jump to it. That jump's offset holds the one before. */
	size_t last_jump;
};

void assembler_clear(struct assembler *assembler);

/* Returns the program's fd. */
int assembler_load(const struct assembler *assembler, enum bpf_prog_type type, const char *name);

/* dst = dst OP src, in 64 bits. `op` is BPF_MOV, BPF_ADD, BPF_LSH and so on. */
void emit_alu(struct assembler *assembler, int op, int dst, int src);
void emit_alu_imm(struct assembler *assembler, int op, int dst, int32_t value);

void emit_constant(struct assembler *assembler, int dst, uint64_t value);
void emit_map(struct assembler *assembler, int dst, int map_fd);

/* `size` is 1, 2, 4 or 8 bytes. A load fills the rest of the register with zeros. */
void emit_load(struct assembler *assembler, unsigned size, int dst, int base, int16_t offset);
void emit_store(struct assembler *assembler, unsigned size, int base, int16_t offset, int src);

/* Adds src to the u64 that `address` points at. */
void emit_atomic_add(struct assembler *assembler, int address, int src);

/* Jumps if dst OP src, in 64 bits. `op` is BPF_JEQ, BPF_JSLT and so on. */
void emit_jump(struct assembler *assembler, int op, int dst, int src, struct jump_label *label);
void emit_jump_imm(struct assembler *assembler, int op, int dst, int32_t value,
                   struct jump_label *label);

/* Makes the label's jumps lead to the next instruction. */
void emit_label(struct assembler *assembler, const struct jump_label *label);

/* Takes its arguments from R1 to R5, which it overwrites, and leaves the result in R0. */
void emit_call(struct assembler *assembler, enum bpf_func_id helper);
void emit_return(struct assembler *assembler, int32_t value);
