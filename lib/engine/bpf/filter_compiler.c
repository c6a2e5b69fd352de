#include "engine/bpf/filter_compiler.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* The kernel's TASK_COMM_LEN. The last byte is always NUL. */
#define COMM_SIZE 16
/* The context starts with a pointer, where the record has its common fields. */
#define FIRST_OFFSET 8
/* The smallest PERF_MAX_TRACE_SIZE of any kernel, past which a program may not read. */
#define CONTEXT_SIZE 2048

static bool can_load(const struct tracepoint_field *field)
{
	if (field->type != FIELD_SIGNED && field->type != FIELD_UNSIGNED)
		return false;
	if (field->size == 0 || field->size > 8 || !powerof2(field->size))
		return false;
	if (field->source != FIELD_IN_RECORD)
		return field->source == FIELD_CURRENT_PID || field->source == FIELD_CURRENT_CPU;
	return field->offset >= FIRST_OFFSET && field->offset < CONTEXT_SIZE &&
	       field->offset % field->size == 0;
}

/* Whether it is a plain name, or a plain prefix and a star. Kernels disagree on "*suffix". */
static bool is_simple_glob(const char *glob)
{
	const char *special = glob + strcspn(glob, "*?[\\");

	if (*glob == '!' || *glob == '*')
		return false;
	/* After a leading digit, the kernel takes a star for itself. */
	return !*special || (strcmp(special, "*") == 0 && !isdigit((unsigned char)*glob));
}

bool filter_can_compile(const struct filter_node *filter)
{
	switch (filter->type) {
	case FILTER_OR:
	case FILTER_AND:
		for (const struct filter_node *node = filter->operands; node; node = node->next)
			if (!filter_can_compile(node))
				return false;
		return true;
	case FILTER_NUMBER:
		/* The kernel accepts "CPU & 1", but does not test the bits. */
		return can_load(&filter->field) &&
		       (filter->field.source != FIELD_CURRENT_CPU || filter->op != FILTER_BITS);
	case FILTER_TEXT:
		return filter->field.source == FIELD_CURRENT_COMM &&
		       (filter->op != FILTER_GLOB || is_simple_glob(filter->text));
	default:
		return false;
	}
}

/* Leaves the field's value in R0, extended to 64 bits as its type demands. */
static void compile_field(struct assembler *assembler, const struct tracepoint_field *field)
{
	int32_t spare_bits = 64 - 8 * (int32_t)field->size;

	if (field->source == FIELD_CURRENT_PID)
		emit_call(assembler, BPF_FUNC_get_current_pid_tgid);
	else if (field->source == FIELD_CURRENT_CPU)
		emit_call(assembler, BPF_FUNC_get_smp_processor_id);
	else
		emit_load(assembler, field->size, BPF_REG_0, FILTER_CONTEXT,
		          (int16_t)field->offset);
	if (spare_bits > 0) {
		emit_alu_imm(assembler, BPF_LSH, BPF_REG_0, spare_bits);
		emit_alu_imm(assembler, field->type == FIELD_SIGNED ? BPF_ARSH : BPF_RSH, BPF_REG_0,
		             spare_bits);
	}
}

/* This and the next functions jump to `label` if the node's result is `when`, or else go on. */
static void compile_number(struct assembler *assembler, const struct filter_node *node, bool when,
                           struct jump_label *label)
{
	/* By operator, then for unsigned and signed fields, then for false and true. */
	static const int jumps[][2][2] = {
		[FILTER_EQ] = { { BPF_JNE, BPF_JEQ }, { BPF_JNE, BPF_JEQ } },
		[FILTER_NE] = { { BPF_JEQ, BPF_JNE }, { BPF_JEQ, BPF_JNE } },
		[FILTER_LE] = { { BPF_JGT, BPF_JLE }, { BPF_JSGT, BPF_JSLE } },
		[FILTER_GE] = { { BPF_JLT, BPF_JGE }, { BPF_JSLT, BPF_JSGE } },
		[FILTER_LT] = { { BPF_JGE, BPF_JLT }, { BPF_JSGE, BPF_JSLT } },
		[FILTER_GT] = { { BPF_JLE, BPF_JGT }, { BPF_JSLE, BPF_JSGT } },
	};

	compile_field(assembler, &node->field);
	emit_constant(assembler, BPF_REG_1, filter_node_number(node));
	if (node->op == FILTER_BITS) {
		emit_alu(assembler, BPF_AND, BPF_REG_0, BPF_REG_1);
		emit_jump_imm(assembler, when ? BPF_JNE : BPF_JEQ, BPF_REG_0, 0, label);
	} else {
		emit_jump(assembler, jumps[node->op][node->field.type == FIELD_SIGNED][when],
		          BPF_REG_0, BPF_REG_1, label);
	}
}

static void compile_comm(struct assembler *assembler, const struct filter_node *node, bool when,
                         struct jump_label *label)
{
	const char *star = node->op == FILTER_GLOB ? strchr(node->text, '*') : NULL;
	/* A whole name includes its NUL. Some kernels leave the bytes after that undefined. */
	size_t length = star ? (size_t)(star - node->text) : strlen(node->text) + 1;
	bool when_equal = when != (node->op == FILTER_NE);

	emit_alu(assembler, BPF_MOV, BPF_REG_1, BPF_REG_10);
	emit_alu_imm(assembler, BPF_ADD, BPF_REG_1, -COMM_SIZE);
	emit_alu_imm(assembler, BPF_MOV, BPF_REG_2, COMM_SIZE);
	emit_call(assembler, BPF_FUNC_get_current_comm);

	/* R0 collects the bits that differ, so the verifier has one branch to follow. */
	emit_alu_imm(assembler, BPF_MOV, BPF_REG_0, 0);
	for (int i = 0; i < (int)MIN(length, COMM_SIZE); i++) {
		emit_load(assembler, 1, BPF_REG_1, BPF_REG_10, (int16_t)(i - COMM_SIZE));
		emit_alu_imm(assembler, BPF_XOR, BPF_REG_1, (unsigned char)node->text[i]);
		emit_alu(assembler, BPF_OR, BPF_REG_0, BPF_REG_1);
	}
	emit_jump_imm(assembler, when_equal ? BPF_JEQ : BPF_JNE, BPF_REG_0, 0, label);
}

static void compile_node(struct assembler *assembler, const struct filter_node *node, bool when,
                         struct jump_label *label)
{
	/* One true operand decides an ||, and one false operand an &&. */
	bool deciding = node->type == FILTER_OR;
	struct jump_label end = { 0 };

	when ^= node->negated;
	if (node->type == FILTER_NUMBER)
		compile_number(assembler, node, when, label);
	else if (node->type == FILTER_TEXT)
		compile_comm(assembler, node, when, label);
	for (const struct filter_node *operand = node->operands; operand; operand = operand->next) {
		if (operand->next)
			compile_node(assembler, operand, deciding, deciding == when ? label : &end);
		else
			compile_node(assembler, operand, when, label);
	}
	emit_label(assembler, &end);
}

void filter_compile(struct assembler *assembler, const struct filter_node *filter,
                    struct jump_label *rejected)
{
	compile_node(assembler, filter, false, rejected);
}
