add_subdirectory(attach)

add_module(injector allocators common FOLDERS command launch)
add_executable(heaptrack main.c)
target_link_libraries(heaptrack attach injector)
add_dependencies(heaptrack heaptrack_preload heaptrack-collector heaptrack-interpret)
install(TARGETS heaptrack)
