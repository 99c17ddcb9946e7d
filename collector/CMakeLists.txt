add_subdirectory(interpret)

add_module(collector heap symbols common dep::zstd FOLDERS server drain accounting output)
add_executable(heaptrack-collector main.c)
target_link_libraries(heaptrack-collector collector interpret)
set_target_properties(heaptrack-collector PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${HEAPTRACK_PRIVATE_OUTPUT})
install(TARGETS heaptrack-collector RUNTIME DESTINATION ${HEAPTRACK_PRIVATE_DIR})
