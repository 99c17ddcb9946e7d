add_module(load profile symbols)
