add_module(interpret common symbols dep::zstd)
