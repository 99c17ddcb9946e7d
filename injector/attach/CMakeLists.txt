add_module(attach remote common)
