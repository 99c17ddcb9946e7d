add_module(common dep::elf dep::zstd Threads::Threads m)
