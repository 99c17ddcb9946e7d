add_module(load profile)
