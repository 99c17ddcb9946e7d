/* The graph algorithms against their definitions, on random graphs; and the graph file against damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <zstd.h>

/* cmocka has a macro of this name too. */
#undef fail

#include "analyze/graph/queries/dominators.h"
#include "analyze/graph/sources/load.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/heap/address_index.h"
#include "common/heap/graph_file.h"
#include "common/heap/lost.h"

enum { MOST_NODES = 40, ROUNDS = 300, FILE_ROOM_BYTES = 4096 };

static void make_graph(struct graph *graph, unsigned seed)
{
	uint32_t objects = 1 + seed % (MOST_NODES - 3), most_edges = 2 + rand_r(&seed) % 3;
	uint32_t type = graph_add_type(graph, (struct node_type){ .class_name = graph_string(graph, "Thing") });
	uint64_t address = 4096;
	for (uint32_t i = 0; i < objects + 2; i++) {
		for (uint32_t left = rand_r(&seed) % most_edges; left; left--)
			*ARRAY_APPEND(&graph->edges) = rand_r(&seed) % objects;
		struct node node = { .type_id = type, .edge_end = graph->edges.count };
		if (i < objects) {
			node.address = address;
			node.bytes = rand_r(&seed) % 64;
			node.contents = graph_store_contents(graph, "abc", i % 4);
			address += node.bytes + 1 + ((uint64_t)(rand_r(&seed) % 4 == 0) << rand_r(&seed) % 30);
		}
		*ARRAY_APPEND(&graph->nodes) = node;
	}
	graph->object_count = objects;
}

static void mark(const struct graph *graph, uint32_t node, uint32_t avoided, bool *reached)
{
	if (node == avoided || reached[node])
		return;
	reached[node] = true;
	struct edges edges = graph_edges(graph, node);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
		mark(graph, *edge, avoided, reached);
}

static bool roots_reach(const struct graph *graph, uint32_t node, uint32_t avoided)
{
	bool reached[MOST_NODES] = { 0 };
	for (uint32_t root = graph->object_count; root < graph->nodes.count; root++)
		mark(graph, root, avoided, reached);
	return reached[node];
}

static bool reaches(const struct graph *graph, uint32_t from, uint32_t to)
{
	bool reached[MOST_NODES] = { 0 };
	mark(graph, from, NO_NODE, reached);
	return reached[to];
}

static void dominators_are_the_nodes_without_which_one_is_unreachable(void **state UNUSED)
{
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		AUTO(graph_deinit) struct graph graph = { 0 };
		make_graph(&graph, seed);
		AUTO(dominator_tree_deinit) struct dominator_tree tree;
		dominator_tree_init(&tree, &graph);
		for (uint32_t node = 0; node < graph.object_count; node++) {
			bool above[MOST_NODES] = { 0 }, reachable = roots_reach(&graph, node, NO_NODE);
			for (uint32_t step = tree.dominator[node]; step != NO_NODE; step = tree.dominator[step])
				above[step] = true;
			for (uint32_t other = 0; other < graph.nodes.count; other++)
				assert_int_equal(above[other],
						 reachable && other != node && !roots_reach(&graph, node, other));
		}
	}
}

static void directly_lost_nodes_reach_all_lost_ones_but_not_each_other(void **state UNUSED)
{
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		AUTO(graph_deinit) struct graph graph = { 0 };
		make_graph(&graph, seed);
		AUTO_FREE uint8_t *fates = find_lost(&graph);
		for (uint32_t node = 0; node < graph.object_count; node++) {
			assert_int_equal(fates[node] == FATE_HELD, roots_reach(&graph, node, NO_NODE));
			bool below_direct = false;
			for (uint32_t other = 0; other < graph.object_count; other++)
				below_direct |= other != node && fates[other] == FATE_LOST_DIRECTLY &&
						reaches(&graph, other, node);
			if (fates[node] != FATE_HELD)
				assert_int_equal(below_direct, fates[node] == FATE_LOST_INDIRECTLY);
		}
	}
}

static void addresses_are_found_after_sorting(void **state UNUSED)
{
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		AUTO(graph_deinit) struct graph graph = { 0 };
		make_graph(&graph, seed);
		struct node *nodes = graph.nodes.items, first = nodes[0];
		nodes[0] = nodes[graph.object_count / 2];
		nodes[graph.object_count / 2] = first;
		sort_nodes_by_address(nodes, graph.object_count);
		AUTO(address_index_deinit) struct address_index index;
		address_index_init(&index, &graph);
		for (uint32_t node = 0; node < graph.object_count; node++) {
			uint64_t last_byte = nodes[node].address + MAX(nodes[node].bytes, (uint64_t)1) - 1;
			assert_int_equal(address_index_exact(&index, nodes[node].address), node);
			assert_int_equal(address_index_holding(&index, last_byte), node);
			assert_int_not_equal(address_index_holding(&index, last_byte + 1), node);
			assert_int_equal(address_index_floor(&index, nodes[node].address - 1),
					 node ? node - 1 : NO_NODE);
		}
	}
}

static bool load_bytes(struct graph *graph, const void *bytes, size_t length)
{
	struct error err;
	int fd = memfd_create("graph", 0);
	assert_true(write_all(fd, bytes, length) && lseek(fd, 0, SEEK_SET) == 0);
	return graph_load_fd(graph, fd, &err);
}

static void graph_file_keeps_everything_and_survives_damage(void **state UNUSED)
{
	AUTO(graph_deinit) struct graph graph = { 0 };
	AUTO(graph_deinit) struct graph copy = { 0 };
	make_graph(&graph, 1);
	struct error err;
	AUTO_CLOSE int fd = memfd_create("graph", 0);
	assert_true(graph_write(&graph, fd, &err));
	uint8_t packed[FILE_ROOM_BYTES], plain[FILE_ROOM_BYTES];
	size_t packed_length = pread(fd, packed, sizeof packed, 0);
	assert_true(load_bytes(&copy, packed, packed_length));
	assert_int_equal(copy.nodes.count, graph.nodes.count);
	assert_memory_equal(copy.nodes.items, graph.nodes.items, graph.nodes.count * sizeof(struct node));
	assert_memory_equal(copy.edges.items, graph.edges.items, graph.edges.count * sizeof(uint32_t));

	for (size_t length = 0; length < packed_length; length++) {
		graph_deinit(&copy);
		assert_false(load_bytes(&copy, packed, length));
	}
	size_t plain_length = ZSTD_decompress(plain, sizeof plain, packed, packed_length);
	for (size_t bit = 0; bit < plain_length * 8; bit++) {
		graph_deinit(&copy);
		plain[bit / 8] ^= 1 << bit % 8;
		bool loaded = load_bytes(&copy, plain, plain_length);
		for (size_t i = 0; loaded && i < copy.edges.count; i++)
			assert_true(copy.edges.items[i] < copy.object_count);
		plain[bit / 8] ^= 1 << bit % 8;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dominators_are_the_nodes_without_which_one_is_unreachable),
		cmocka_unit_test(directly_lost_nodes_reach_all_lost_ones_but_not_each_other),
		cmocka_unit_test(addresses_are_found_after_sorting),
		cmocka_unit_test(graph_file_keeps_everything_and_survives_damage),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
