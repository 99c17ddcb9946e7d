add_module(heap remote common dep::zstd dep::elf dep::iberty FOLDERS glibc)
