#include "engine/bpf/assembler.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

void assembler_clear(struct assembler *assembler)
{
	free(assembler->instructions);
	*assembler = (struct assembler){ 0 };
}

int assembler_load(const struct assembler *assembler, enum bpf_prog_type type, const char *name)
{
	if (assembler->error)
		return assembler->error;
	return bpf_prog_load(type, name, "Dual MIT/GPL", assembler->instructions, assembler->count,
	                     NULL);
}

static void emit(struct assembler *assembler, int code, int dst, int src, int16_t offset,
                 int32_t immediate)
{
	if (assembler->error)
		return;
	/* Within this length every jump fits its 16 bits. */
	if (assembler->count == INT16_MAX)
		assembler->error = -E2BIG;
	else
		assembler->error = ARRAY_RESERVE(assembler->instructions, assembler->capacity,
		                                 assembler->count + 1);
	if (assembler->error)
		return;
	assembler->instructions[assembler->count++] = (struct bpf_insn){
		.code = (uint8_t)code,
		.dst_reg = dst & 0xf,
		.src_reg = src & 0xf,
		.off = offset,
		.imm = immediate,
	};
}

void emit_alu(struct assembler *assembler, int op, int dst, int src)
{
	emit(assembler, BPF_ALU64 | op | BPF_X, dst, src, 0, 0);
}

void emit_alu_imm(struct assembler *assembler, int op, int dst, int32_t value)
{
	emit(assembler, BPF_ALU64 | op | BPF_K, dst, 0, 0, value);
}

/* The one instruction that takes two slots. `kind` tells the kernel what the value stands for. */
static void emit_wide(struct assembler *assembler, int dst, int kind, uint64_t value)
{
	emit(assembler, BPF_LD | BPF_DW, dst, kind, 0, (int32_t)value);
	emit(assembler, 0, 0, 0, 0, (int32_t)(value >> 32));
}

void emit_constant(struct assembler *assembler, int dst, uint64_t value)
{
	emit_wide(assembler, dst, 0, value);
}

void emit_map(struct assembler *assembler, int dst, int map_fd)
{
	emit_wide(assembler, dst, BPF_PSEUDO_MAP_FD, (uint32_t)map_fd);
}

static int size_code(unsigned size)
{
	static const int codes[] = { [1] = BPF_B, [2] = BPF_H, [4] = BPF_W, [8] = BPF_DW };

	return codes[size];
}

void emit_load(struct assembler *assembler, unsigned size, int dst, int base, int16_t offset)
{
	emit(assembler, BPF_LDX | BPF_MEM | size_code(size), dst, base, offset, 0);
}

void emit_store(struct assembler *assembler, unsigned size, int base, int16_t offset, int src)
{
	emit(assembler, BPF_STX | BPF_MEM | size_code(size), base, src, offset, 0);
}

/* Without BPF_FETCH, which Linux 5.15 lacks on arm64. */
void emit_atomic_add(struct assembler *assembler, int address, int src)
{
	emit(assembler, BPF_STX | BPF_ATOMIC | BPF_DW, address, src, 0, BPF_ADD);
}

static void emit_linked_jump(struct assembler *assembler, int code, int dst, int src, int32_t value,
                             struct jump_label *label)
{
	emit(assembler, BPF_JMP | code, dst, src, (int16_t)label->last_jump, value);
	label->last_jump = assembler->count;
}

void emit_jump(struct assembler *assembler, int op, int dst, int src, struct jump_label *label)
{
	emit_linked_jump(assembler, op | BPF_X, dst, src, 0, label);
}

void emit_jump_imm(struct assembler *assembler, int op, int dst, int32_t value,
                   struct jump_label *label)
{
	emit_linked_jump(assembler, op | BPF_K, dst, 0, value, label);
}

void emit_label(struct assembler *assembler, const struct jump_label *label)
{
	for (size_t after = label->last_jump; after > 0 && !assembler->error;) {
		struct bpf_insn *jump = &assembler->instructions[after - 1];
		size_t previous = (size_t)jump->off;

		jump->off = (int16_t)(assembler->count - after);
		after = previous;
	}
}

void emit_call(struct assembler *assembler, enum bpf_func_id helper)
{
	emit(assembler, BPF_JMP | BPF_CALL, 0, 0, 0, (int32_t)helper);
}

void emit_return(struct assembler *assembler, int32_t value)
{
	emit_alu_imm(assembler, BPF_MOV, BPF_REG_0, value);
	emit(assembler, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}
