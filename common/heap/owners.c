#include "common/heap/owners.h"

#include "common/base/cleanup.h"
#include "common/heap/components.h"
#include "common/heap/lost.h"

enum { SET_LIMIT = 1 << 20, SEARCHED_SETS = 64 };

/* Whether the set is known to hold the stack, or else all of the set `part`. Looking only so far costs no more than
 * a new set that adds nothing, and is enough to give all the nodes of a list or a tree a few sets between them. */
static bool holds(const struct owners *owners, uint32_t set, uint32_t trace, uint32_t part)
{
	uint32_t queue[SEARCHED_SETS + 1] = { set };
	for (size_t next = 0, count = 1; next < count; next++) {
		const struct owner_set *found = &owners->sets.items[queue[next]];
		if (trace ? found->trace == trace : queue[next] == part)
			return true;
		if (count >= SEARCHED_SETS)
			continue;
		if (found->first)
			queue[count++] = found->first;
		if (found->second)
			queue[count++] = found->second;
	}
	return false;
}

/* The set with either a stack or an earlier set added. */
static uint32_t extend(struct owners *owners, uint32_t set, uint32_t trace, uint32_t part)
{
	if (!trace && (!part || part == set))
		return set;
	uint64_t key = (uint64_t)set << 32 | part;
	uint32_t id = pair_map_get(&owners->ids, key, trace);
	if (id)
		return id;
	if (holds(owners, set, trace, part)) {
		id = set;
	} else if (owners->sets.count == SET_LIMIT) {
		owners->incomplete = true;
		return set;
	} else {
		id = owners->sets.count;
		*ARRAY_APPEND(&owners->sets) = (struct owner_set){ trace, set, part };
	}
	pair_map_set(&owners->ids, key, trace, id);
	return id;
}

static uint32_t unite(struct owners *owners, uint32_t left, uint32_t right)
{
	return extend(owners, MAX(left, right), 0, MIN(left, right));
}

static bool points_to_lost(const struct graph *graph, const uint8_t *fates, uint32_t node)
{
	struct edges edges = graph_edges(graph, node);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
		if (fates[*edge] != FATE_HELD)
			return true;
	return false;
}

void owners_init(struct owners *owners, const struct graph *graph, const uint8_t *fates, const uint32_t *traces)
{
	*owners = (struct owners){ .set_of = must_calloc(graph->nodes.count + 1, sizeof(uint32_t)) };
	*ARRAY_APPEND(&owners->sets) = (struct owner_set){ 0 };
	AUTO(components_deinit) struct components components;
	components_init(&components, graph, fates);
	for (size_t start = 0, end; start < components.count; start = end) {
		end = components_end(&components, start);
		if (!points_to_lost(graph, fates, components.order[start]))
			continue;
		/* The members of a cycle own one another, and get the set by their edges like any other target. */
		uint32_t set = 0;
		for (size_t i = start; i < end; i++)
			set = unite(owners, set, owners->set_of[components.order[i]]);
		for (size_t i = start; i < end; i++)
			set = extend(owners, set, traces[components.order[i]], 0);
		for (size_t i = start; i < end; i++) {
			struct edges edges = graph_edges(graph, components.order[i]);
			for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
				if (components.of[*edge] == components.of[components.order[i]])
					owners->set_of[*edge] = set;
				else if (fates[*edge] != FATE_HELD)
					owners->set_of[*edge] = unite(owners, owners->set_of[*edge], set);
			}
		}
	}
}

void owners_deinit(struct owners *owners)
{
	free(owners->sets.items);
	free(owners->set_of);
	pair_map_deinit(&owners->ids);
	*owners = (struct owners){ 0 };
}
