add_module(report profile symbols)
