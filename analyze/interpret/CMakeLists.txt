add_module(interpret symbols common ${CMAKE_DL_LIBS})
add_helper_program(heaptrack-interpret main.c)
target_link_libraries(heaptrack-interpret interpret)
