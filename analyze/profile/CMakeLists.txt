add_module(profile recording)
# Sums over a damaged file may overflow before it is refused.
target_compile_options(profile PUBLIC -fwrapv)
