/*
 * What to type in place of a verb or flag that does not exist here, but does in another verb or in
 * systemctl. The nearest spelling would be no help with those.
 */
#pragma once

/* Each returns a phrase such as "use --since", or NULL. `flag` has its dashes. */
const char *advice_for_verb(const char *verb);
const char *advice_for_flag(const char *verb, const char *flag);
