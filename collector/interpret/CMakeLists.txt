add_module(interpret collector symbols common dep::zstd)
