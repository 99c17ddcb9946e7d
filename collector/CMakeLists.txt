add_subdirectory(symbols)
add_subdirectory(interpret)
add_subdirectory(heap)

add_module(collector heap symbols common dep::zstd)
add_executable(heaptrack-collector main.c)
target_link_libraries(heaptrack-collector collector interpret)
set_target_properties(heaptrack-collector PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${HEAPTRACK_PRIVATE_OUTPUT})
install(TARGETS heaptrack-collector RUNTIME DESTINATION ${HEAPTRACK_PRIVATE_DIR})
