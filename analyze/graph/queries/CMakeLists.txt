add_module(graph_queries heap)
