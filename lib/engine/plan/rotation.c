/*
 * The groups are packed into T teams that each fit the budget. A round is T turns, one for each
 * team, so all groups get the same share and none waits as long as two rounds.
 *
 * Independent random rounds would remove the bias against a periodic workload but leave noise: one
 * run in fourteen is off by over 10% after 1,500 short bursts in step with four teams. So T rounds
 * form a cycle, a Latin square in which each team takes each place of the round once, and a place
 * keeps its jittered length for the cycle. A workload in step with the rounds is then seen equally
 * by all teams. Teams, their order and the lengths are drawn anew for each cycle, so nothing can
 * stay in step with the cycle either.
 */
#include "engine/plan/rotation.h"

#include <errno.h>
#include <stdlib.h>

#include "base/cleanup.h"

struct rotation {
	uint64_t random;
	uint64_t mean_usec;
	unsigned slots;
	size_t n_groups;
	size_t n_teams;
	/* Where in the cycle the next turn is. */
	size_t round;
	size_t place;

	/* By group. */
	unsigned *sizes;
	size_t *team;
	/* By round: which team goes first. */
	size_t *first_team;
	/* By place. */
	uint64_t *length_usec;
	/* Scratch space for packing. */
	size_t *order;
	unsigned *room;
};

DEFINE_AUTO(rotation, rotation_free)

/* SplitMix64, which is well mixed from any seed, 0 included. */
static uint64_t random_below(struct rotation *rotation, uint64_t bound)
{
	uint64_t bits = rotation->random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return (bits ^ (bits >> 31)) % bound;
}

/* Fills `numbers` with 0 to n - 1, in random order. */
static void draw_order(struct rotation *rotation, size_t *numbers, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		size_t other = random_below(rotation, i + 1);

		numbers[i] = numbers[other];
		numbers[other] = i;
	}
}

static void draw_teams(struct rotation *rotation)
{
	draw_order(rotation, rotation->order, rotation->n_groups);
	rotation->n_teams = 1;
	rotation->room[0] = rotation->slots;
	for (size_t i = 0; i < rotation->n_groups; i++) {
		size_t group = rotation->order[i], team = 0;

		while (team < rotation->n_teams && rotation->room[team] < rotation->sizes[group])
			team++;
		if (team == rotation->n_teams)
			rotation->room[rotation->n_teams++] = rotation->slots;
		rotation->room[team] -= rotation->sizes[group];
		rotation->team[group] = team;
	}
}

/* Up to half longer or shorter than the mean, in pairs, so that a round's length is constant. */
static void draw_lengths(struct rotation *rotation)
{
	uint64_t mean = rotation->mean_usec, jitter = mean / 2;

	draw_order(rotation, rotation->order, rotation->n_teams);
	rotation->length_usec[rotation->order[rotation->n_teams - 1]] = mean;
	for (size_t i = 0; i + 1 < rotation->n_teams; i += 2) {
		uint64_t change = random_below(rotation, jitter + 1);

		rotation->length_usec[rotation->order[i]] = mean + change;
		rotation->length_usec[rotation->order[i + 1]] = mean - change;
	}
}

static void start_cycle(struct rotation *rotation)
{
	draw_teams(rotation);
	draw_lengths(rotation);
	draw_order(rotation, rotation->first_team, rotation->n_teams);
	rotation->round = 0;
}

int rotation_new(const unsigned *sizes, size_t n_groups, unsigned slots, uint64_t mean_usec,
                 uint64_t seed, struct rotation **ret)
{
	AUTO(rotation) rotation = NULL;
	/* With no groups there is one empty team. */
	size_t n = n_groups + 1;

	if (slots == 0 || mean_usec == 0)
		return -EINVAL;
	rotation = malloc(sizeof(*rotation));
	if (!rotation)
		return -ENOMEM;
	*rotation = (struct rotation){
		.random = seed,
		.mean_usec = mean_usec,
		.slots = slots,
		.n_groups = n_groups,
		.sizes = calloc(n, sizeof(*rotation->sizes)),
		.team = calloc(n, sizeof(*rotation->team)),
		.first_team = calloc(n, sizeof(*rotation->first_team)),
		.length_usec = calloc(n, sizeof(*rotation->length_usec)),
		.order = calloc(n, sizeof(*rotation->order)),
		.room = calloc(n, sizeof(*rotation->room)),
	};
	if (!rotation->sizes || !rotation->team || !rotation->first_team ||
	    !rotation->length_usec || !rotation->order || !rotation->room)
		return -ENOMEM;

	for (size_t i = 0; i < n_groups; i++) {
		if (sizes[i] == 0 || sizes[i] > slots)
			return -EINVAL;
		rotation->sizes[i] = sizes[i];
	}
	start_cycle(rotation);
	*ret = TAKE_PTR(rotation);
	return 0;
}

void rotation_free(struct rotation *rotation)
{
	if (!rotation)
		return;
	free(rotation->sizes);
	free(rotation->team);
	free(rotation->first_team);
	free(rotation->length_usec);
	free(rotation->order);
	free(rotation->room);
	free(rotation);
}

uint64_t rotation_next(struct rotation *rotation, bool *active)
{
	size_t team = (rotation->first_team[rotation->round] + rotation->place) % rotation->n_teams;
	uint64_t length_usec = rotation->length_usec[rotation->place];

	for (size_t i = 0; i < rotation->n_groups; i++)
		active[i] = rotation->team[i] == team;

	if (++rotation->place == rotation->n_teams) {
		rotation->place = 0;
		if (++rotation->round == rotation->n_teams)
			start_cycle(rotation);
	}
	return length_usec;
}
