require_library(dwarf libdwarf.h libdwarf-dev libdwarf-2 libdwarf-1 libdwarf-0 libdwarf)
require_library(iberty libiberty/demangle.h libiberty-dev)
require_library(deflate libdeflate.h libdeflate-dev)
require_library(lzma lzma.h liblzma-dev)

add_module(symbols common dep::dwarf dep::iberty dep::deflate dep::lzma dep::elf dep::z dep::zstd)
