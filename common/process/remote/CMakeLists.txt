require_library(unwind-generic libunwind.h libunwind-dev)
add_module(remote common dep::unwind-generic FOLDERS ../platform/x86_64)
target_sources(remote PRIVATE ../platform/x86_64/stub.S)
