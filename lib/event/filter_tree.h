/* A tracepoint filter as a tree, with its fields looked up in the tracepoint's format file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "event/field.h"

enum filter_operator {
	FILTER_EQ,
	FILTER_NE,
	FILTER_LE,
	FILTER_GE,
	FILTER_LT,
	FILTER_GT,
	FILTER_GLOB,
	FILTER_BITS,
};

enum filter_node_type {
	FILTER_OR,
	FILTER_AND,
	/* A field compared with `number`, or with `text`. */
	FILTER_NUMBER,
	FILTER_TEXT,
	/* FIELD.function == NAME or FIELD & CPUS{LIST}, whose value only the kernel reads. */
	FILTER_OTHER,
};

/* The parser's limit on parentheses bounds the depth of a tree. */
struct filter_node {
	enum filter_node_type type;
	bool negated;
	/* For || and &&: two or more, linked by `next`. */
	struct filter_node *operands;
	struct filter_node *next;

	struct tracepoint_field field;
	enum filter_operator op;
	/* As written, in two's complement. The kernel casts it to the field's type. */
	uint64_t number;
	char *text;
};

/* Frees its operands too, and the nodes that follow it. */
void filter_node_free(struct filter_node *node);
DEFINE_AUTO(filter_node, filter_node_free)

/* The number of a comparison, cast to its field's type and extended to 64 bits again. */
static inline uint64_t filter_node_number(const struct filter_node *node)
{
	unsigned spare_bits = 64 - 8 * node->field.size;
	uint64_t number = node->number << spare_bits;

	return node->field.type == FIELD_SIGNED ? (uint64_t)((int64_t)number >> spare_bits)
	                                        : number >> spare_bits;
}
