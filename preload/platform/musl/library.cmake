# The library for programs that use musl. It needs only musl's headers, since it is linked with no C library at all.
if(NOT HEAPTRACK_PROCESSOR STREQUAL x86_64)
	return()
endif()
find_path(musl_INCLUDE bits/alltypes.h NO_DEFAULT_PATH
	NO_CMAKE_FIND_ROOT_PATH
	PATHS /usr/include/x86_64-linux-musl /usr/x86_64-linux-musl/include /usr/lib/musl/include /usr/local/musl/include)
if(NOT musl_INCLUDE)
	if(HEAPTRACK_REQUIRE_TESTS)
		message(FATAL_ERROR "The library for musl needs musl-tools: run scripts/install-packages")
	endif()
	message(STATUS "Programs that use musl cannot be recorded: musl-tools is missing")
	return()
endif()

# The shared files are in the compilation database already, and linters would read them twice.
set(only_musl_sources ${musl_sources})
list(REMOVE_ITEM only_musl_sources ${sources})
list(REMOVE_ITEM musl_sources ${only_musl_sources})
file(GLOB inference ${PROJECT_SOURCE_DIR}/common/process/platform/${HEAPTRACK_PROCESSOR}/inferred_*.c)
list(APPEND musl_sources ${inference})
add_library(heaptrack_musl_parts OBJECT ${only_musl_sources})
add_library(heaptrack_preload_musl SHARED ${musl_sources} $<TARGET_OBJECTS:heaptrack_musl_parts>)
set_target_properties(heaptrack_musl_parts PROPERTIES POSITION_INDEPENDENT_CODE ON)
set_target_properties(heaptrack_preload_musl PROPERTIES OUTPUT_NAME heaptrack_preload SUFFIX .so.musl
	LIBRARY_OUTPUT_DIRECTORY ${HEAPTRACK_PRIVATE_OUTPUT} EXPORT_COMPILE_COMMANDS OFF)

# musl's dlopen refuses thread-local variables at a fixed place. Descriptors are the next quickest way to them.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mtls-dialect=gnu2 HAS_TLS_DESCRIPTOR_FLAG)
# The usual folders come last, for the headers of the compiler, the kernel and libunwind.
set(other_headers ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM other_headers PREPEND -idirafter)
foreach(name heaptrack_musl_parts heaptrack_preload_musl)
	set_preload_options(${name})
	target_compile_options(${name} PRIVATE -nostdinc -isystem${musl_INCLUDE} ${other_headers}
		-Werror=implicit-function-declaration)
endforeach()
target_compile_options(heaptrack_preload_musl PRIVATE $<$<BOOL:${HAS_TLS_DESCRIPTOR_FLAG}>:-mtls-dialect=gnu2>)
target_link_options(heaptrack_preload_musl PRIVATE -nostdlib -Wl,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_libraries(heaptrack_preload_musl PRIVATE gcc)
add_dependencies(heaptrack_preload heaptrack_preload_musl)
install(TARGETS heaptrack_preload_musl LIBRARY DESTINATION ${HEAPTRACK_PRIVATE_DIR})
