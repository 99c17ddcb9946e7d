add_subdirectory(symbols)
add_subdirectory(interpret)
add_subdirectory(heap)
