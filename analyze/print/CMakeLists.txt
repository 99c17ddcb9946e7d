add_module(print load report export watch)

add_executable(heaptrack-print main.c)
target_link_libraries(heaptrack-print print)

# KDE's name for the command.
set(alias ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/heaptrack_print)
add_custom_command(TARGET heaptrack-print POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink heaptrack-print ${alias})
install(TARGETS heaptrack-print)
install(FILES ${alias} TYPE BIN)
