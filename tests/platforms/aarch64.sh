# Part of scripts/test-platforms: a cross build, tested in an emulated machine with the given page size.
# shellcheck shell=sh disable=SC2154 # scripts/test-platforms sets platforms and is_short.
# The files aarch64-short and aarch64-long list what is run there.

# emulate_round PAGE_SIZE ROUND SECONDS
emulate_round() {
	HEAPTRACK_BUILD=$build HOSTILE_BUILD=$build/hostile \
		timeout -k 10 "$3" ../platforms/emulate.py --pages "$1" sh -e "../platforms/aarch64-$2" "$1"
}

test_aarch64() (
	build=$platforms/aarch64/build
	tests/platforms/install-aarch64 "$platforms/aarch64" &&
		scripts/build "$build" -DCMAKE_TOOLCHAIN_FILE="$PWD/tests/platforms/aarch64.cmake" \
			-DCMAKE_SYSROOT="$platforms/aarch64/root" -DHEAPTRACK_WERROR=ON && cd tests/e2e || exit
	if $is_short; then
		emulate_round "$1" short 900
	else
		emulate_round "$1" long 10000
	fi
)
