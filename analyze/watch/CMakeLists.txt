require_library(ncursesw curses.h libncurses-dev)
require_library(tinfo term.h libncurses-dev)
add_module(watch load report dep::ncursesw dep::tinfo)
