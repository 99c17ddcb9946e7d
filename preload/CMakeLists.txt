file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
foreach(processor x86_64 aarch64)
	if(NOT processor STREQUAL HEAPTRACK_PROCESSOR)
		list(FILTER sources EXCLUDE REGEX "/platform/${processor}/[^/]*$")
	endif()
endforeach()

set(musl_sources ${sources})
list(FILTER musl_sources EXCLUDE REGEX "/preload/platform/glibc/")
list(FILTER sources EXCLUDE REGEX "/preload/(platform|unwind)/musl/")

# Hand-written and generated code may call malloc with a misaligned stack. Realigning it would cost each hook time.
include(CheckCCompilerFlag)
set(unaligned_moves -Wa,-muse-unaligned-vector-move)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
	list(PREPEND unaligned_moves -fno-integrated-as)
endif()
list(JOIN unaligned_moves " " unaligned_moves_words)
check_c_compiler_flag("${unaligned_moves_words}" HAS_UNALIGNED_MOVES_FLAG)

# What the builds for glibc and for musl have in common.
function(set_preload_options name)
	# Hooks rely on tail calls, so they are optimised in every build type. Sanitizers cannot be a guest's.
	set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden LINK_OPTIONS "")
	target_compile_options(${name} PRIVATE -O2 -foptimize-sibling-calls -fno-sanitize=all -fomit-frame-pointer -fno-plt
		-fno-builtin-malloc -fasynchronous-unwind-tables -fno-stack-protector -U_FORTIFY_SOURCE)
	# A call that is not sampled then runs within one cache line of code.
	target_compile_options(${name} PRIVATE -falign-functions=64)
	if(HAS_UNALIGNED_MOVES_FLAG)
		target_compile_options(${name} PRIVATE ${unaligned_moves})
	endif()
	# Binding at load keeps the loader's resolver, and its kilobytes of stack, out of the hooks.
	target_link_options(${name} PRIVATE -Wl,-z,now,-z,nodelete,-z,start-stop-visibility=hidden,-Bsymbolic)
	# An attach tells by this whether a copy that a process has already is of the same build.
	target_link_options(${name} PRIVATE -Wl,--build-id)
endfunction()

# The library for glibc as NAME, with further sources if any.
function(add_preload_library name)
	add_library(${name} SHARED ${preload_sources} ${ARGN})
	set_preload_options(${name})
	target_compile_options(${name} PRIVATE -ftls-model=initial-exec)
	target_link_options(${name} PRIVATE -Wl,-z,defs,--version-script=${PROJECT_SOURCE_DIR}/preload/exports.map)
endfunction()

set(preload_sources ${sources} CACHE INTERNAL "")
add_preload_library(heaptrack_preload)
set_target_properties(heaptrack_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEAPTRACK_PRIVATE_OUTPUT})

include(platform/musl/library.cmake)

install(TARGETS heaptrack_preload LIBRARY DESTINATION ${HEAPTRACK_PRIVATE_DIR})
install(FILES heaptrack_api.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(share ${PROJECT_BINARY_DIR}/share/heaptrack-c)
foreach(script heaptrack.rb heaptrack.py pytest_heaptrack.py)
	configure_file(${script} ${share}/${script} COPYONLY)
	install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/heaptrack-c)
endforeach()

# By this folder pytest finds the plugin, wherever the modules are on Python's path.
set(python_metadata ${share}/heaptrack.dist-info)
file(CONFIGURE OUTPUT ${python_metadata}/METADATA
	CONTENT "Metadata-Version: 2.1\nName: heaptrack\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${python_metadata}/entry_points.txt CONTENT "[pytest11]\npytest_heaptrack = pytest_heaptrack\n")
install(DIRECTORY ${python_metadata} DESTINATION ${CMAKE_INSTALL_DATADIR}/heaptrack-c)
