require_library(unwind-generic libunwind.h libunwind-dev)
add_module(remote common dep::unwind-generic FOLDERS platform/${HEAPTRACK_PROCESSOR} ../platform/${HEAPTRACK_PROCESSOR})
target_sources(remote PRIVATE ../platform/${HEAPTRACK_PROCESSOR}/stub.S)
