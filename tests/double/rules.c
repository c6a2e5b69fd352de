#include "rules.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N "%" SCNu64

struct double_rules double_rules;

// NOLINTBEGIN(cert-err34-c): the harness writes the numbers
static bool add_to_pmu(struct double_pmu *pmu, const char *line)
{
	struct double_constraint *limit = &pmu->constraints[pmu->n_constraints];
	struct double_generic *generic = &pmu->generics[pmu->n_generics];

	if (sscanf(line, "generic" N N N, &generic->type, &generic->config, &generic->code) == 3)
		return ++pmu->n_generics < RULE_LIMIT;
	return sscanf(line, "constraint" N N N N, &limit->mask, &limit->first, &limit->last,
	              &limit->counters) == 4 &&
	       ++pmu->n_constraints < RULE_LIMIT;
}

static bool add_line(struct double_rules *rules, const char *line)
{
	struct double_pmu *pmu = &rules->pmus[rules->n_pmus];

	if (sscanf(line, "signal" N N, &rules->tracepoint, &rules->first_fd) == 2)
		return true;
	if (sscanf(line, "pmu" N N N N N N, &pmu->type, &pmu->kind, &pmu->cpu,
	           &pmu->general_counters, &pmu->watchdog, &pmu->shift) == 6)
		return ++rules->n_pmus < RULE_LIMIT;
	return rules->n_pmus > 0 && add_to_pmu(pmu - 1, line);
}
// NOLINTEND(cert-err34-c)

__attribute__((constructor)) static void read_rules(void)
{
	FILE *file = fopen(getenv("COUNTERD_DOUBLE") ?: "", "re");
	char line[256];

	if (!file)
		abort();
	while (fgets(line, sizeof(line), file))
		if (!add_line(&double_rules, line))
			abort();
	fclose(file);
}
