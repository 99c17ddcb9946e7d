add_module(profile common)
# Sums over a damaged file may overflow before it is refused.
target_compile_options(profile PUBLIC -fwrapv)
