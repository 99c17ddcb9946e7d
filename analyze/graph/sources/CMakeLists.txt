add_module(graph_sources heap)
