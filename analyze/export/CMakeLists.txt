add_module(export report graph_queries graph_sources pprof dep::z)

file(GLOB page_sources CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set(page_template ${CMAKE_CURRENT_BINARY_DIR}/page_template.c)
add_custom_command(OUTPUT ${page_template}
	COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${page_template}
		-P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
	DEPENDS embed_page.cmake ${page_sources}
	COMMENT "Embedding the page's sources" VERBATIM)
target_sources(export PRIVATE ${page_template})
