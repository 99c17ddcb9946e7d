add_module(attach injector remote common)
