# Puts the styles and scripts that PAGE/page.html links to inside it, and writes the result to OUTPUT as a C string.
file(READ ${PAGE}/page.html html)

function(inline pattern tag)
	string(REGEX MATCHALL "${pattern}" links "${html}")
	foreach(link ${links})
		string(REGEX REPLACE "${pattern}" "\\1" name "${link}")
		file(READ ${PAGE}/${name} source)
		string(REPLACE "${link}" "<${tag}>\n${source}</${tag}>" html "${html}")
	endforeach()
	set(html "${html}" PARENT_SCOPE)
endfunction()

inline("<link rel=\"stylesheet\" href=\"([^\"]+)\">" style)
inline("<script src=\"([^\"]+)\"></script>" script)

string(HEX "${html}" hex)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE ${OUTPUT} "const unsigned char page_template[] = { ${bytes} 0 };\n")
