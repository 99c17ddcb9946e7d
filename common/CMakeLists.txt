add_module(common dep::elf Threads::Threads m)
