add_module(recording common dep::zstd dep::z)
