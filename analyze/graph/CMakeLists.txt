require_library(edit histedit.h libedit-dev)

add_subdirectory(sources)
add_subdirectory(queries)
add_subdirectory(verbs)
add_module(graph_command graph_sources graph_verbs ruby_snapshot dep::edit)

add_executable(heaptrack-graph main.c)
target_link_libraries(heaptrack-graph graph_command)
install(TARGETS heaptrack-graph)
