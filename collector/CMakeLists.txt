add_module(collector heap allocators symbols common dep::zstd FOLDERS server drain accounting output)
add_helper_program(heaptrack-collector main.c)
target_link_libraries(heaptrack-collector collector)
