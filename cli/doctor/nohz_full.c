/* Whether the system's config disturbs the CPUs that are meant to be left alone. */
#include "checks.h"

#include "config/config.h"
#include "nohz.h"

static struct finding cannot_tell(int r)
{
	return finding_make(VERDICT_LIMITED, "see counterctl check",
	                    "cannot tell whether a set interrupts a nohz_full CPU: %s",
	                    r == -EINVAL ? "the config does not load" : strerror(-r));
}

static struct finding check_sets(const struct nohz *nohz, const struct config *config)
{
	AUTO_CLEAR(buffer) names = { 0 };
	struct finding first = { 0 };
	size_t count = 0;
	bool alike = true;

	for (size_t i = 0; i < config->n_sets; i++) {
		struct finding finding;
		struct error why;
		int r = nohz_check_set(nohz, config->sets[i], &why);

		if (r < 0)
			return cannot_tell(r);
		if (r == 0)
			continue;
		finding = finding_from_message(why.message);
		buffer_printf(&names, "%s%s", count > 0 ? ", " : "", config->sets[i]->name);
		if (count++ == 0)
			first = finding;
		alike &= strcmp(finding.fix, first.fix) == 0;
	}
	if (count == 0)
		return finding_make(VERDICT_OK, NULL,
		                    "no set of the config interrupts a nohz_full CPU");
	if (!buffer_string(&names))
		return cannot_tell(-ENOMEM);
	return finding_make(VERDICT_LIMITED,
	                    alike ? first.fix : "counterctl check has the way out for each set",
	                    "a nohz_full CPU is interrupted by the set%s %s", count > 1 ? "s" : "",
	                    names.data);
}

struct finding check_nohz_full(UNUSED const struct patient *patient)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO_CLEAR(nohz) nohz = { 0 };
	AUTO(config) config = NULL;
	int r = nohz_read(&nohz);

	if (r == 0 && !nohz.cpus)
		return finding_make(VERDICT_OK, NULL, "no CPU is nohz_full");
	if (r >= 0)
		r = config_load(NULL, -1, &config, &problems);
	return r < 0 ? cannot_tell(r) : check_sets(&nohz, config);
}
