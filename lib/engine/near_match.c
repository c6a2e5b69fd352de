#include "engine/near_match.h"

#include <string.h>

#include "base/text.h"
#include "target/cgroup/cgroup_suggest.h"
#include "target/task/proc.h"

/* Each costs a walk of the cgroups or of /proc. */
#define PATTERN_LIMIT 4

struct near_match {
	struct job job;
	struct set_config *config;
	near_match_fn done;
	void *userdata;
	struct error message;
};

static void describe(const struct set_config *config, const char *pattern, const char *hint,
                     struct error *ret)
{
	error_format(ret, "no %s matches \"%.200s\"%s%s", scope_name(config->scope), pattern,
	             config->n_patterns > 1 ? " or the rest of its list" : "", hint);
}

void near_match_describe(const struct set_config *config, struct error *ret)
{
	describe(config, config->patterns[0], "", ret);
}

static void run(struct job *job)
{
	struct near_match *search = (struct near_match *)job;
	const struct set_config *config = search->config;

	near_match_describe(config, &search->message);
	for (size_t i = 0; i < config->n_patterns && i < PATTERN_LIMIT; i++) {
		struct suggestion suggestion = { .word = config->patterns[i] };

		/* What is nearest to a glob is its parent, which helps nobody. */
		if (text_has_wildcard(suggestion.word))
			continue;
		if (config->scope == SCOPE_PROCESS)
			proc_suggest(&suggestion);
		else
			cgroup_suggest(config, &suggestion);
		if (suggestion.hint[0]) {
			describe(config, suggestion.word, suggestion.hint, &search->message);
			return;
		}
	}
}

static void finish(struct job *job)
{
	struct near_match *search = (struct near_match *)job;

	if (search->done)
		search->done(search->userdata, search->message.message);
	set_config_unref(search->config);
	free(search);
}

struct near_match *near_match_start(struct worker *worker, struct set_config *config,
                                    near_match_fn done, void *userdata)
{
	struct near_match *search = malloc(sizeof(*search));

	if (!search)
		return NULL;
	*search = (struct near_match){ { run, finish }, set_config_ref(config), done, userdata };
	worker_submit(worker, &search->job);
	return search;
}

void near_match_cancel(struct near_match *search)
{
	if (search)
		search->done = NULL;
}
