#include "event/filter_tree.h"

void filter_node_free(struct filter_node *node)
{
	while (node) {
		struct filter_node *next = node->next;

		filter_node_free(node->operands);
		free(node->text);
		free(node);
		node = next;
	}
}
