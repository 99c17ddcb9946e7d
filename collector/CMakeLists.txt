add_subdirectory(symbols)
add_subdirectory(interpret)
