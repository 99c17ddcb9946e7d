cmake_minimum_required(VERSION 3.19)
project(heaptrack VERSION 2.0.0 DESCRIPTION "A fast, exact heap profiler for Linux" LANGUAGES C ASM)

include(GNUInstallDirs)
include(CTest)

option(HEAPTRACK_WERROR "Treat warnings as errors" OFF)
option(HEAPTRACK_SANITIZE "Build everything that runs outside the profiled program with ASan and UBSan" OFF)
option(HEAPTRACK_TARBALL "Build only the commands, for scripts/make-tarball" OFF)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

# Each platform/ folder has a subfolder of this name.
set(HEAPTRACK_PROCESSOR ${CMAKE_SYSTEM_PROCESSOR})
if(NOT HEAPTRACK_PROCESSOR MATCHES "^(x86_64|aarch64)$")
	message(FATAL_ERROR "heaptrack runs on x86_64 and aarch64, and not on ${HEAPTRACK_PROCESSOR}")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the installed layout, so commands find their helpers the same way in both.
set(HEAPTRACK_PRIVATE_DIR libexec/heaptrack-c)
set(HEAPTRACK_PRIVATE_OUTPUT ${PROJECT_BINARY_DIR}/${HEAPTRACK_PRIVATE_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE HEAPTRACK_VERSION="${PROJECT_VERSION}"
	HEAPTRACK_PRIVATE_DIR="${HEAPTRACK_PRIVATE_DIR}")
add_compile_options(-Wall -Wextra $<$<BOOL:${HEAPTRACK_WERROR}>:-Werror>)
# Packing pairs of words into vector registers lengthens the hot paths' chains of loads.
add_compile_options(-fno-tree-slp-vectorize)
# Text is compared and hashed alike on every processor.
add_compile_options(-fsigned-char)
include_directories(${PROJECT_SOURCE_DIR})
find_package(Threads REQUIRED)

# Finds a library and its header as the target dep::NAME, or names the package to install.
function(require_library name header package)
	find_path(${name}_INCLUDE ${header} PATH_SUFFIXES ${ARGN})
	find_library(${name}_LIBRARY ${name})
	if(NOT ${name}_INCLUDE OR NOT ${name}_LIBRARY)
		message(FATAL_ERROR "lib${name} is missing: install ${package}, or run scripts/install-packages")
	endif()
	add_library(dep::${name} UNKNOWN IMPORTED GLOBAL)
	set_target_properties(dep::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
		INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE})
endfunction()

require_library(zstd zstd.h libzstd-dev)
require_library(z zlib.h zlib1g-dev)
require_library(elf libelf.h libelf-dev)

# Unit tests link every library that is declared with add_module().
add_library(all_modules INTERFACE)

# add_module(NAME [DEPENDENCY]... [FOLDERS FOLDER...])
# A static library of the C files in the current folder and in the subfolders named, main.c aside.
function(add_module name)
	cmake_parse_arguments(module "" "" FOLDERS ${ARGN})
	list(TRANSFORM module_FOLDERS APPEND /*.c)
	file(GLOB sources CONFIGURE_DEPENDS *.c ${module_FOLDERS})
	list(FILTER sources EXCLUDE REGEX "/main\\.c$")
	add_library(${name} STATIC ${sources})
	target_link_libraries(${name} PUBLIC ${module_UNPARSED_ARGUMENTS})
	target_link_libraries(all_modules INTERFACE ${name})
endfunction()

# add_helper_program(NAME SOURCE...)
# A program that the commands start, and that users do not. It is installed outside the PATH.
function(add_helper_program name)
	add_executable(${name} ${ARGN})
	set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${HEAPTRACK_PRIVATE_OUTPUT})
	install(TARGETS ${name} RUNTIME DESTINATION ${HEAPTRACK_PRIVATE_DIR})
endfunction()

if(HEAPTRACK_SANITIZE)
	add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
	add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(common)
if(NOT HEAPTRACK_TARBALL)
	add_subdirectory(preload)
endif()
add_subdirectory(collector)
add_subdirectory(injector)
add_subdirectory(analyze)
if(BUILD_TESTING)
	add_subdirectory(tests)
endif()

include(scripts/packaging.cmake)
