require_library(unwind-generic libunwind.h libunwind-dev)
add_module(remote common dep::unwind-generic)
target_sources(remote PRIVATE stub_x86_64.S)
