add_module(graph_verbs graph_queries)
