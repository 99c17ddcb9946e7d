add_module(heap allocators remote common dep::zstd dep::elf dep::iberty FOLDERS glibc musl python)
