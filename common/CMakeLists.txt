add_module(common dep::elf dep::zstd dep::z Threads::Threads m FOLDERS base protocol format process)
add_subdirectory(process/remote)
add_subdirectory(symbols)
add_subdirectory(heap)
