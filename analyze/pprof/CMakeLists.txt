add_module(pprof profile dep::z)
