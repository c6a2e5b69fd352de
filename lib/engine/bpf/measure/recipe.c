#include "engine/bpf/measure/recipe.h"

#include <assert.h>
#include <sys/param.h>

#include "base/digest.h"
#include "base/random.h"
#include "engine/bpf/listing.h"
#include "event/key_names.h"
#include "event/spec.h"

/* The first kernels that count the runs of a classic program that they skip; and see abi.h. */
#define COUNTS_SKIPS_KERNEL "6.7"
#define ALLOCATES_ANYWHERE_KERNEL "6.4"

static_assert(MATCH_LIMIT == MATCH_FIELDS && KEY_TEXT_SIZE == KEPT_TEXT_SIZE, "abi.h agrees");

static const struct operand subject = { OPERAND_UNSIGNED, offsetof(struct raw_record, subject),
	                                sizeof(uint64_t) };

void recipe_clear(struct recipe *recipe)
{
	filter_program_clear(&recipe->filter);
	set_config_unref(TAKE_PTR(recipe->config));
}

static const struct tracepoint_field *find_field(const struct measure *measure, const char *name)
{
	for (size_t i = 0; i < measure->n_fields; i++)
		if (strcmp(measure->fields[i].name, name) == 0)
			return &measure->fields[i];
	return NULL;
}

static int place_matches(struct recipe *recipe, size_t side, struct record_layout layout)
{
	const struct measure *measure = recipe->event->measure;
	int r = 0;

	for (size_t i = 0; r == 0 && i < measure->n_match; i++)
		r = operand_of_field(layout, &measure->match[side][i],
		                     &recipe->spec.sides[side].match[i]);
	return r;
}

static int place_first(struct recipe *recipe, struct record_layout layout)
{
	const struct measure *measure = recipe->event->measure;
	struct measure_spec *spec = &recipe->spec;
	int r = filter_program_build(&recipe->filter, recipe->event->filter_tree, layout,
	                             spec->seed);

	if (r < 0)
		return r;
	spec->first_comparison = r;
	r = place_matches(recipe, 0, layout);
	if (r == 0 && measure->amount == AMOUNT_FIELD)
		r = operand_of_field(layout, &measure->sum, &spec->sum);
	if (r == 0 && measure->keyed)
		r = operand_of_field(layout, &measure->key, &spec->key);
	if (r == 0 && measure->keyed && layout.raw && key_names_are_syscalls(measure->key_names))
		spec->key = subject;
	return r;
}

/* A raw program serves if it has all the fields. */
static int place_side(struct recipe *recipe, size_t side, const struct event_spec *event)
{
	const struct source *source = source_find(event->tracepoint);
	struct record_layout layout = { event, source->record == SOURCE_CLASSIC ? NULL : source };
	struct measure_side *placed = &recipe->spec.sides[side];
	int r = source_is_of_one_call(source) ? source_call_number(event->tracepoint) : 0;

	if (r < 0)
		layout.raw = NULL;
	placed->call_number = r;
	do
		r = side == 0 ? place_first(recipe, layout) : place_matches(recipe, side, layout);
	while (r == -ENOENT && TAKE_PTR(layout.raw));
	placed->source = layout.raw ? source->record : SOURCE_CLASSIC;
	placed->n_arguments = source->n_arguments;
	placed->has_witness = !layout.raw && !event_spec_syscall_edge(event) &&
	                      !kernel_is_at_least(COUNTS_SKIPS_KERNEL);
	return r;
}

static bool place_owner_field(const struct recipe *recipe, const char *name, struct operand *ret)
{
	const struct tracepoint_field *field = find_field(recipe->event->measure, name);
	bool is_raw = recipe->spec.sides[0].source != SOURCE_CLASSIC;
	struct record_layout layout = { recipe->event,
		                        is_raw ? source_find(recipe->event->tracepoint) : NULL };

	return field && operand_of_field(layout, field, ret) == 0;
}

static int place_owner(struct recipe *recipe, struct error *why)
{
	const struct source *source = source_find(recipe->event->tracepoint);
	struct measure_spec *spec = &recipe->spec;
	bool of_sockets = source->owner == OWNED_BY_SOCKET || source->owner == OWNED_BY_PACKET;

	if (spec->sides[0].source == SOURCE_DROP)
		spec->sides[0].n_arguments += !!find_field(recipe->event->measure, "reason") +
		                              !!find_field(recipe->event->measure, "rx_sk");
	if (spec->grain == GRAIN_MACHINE || source->owner == OWNED_BY_CURRENT)
		return 0;
	if (of_sockets && spec->grain == GRAIN_TASKS)
		return error_set(why, -EOPNOTSUPP,
		                 "a socket belongs to a cgroup, and not to a process; use a set by "
		                 "cgroup");
	spec->owner_rule = source->owner;
	spec->owner_field = subject;
	if (source->owner == OWNED_BY_PACKET)
		place_owner_field(recipe, "rx_sk", &spec->receiver_field);
	if (source->owner != OWNED_BY_NOBODY &&
	    (spec->sides[0].source != SOURCE_CLASSIC ||
	     place_owner_field(recipe, source->subject, &spec->owner_field)))
		return 0;
	return error_set(why, -EOPNOTSUPP,
	                 "the kernel does not say whom %s is for%s; use a set of the whole machine",
	                 recipe->event->tracepoint,
	                 source->record && source->owner != OWNED_BY_NOBODY ? " with these fields"
	                                                                    : "");
}

static bool is_of_calls(const struct event_spec *event)
{
	return event_spec_syscall_edge(event) ||
	       strncmp(event->tracepoint, "raw_syscalls:", strlen("raw_syscalls:")) == 0;
}

static bool is_of_requests(const struct measure_side *side)
{
	return side->source == SOURCE_REQUEST || side->source == SOURCE_COMPLETION;
}

static bool matches_on(const struct measure *measure, const char *name)
{
	for (size_t i = 0; i < measure->n_match; i++)
		if (strcmp(measure->match[0][i].name, name) == 0)
			return true;
	return false;
}

static void choose_pairing(struct recipe *recipe)
{
	const struct measure *measure = recipe->event->measure;
	struct measure_spec *spec = &recipe->spec;

	spec->pairing = PAIRING_FIELDS;
	if (measure->n_match == 0)
		spec->pairing = is_of_calls(recipe->event) && is_of_calls(measure->until)
		                        ? PAIRING_CALL
		                        : PAIRING_THREAD;
	if (!is_of_requests(&spec->sides[0]) || !is_of_requests(&spec->sides[1]) ||
	    measure->n_match != 2 || !matches_on(measure, "dev") || !matches_on(measure, "sector"))
		return;
	/* That is what is meant, and it tells apart two that are under way to one sector. */
	spec->pairing = PAIRING_REQUEST;
	for (size_t side = 0; side < 2; side++) {
		spec->sides[side].match[0] = subject;
		spec->sides[side].match[1] =
		        (struct operand){ OPERAND_UNSIGNED, offsetof(struct raw_record, position),
			                  sizeof(uint64_t) };
	}
}

static unsigned text_size_of(struct operand key)
{
	if (key.kind < OPERAND_BYTES)
		return 0;
	if (key.kind == OPERAND_COMM)
		return sizeof((struct raw_record){ 0 }.texts[0]);
	if (key.kind != OPERAND_BYTES && key.kind != OPERAND_STRING)
		return KEPT_TEXT_SIZE;
	return MIN(roundup(key.size + 1U, sizeof(uint64_t)), KEPT_TEXT_SIZE);
}

static int place_tracepoints(struct recipe *recipe, struct error *why)
{
	const struct event_spec *event = recipe->event, *until = event->measure->until;
	struct measure_spec *spec = &recipe->spec;
	int r = place_side(recipe, 0, event) ?: until ? place_side(recipe, 1, until) : 0;

	if (r == -ENOENT || r == -E2BIG)
		return error_set(why, -EOPNOTSUPP, "%s",
		                 r == -ENOENT ? "the kernel does not show one of its fields to BPF"
		                              : "its filter is too large for BPF");
	if (r < 0)
		return r;
	if (until)
		choose_pairing(recipe);
	spec->text_size = text_size_of(spec->key);
	spec->is_issue = is_of_requests(&spec->sides[0]) &&
	                 strcmp(event->tracepoint, "block:block_rq_issue") == 0;
	return place_owner(recipe, why);
}

int recipe_init(struct recipe *recipe, struct set_config *config, const struct event_spec *event,
                struct error *why)
{
	enum grain grain = scope_is_cgroups(config->scope) ? GRAIN_CGROUPS : GRAIN_MACHINE;

	if (scope_is_tasks(config->scope) || by_is_tasks(config->by))
		grain = GRAIN_TASKS;
	*recipe = (struct recipe){
		.config = set_config_ref(config),
		.event = event,
		.spec = {
			.seed = random_u64(),
			.grain = grain,
			.by_cpu = grain == GRAIN_MACHINE || config->by == BY_CPU || config->cpus,
			.keyed = event->measure->keyed,
			.hist = event->measure->hist,
			.may_allocate = kernel_is_at_least(ALLOCATES_ANYWHERE_KERNEL),
		},
	};
	if (event->kind != EVENT_CPU_WAIT)
		return place_tracepoints(recipe, why);
	if (!recipe->spec.may_allocate && !listing_sees_all_tasks())
		return error_set(why, -EOPNOTSUPP,
		                 "before Linux " ALLOCATES_ANYWHERE_KERNEL
		                 ", it needs the daemon to run in the host's PID namespace");
	return 0;
}

int recipe_identity(const struct recipe *recipe, uint64_t *ret)
{
	AUTO_CLEAR(buffer) text = { 0 };

	buffer_printf(&text, "%u %u ", recipe->spec.grain, recipe->spec.by_cpu);
	event_spec_identity(recipe->event, &text);
	*ret = digest_add(DIGEST_INITIAL, text.data, text.size);
	return text.failed ? -ENOMEM : 0;
}
