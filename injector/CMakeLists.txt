add_subdirectory(remote)
