# Run by CPack on the installed files, before it packs them.
set(prefix ${CPACK_PACKAGING_INSTALL_PREFIX})
set(root ${CPACK_TEMPORARY_DIRECTORY})

function(link_into_usr file name)
	get_filename_component(folder ${root}/usr/${name} DIRECTORY)
	file(MAKE_DIRECTORY ${folder})
	file(CREATE_LINK ${prefix}/${file} ${root}/usr/${name} SYMBOLIC)
endfunction()

# The .deb keeps its files under /opt, and links them into /usr by names that KDE heaptrack leaves free.
if(CPACK_GENERATOR STREQUAL DEB)
	file(GLOB commands RELATIVE ${root}${prefix}/bin ${root}${prefix}/bin/heaptrack ${root}${prefix}/bin/heaptrack-*)
	foreach(command ${commands})
		string(REGEX REPLACE "^heaptrack$" heaptrack-c name ${command})
		link_into_usr(bin/${command} bin/${name})
		link_into_usr(share/man/man1/${command}.1 share/man/man1/${name}.1)
		link_into_usr(share/bash-completion/completions/${command} share/bash-completion/completions/${name})
	endforeach()
	link_into_usr(share/zsh/site-functions/_heaptrack-c share/zsh/vendor-completions/_heaptrack-c)
	link_into_usr(share/doc/heaptrack-c share/doc/heaptrack-c)
	link_into_usr(share/heaptrack-c/heaptrack.rb lib/ruby/vendor_ruby/heaptrack.rb)
	foreach(name heaptrack.py pytest_heaptrack.py heaptrack.dist-info)
		link_into_usr(share/heaptrack-c/${name} lib/python3/dist-packages/${name})
	endforeach()
	link_into_usr(include include/heaptrack-c)
endif()

# Whatever the umask, every user must be able to reach the files.
execute_process(COMMAND chmod -R go+rX,go-w ${root})
