# Installs the manual and the completions, and describes the packages that `cpack` makes. See docs/installing.md.
set(commands heaptrack heaptrack-print heaptrack-graph heaptrack-replay heaptrack-export)

foreach(command ${commands})
	install(FILES docs/man/${command}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
	install(FILES scripts/completion/heaptrack.bash RENAME ${command}
		DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
install(FILES scripts/completion/heaptrack.zsh RENAME _heaptrack-c DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/heaptrack-c PATTERN man EXCLUDE)
# libiberty is linked statically, so its terms travel with the commands.
install(FILES /usr/share/doc/libiberty-dev/copyright /usr/share/common-licenses/LGPL-2.1 OPTIONAL
	DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/heaptrack-c/libiberty)

# The tarball has the libraries beside the helpers. The exporter has a folder of its own, so that the system's
# libdebuginfod gets the system's libcurl, and the player has none, so that allocators get the system's libstdc++.
if(HEAPTRACK_TARBALL)
	set_target_properties(${commands} PROPERTIES INSTALL_RPATH $ORIGIN/../${HEAPTRACK_PRIVATE_DIR}/lib)
	set_target_properties(heaptrack-export PROPERTIES INSTALL_RPATH $ORIGIN/../${HEAPTRACK_PRIVATE_DIR}/lib-export)
	set_target_properties(heaptrack-collector heaptrack-interpret PROPERTIES INSTALL_RPATH $ORIGIN/lib)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME heaptrack-c)
set(CPACK_PACKAGE_CONTACT "Heaptrack maintainers <maintainers@users.noreply.heaptrack.example>")
set(CPACK_PACKAGE_FILE_NAME heaptrack-c-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/stage_package.cmake)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/package_prefix.cmake)
file(WRITE ${CPACK_PROJECT_CONFIG_FILE} [[
if(CPACK_GENERATOR STREQUAL DEB)
	set(CPACK_PACKAGING_INSTALL_PREFIX /opt/heaptrack-c)
endif()
]])

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Zydis is loaded with dlopen, which dpkg-shlibdeps cannot see.
if(HEAPTRACK_PROCESSOR STREQUAL x86_64)
	get_filename_component(zydis_file ${Zydis_LIBRARY} REALPATH)
	string(REGEX REPLACE ".*\\.so\\.([0-9]+\\.[0-9]+).*" "libzydis\\1" CPACK_DEBIAN_PACKAGE_DEPENDS ${zydis_file})
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, libdebuginfod1, libjemalloc2, libmimalloc2.0, libtcmalloc-minimal4")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Records every heap allocation of a program with its stack, at launch or by
attaching, and reports what grows, peaks and leaks. It also shows what holds
memory in a native or Ruby heap, compares allocators on a recorded run, and
feeds Pyroscope and Parca.

It installs beside KDE heaptrack, so its recorder is named heaptrack-c.")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
