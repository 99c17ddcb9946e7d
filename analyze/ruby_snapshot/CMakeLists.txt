add_module(ruby_snapshot remote common)
