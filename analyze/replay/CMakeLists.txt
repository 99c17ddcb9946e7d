add_module(replay common)

add_executable(heaptrack-replay main.c)
target_link_libraries(heaptrack-replay replay)
add_dependencies(heaptrack-replay heaptrack-player)
install(TARGETS heaptrack-replay)

# The process that makes the calls. It is timed, so it is optimised in every build type; a sanitizer would take the
# allocator's place; and binding at load keeps the loader out of the first calls.
file(GLOB player_sources CONFIGURE_DEPENDS player/*.c)
add_helper_program(heaptrack-player ${player_sources})
set_target_properties(heaptrack-player PROPERTIES LINK_OPTIONS "-pie;-Wl,-z,now")
target_compile_options(heaptrack-player PRIVATE -O2 -fPIE -fno-sanitize=all -fno-builtin)
target_link_libraries(heaptrack-player Threads::Threads ${CMAKE_DL_LIBS})
