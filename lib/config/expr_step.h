/* What the parser writes and an expression runs: steps for a stack machine. */
#pragma once

#include <stdbool.h>

enum operation {
	OP_NUMBER = '#',
	OP_INPUT = '$',
	OP_INPUT_OR_ZERO = '?',
	OP_COUNT = 'n',
	OP_MEAN = 'm',
	OP_PERCENTILE = 'p',
	OP_SECONDS = 's',
	OP_NEGATE = '~',
	OP_ADD = '+',
	OP_SUBTRACT = '-',
	OP_MULTIPLY = '*',
	OP_DIVIDE = '/',
	OP_MIN = '<',
	OP_MAX = '>',
};

struct step {
	enum operation operation;
	unsigned input;
	union {
		double number;
		/* Of a percentile. */
		unsigned share;
	};
};

static inline bool step_reads_histogram(const struct step *step)
{
	return step->operation == OP_COUNT || step->operation == OP_MEAN ||
	       step->operation == OP_PERCENTILE;
}
