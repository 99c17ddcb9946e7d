add_module(heap common dep::zstd dep::elf dep::iberty)
