#include "advice.h"

#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"

/* Verbs and flags are lists of words, with one space between them. */
static const struct {
	const char *verbs;
	const char *advice;
} for_verbs[] = {
	{ "start stop restart", "use systemctl for the daemon, or enable and disable for one set" },
	{ "sets ls show", "use counterctl list" },
	{ "presets", "counterd.conf(5) lists the presets" },
	{ "version", "use counterctl --version" },
};

#define TARGET_FLAGS "--unit --container --pod --cgroup -G --process --pid -p --tid -t"

static const struct {
	const char *verbs;
	const char *flags;
	const char *advice;
} for_flags[] = {
	{ "history diff", TARGET_FLAGS " --cpu -C",
	  "choose rows with --row, as in --row 'nginx*'" },
	{ "history diff", "--use --metrics -M", "choose events and metrics with --event" },
	{ "history diff", "--by", "the past has only the rows that the set had then" },
	{ "history", "--interval -i", "use --step" },
	{ "history", "--at", "use --since and --until, or counterctl top --at" },
	{ "history alerts save", "--from --start -S", "use --since" },
	{ "history alerts save", "--to --end -U", "use --until" },
	{ "history", "--follow -f", "use counterctl watch" },
	{ "diff", "--at --since --until", "use --around and --window" },
	{ "top", "--since --until --around", "use --at" },
	{ "watch read", "--since --until --at", "counterctl history shows the past" },
	{ "watch top", "--row", "choose a target, as with --unit, --container or --process" },
	{ "watch top", "-A --no-aggr", "use --by cpu" },
	{ "watch top", "--per-core --per-socket --per-node --per-process --per-thread",
	  "use --by, as in --by thread" },
	{ "watch top", "-a --all-cpus", "without a target or a SET, it counts the whole machine" },
	{ "watch top", "-I --interval-print", "use --interval, as in -i 500ms" },
	{ "watch", "--interval-count", "use --count" },
	{ "read", TARGET_FLAGS " --by --event -e --use -M",
	  "read shows a whole set; counterctl watch takes that flag" },
	{ "read", "--row", "read shows a whole set; counterctl history takes that flag" },
	{ "stat", "--interval", "use -I, which takes milliseconds" },
	{ "stat", "--count", "use --interval-count with -I, or --repeat" },
};

static bool has_word(const char *list, const char *word)
{
	for (size_t length;; list += length + 1) {
		length = strcspn(list, " ");
		if (length == strlen(word) && strncmp(list, word, length) == 0)
			return true;
		if (!list[length])
			return false;
	}
}

const char *advice_for_verb(const char *verb)
{
	for (size_t i = 0; i < ARRAY_SIZE(for_verbs); i++)
		if (has_word(for_verbs[i].verbs, verb))
			return for_verbs[i].advice;
	return NULL;
}

const char *advice_for_flag(const char *verb, const char *flag)
{
	for (size_t i = 0; i < ARRAY_SIZE(for_flags); i++)
		if (has_word(for_flags[i].verbs, verb) && has_word(for_flags[i].flags, flag))
			return for_flags[i].advice;
	return NULL;
}
