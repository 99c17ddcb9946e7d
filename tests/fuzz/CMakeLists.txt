# The targets are always compiled, so that they keep up with the code. scripts/fuzz also links them.
option(HEAPTRACK_FUZZ "Link the fuzz targets with libFuzzer" OFF)

add_library(fuzz_support STATIC support.c)
target_link_libraries(fuzz_support common dep::zstd)
add_custom_target(fuzzers)

# NAME_fuzz.c, with the modules that it calls.
function(add_fuzzer name)
	if(HEAPTRACK_FUZZ)
		add_executable(${name}_fuzz ${name}_fuzz.c)
		target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
		add_dependencies(fuzzers ${name}_fuzz)
	else()
		add_library(${name}_fuzz OBJECT ${name}_fuzz.c)
	endif()
	target_link_libraries(${name}_fuzz fuzz_support ${ARGN})
endfunction()

add_fuzzer(code_log symbols)
add_fuzzer(graph graph_command)
add_fuzzer(interpret interpret)
add_fuzzer(program allocators)
add_fuzzer(recording print)
add_fuzzer(replay replay)
add_fuzzer(suppressions profile)
add_fuzzer(symbols symbols -Wl,--wrap=mmap)
add_fuzzer(wire collector load)
add_fuzzer(unwind)
target_sources(unwind_fuzz PRIVATE ../../preload/unwind/cfi.c ../../preload/unwind/expression.c
	../../preload/unwind/step.c ../../preload/platform/system.c ../../preload/platform/sandbox.c)
