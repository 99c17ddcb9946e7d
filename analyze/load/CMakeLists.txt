add_module(load profile recording)
