add_module(report profile)
