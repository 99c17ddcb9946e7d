add_module(allocators symbols common ${CMAKE_DL_LIBS} FOLDERS platform/${HEAPTRACK_PROCESSOR})
if(HEAPTRACK_PROCESSOR STREQUAL x86_64)
	# Zydis is loaded when first needed, so that a program without an allocator of its own does not wait for that.
	require_library(Zydis Zydis/Zydis.h libzydis-dev)
	target_include_directories(allocators PRIVATE ${Zydis_INCLUDE})
endif()
