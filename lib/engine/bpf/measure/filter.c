#include "engine/bpf/measure/filter.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/array.h"
#include "event/filter_tree.h"

struct builder {
	struct filter_program *program;
	struct record_layout layout;
	uint64_t seed;
};

void filter_program_clear(struct filter_program *program)
{
	free(program->comparisons);
	*program = (struct filter_program){ 0 };
}

/* This and the next two return whether the test's result is to be negated. */
static int test_number(const struct filter_node *node, struct comparison *comparison)
{
	uint64_t least = node->field.type == FIELD_SIGNED ? UINT64_C(1) << 63 : 0;
	uint64_t number;

	/* As the kernel does with an address of four bytes. */
	if (comparison->operand.kind == OPERAND_BYTES && node->field.size <= sizeof(number))
		comparison->operand.kind = OPERAND_UNSIGNED;
	if (comparison->operand.kind >= OPERAND_BYTES)
		return -ENOENT;
	comparison->number = number = filter_node_number(node);
	if (node->op == FILTER_BITS) {
		comparison->test = TEST_BITS;
	} else if (node->op == FILTER_LE || node->op == FILTER_GT) {
		comparison->number = least;
		comparison->span = number - least;
	} else if (node->op == FILTER_GE || node->op == FILTER_LT) {
		comparison->span = least - 1 - number;
	}
	return node->op == FILTER_NE || node->op == FILTER_GT || node->op == FILTER_LT;
}

/* As hash_text() in kernel/fields.bpf.h. */
static int test_text(const char *text, uint64_t seed, struct comparison *comparison)
{
	size_t length = strlen(text);

	comparison->number = seed;
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, text + at, MIN(sizeof(word), length - at));
		comparison->number = hash_mix(comparison->number, word);
	}
	return 0;
}

/* Sets `place` for the bytes that the element matches, and returns what follows it. */
static const unsigned char *add_element(const unsigned char *p, uint64_t place,
                                        unsigned long long steps[256])
{
	const unsigned char *first = p + 1 + (*p == '[' && p[1] == '!');
	const unsigned char *end =
	        *p == '[' && *first ? (const unsigned char *)strchr((const char *)first + 1, ']')
	                            : NULL;

	if (!end && *p != '?') {
		p += *p == '\\' && p[1];
		steps[*p] |= place;
		return p + 1;
	}
	for (const unsigned char *item = first; end && item < end; item++) {
		unsigned low = *item;

		item += item[1] == '-' && item + 2 < end ? 2 : 0;
		for (unsigned byte = low; byte <= *item; byte++)
			steps[byte] |= place;
	}
	for (unsigned byte = 0; (!end || p[1] == '!') && byte < 256; byte++)
		steps[byte] ^= place;
	return (end ?: p) + 1;
}

static int test_glob(const char *glob, uint64_t seed, struct comparison *comparison)
{
	bool negated = *glob == '!';
	const unsigned char *p = (const unsigned char *)glob + negated;
	uint64_t place = 1;

	/* The kernel's rule, which is meant for ftrace's function numbers. */
	if (isdigit(*p))
		return test_text((const char *)p, seed, comparison) ?: negated;
	while (*p) {
		if (*p == '*') {
			comparison->stars |= place;
			p++;
			continue;
		}
		place <<= 1;
		if (!place)
			return -E2BIG;
		p = add_element(p, place, comparison->steps);
	}
	comparison->test = TEST_GLOB;
	comparison->end = place;
	return negated;
}

static int add_comparison(const struct builder *builder, const struct filter_node *node,
                          const int next[2])
{
	struct filter_program *program = builder->program;
	struct comparison *comparison;
	int r;

	if (program->count == COMPARISON_LIMIT)
		return -E2BIG;
	if (ARRAY_RESERVE(program->comparisons, program->capacity, program->count + 1) < 0)
		return -ENOMEM;
	comparison = &program->comparisons[program->count];
	r = node->type == FILTER_OTHER
	            ? -ENOENT
	            : operand_of_field(builder->layout, &node->field, &comparison->operand);
	if (r < 0)
		return r;
	if (node->type == FILTER_NUMBER)
		r = test_number(node, comparison);
	else if (node->op == FILTER_GLOB)
		r = test_glob(node->text, builder->seed, comparison);
	else
		r = test_text(node->text, builder->seed, comparison) ?: node->op == FILTER_NE;
	if (r < 0)
		return r;
	comparison->next[0] = next[r];
	comparison->next[1] = next[!r];
	return (int)program->count++;
}

static int add_operands(const struct builder *builder, const struct filter_node *operand,
                        bool deciding, const int next[2]);

/* Returns the node's first comparison. next[] is where to go if the node is false, and true. */
static int add_node(const struct builder *builder, const struct filter_node *node,
                    const int next[2])
{
	const int own[] = { next[node->negated], next[!node->negated] };

	if (node->operands)
		return add_operands(builder, node->operands, node->type == FILTER_OR, own);
	return add_comparison(builder, node, own);
}

/* One true operand decides an ||, and one false operand an &&. */
static int add_operands(const struct builder *builder, const struct filter_node *operand,
                        bool deciding, const int next[2])
{
	int own[] = { next[0], next[1] };

	if (operand->next)
		own[!deciding] = add_operands(builder, operand->next, deciding, next);
	return own[!deciding] < 0 ? own[!deciding] : add_node(builder, operand, own);
}

int filter_program_build(struct filter_program *program, const struct filter_node *filter,
                         struct record_layout layout, uint64_t seed)
{
	const struct builder builder = { program, layout, seed };

	filter_program_clear(program);
	if (!filter)
		return FILTER_ACCEPT;
	return add_node(&builder, filter, (const int[]){ FILTER_REJECT, FILTER_ACCEPT });
}
