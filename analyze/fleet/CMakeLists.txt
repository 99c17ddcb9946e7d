# No other command links these two, which take several milliseconds to load.
require_library(curl curl/curl.h libcurl4-openssl-dev)
require_library(microhttpd microhttpd.h libmicrohttpd-dev)
add_module(fleet load pprof dep::curl dep::microhttpd)

add_executable(heaptrack-export main.c)
target_link_libraries(heaptrack-export fleet)
install(TARGETS heaptrack-export)
