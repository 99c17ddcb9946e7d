# A plain build needs no test packages; scripts/test installs them and sets HEAPTRACK_REQUIRE_TESTS.
option(HEAPTRACK_REQUIRE_TESTS "Fail if the packages that tests need are missing" OFF)
find_library(cmocka_LIBRARY cmocka)
find_program(PYTEST NAMES pytest-3 pytest)
if(NOT cmocka_LIBRARY OR NOT PYTEST)
	if(HEAPTRACK_REQUIRE_TESTS)
		message(FATAL_ERROR "Tests need cmocka and pytest: run scripts/install-packages test")
	endif()
	message(STATUS "Tests are left out: cmocka or pytest is missing")
	return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_unit_test name source library)
	add_executable(${name} ${source})
	target_link_libraries(${name} ${library} ${cmocka_LIBRARY} Threads::Threads)
	add_test(NAME unit.${name} COMMAND ${name})
	set_tests_properties(unit.${name} PROPERTIES TIMEOUT 120)
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
	get_filename_component(name ${source} NAME_WE)
	add_unit_test(${name} ${source} all_modules)
endforeach()

# The library's parts without its hooks, so that a test's own malloc stays the real one.
set(preload_parts ${preload_sources})
list(FILTER preload_parts EXCLUDE REGEX "/libunwind\\.c$")
list(FILTER preload_parts INCLUDE REGEX "/preload/(unwind|transport)/|/(system|lock|sandbox|storage|image|module_list|sampler|sender|scratch|plans|patched|code_memory|branch_guard)\\.c$")
add_library(preload_parts STATIC ${preload_parts})
target_compile_options(preload_parts PUBLIC -fno-sanitize=address)
file(GLOB preload_tests CONFIGURE_DEPENDS unit/preload/*_test.c)
foreach(source ${preload_tests})
	get_filename_component(name ${source} NAME_WE)
	add_unit_test(preload_${name} ${source} preload_parts)
endforeach()

# Further arguments are variables for its environment.
function(add_e2e_test name source)
	add_test(NAME ${name} COMMAND ${PYTEST} -q -rsfE -p no:cacheprovider ${source})
	# pytest ends with 5 when all of a file's tests are skipped or deselected.
	set_tests_properties(${name} PROPERTIES TIMEOUT 1500 SKIP_RETURN_CODE 5
		ENVIRONMENT "HEAPTRACK_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1;${ARGN}")
endfunction()

file(GLOB e2e_tests CONFIGURE_DEPENDS e2e/test_*.py)
foreach(source ${e2e_tests})
	get_filename_component(name ${source} NAME_WE)
	add_e2e_test(e2e.${name} ${source})
	if(name MATCHES "^test_(record|children|survive|harmless|attach|hostile)$")
		add_e2e_test(plain.${name} ${source} "HEAPTRACK_MECHANISMS=--unwind=libunwind --transport=fifo")
		set_tests_properties(plain.${name} PROPERTIES LABELS thorough)
	endif()
endforeach()
# These take long, or need packages that take long to install: browsers, servers, and other languages' compilers.
set_tests_properties(e2e.test_hostile e2e.test_page e2e.test_page_figures e2e.test_generated_code e2e.test_own_lines
	e2e.test_symbols e2e.test_real_services PROPERTIES LABELS thorough)

# The longest start first, so that none is left to run alone at the end.
set_tests_properties(e2e.test_hostile e2e.test_page e2e.test_page_figures e2e.test_python_frames e2e.test_push
	e2e.test_record plain.test_record e2e.test_ruby_frames e2e.test_symbols PROPERTIES COST 100)

# libgcc_s comes first, so that programs still throw through it and not through libunwind.
require_library(unwind libunwind.h libunwind-dev)
add_preload_library(heaptrack_verify verify/verify_stack.c)
target_link_options(heaptrack_verify PRIVATE -Wl,--wrap=walk_stack,--wrap=stack_cache_add,--wrap=stack_cache_search)
target_compile_options(heaptrack_verify PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/verify/verify_guess.h)
target_link_libraries(heaptrack_verify -Wl,--no-as-needed gcc_s dep::unwind)

add_executable(drain_rate bench/drain_rate.c)
target_link_libraries(drain_rate all_modules)

if(NOT HEAPTRACK_SANITIZE)
	add_subdirectory(memory_model)
endif()
add_subdirectory(fuzz)
