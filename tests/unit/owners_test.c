/* The sets of owners, against a plain search of random graphs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* Ours has the same name. */
#include "common/base/cleanup.h"
#include "common/heap/lost.h"
#include "common/heap/owners.h"

enum { NODES = 60, TRACES = 20 };

static uint32_t traces_in(const struct owners *owners, uint32_t set)
{
	AUTO_FREE uint32_t *masks = must_calloc(set + 1, sizeof *masks);
	for (uint32_t id = 1; id <= set; id++) {
		const struct owner_set *parts = &owners->sets.items[id];
		masks[id] = (parts->trace ? 1U << parts->trace : 0) | masks[parts->first] | masks[parts->second];
	}
	return masks[set];
}

static void check_random_graph(unsigned short seed[3], int edges_per_ten_nodes)
{
	AUTO(graph_deinit) struct graph graph = { .object_count = NODES };
	uint32_t traces[NODES], wanted[NODES] = { 0 };
	for (uint32_t node = 0; node < NODES; node++) {
		traces[node] = nrand48(seed) % TRACES + 1;
		for (int tries = 0; tries < 10; tries++) {
			uint32_t target = nrand48(seed) % NODES;
			if (nrand48(seed) % 100 < edges_per_ten_nodes && target != node)
				*ARRAY_APPEND(&graph.edges) = target;
		}
		*ARRAY_APPEND(&graph.nodes) = (struct node){ .edge_end = graph.edges.count };
	}
	for (uint32_t step = 0; step < NODES * NODES; step++) {
		struct edges edges = graph_edges(&graph, step % NODES);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			wanted[*edge] |= wanted[step % NODES] | 1U << traces[step % NODES];
	}
	AUTO_FREE uint8_t *fates = find_lost(&graph);
	AUTO(owners_deinit) struct owners owners;
	owners_init(&owners, &graph, fates, traces);
	for (uint32_t node = 0; node < NODES; node++)
		assert_int_equal(traces_in(&owners, owners.set_of[node]), wanted[node]);
}

static void a_block_is_owned_by_all_that_reach_it(UNUSED void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	for (int round = 0; round < 300; round++)
		check_random_graph(seed, round % 30);
}

static void a_long_list_needs_few_sets(UNUSED void **state)
{
	enum { LENGTH = 300000, KINDS = 5 };
	AUTO(graph_deinit) struct graph graph = { .object_count = LENGTH };
	AUTO_FREE uint32_t *traces = must_calloc(LENGTH, sizeof *traces);
	for (uint32_t node = 0; node < LENGTH; node++) {
		traces[node] = node % KINDS + 1;
		if (node + 1 < LENGTH)
			*ARRAY_APPEND(&graph.edges) = node + 1;
		*ARRAY_APPEND(&graph.nodes) = (struct node){ .edge_end = graph.edges.count };
	}
	AUTO_FREE uint8_t *fates = find_lost(&graph);
	AUTO(owners_deinit) struct owners owners;
	owners_init(&owners, &graph, fates, traces);
	assert_int_equal(owners.sets.count, KINDS + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_block_is_owned_by_all_that_reach_it),
					    cmocka_unit_test(a_long_list_needs_few_sets) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
