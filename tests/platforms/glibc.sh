# Part of scripts/test-platforms: programs that are built for an older glibc, under this system's build of heaptrack.
# shellcheck shell=sh disable=SC2154 # scripts/test-platforms sets platforms and is_short.

# The tests compile their programs with `cc`, so a folder with another one goes first on the path.
use_glibc() {
	prefix=$platforms/glibc-$1
	PATH=$prefix/compiler:$PATH
	[ ! -e "$prefix/compiler/cc" ] || return 0
	command -v micromamba >/dev/null || { echo "$0: micromamba is missing; it installs glibc $1" >&2; return 1; }
	micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge \
		"sysroot_linux-64=$1" libgcc jemalloc libunwind || return
	root=$prefix/x86_64-conda-linux-gnu/sysroot
	mkdir -p "$prefix/compiler"
	cat >"$prefix/compiler/cc" <<-END
		#!/bin/sh
		exec gcc --sysroot='$root' -B'$root/usr/lib64' -L'$root/usr/lib64' -L'$root/lib64' -L'$prefix/lib' \\
		-idirafter '$prefix/include' -Wl,--dynamic-linker='$root/lib64/ld-linux-x86-64.so.2' \\
		-Wl,--disable-new-dtags,-rpath,'$root/lib64:$prefix/lib' "\$@" -Wl,--as-needed -ldl -lrt -lutil
	END
	chmod +x "$prefix/compiler/cc"
}

test_glibc() (
	use_glibc "$1" && cd tests/e2e || exit
	# These link statically, or mix the platform's files with this system's.
	left_out='static or tcmalloc or mimalloc or soak or container or users_ or inner_calls or through_the_loader'
	left_out="$left_out or fork_among_threads or flags2 or followed[-ljemalloc]"
	# In this one, pthread_create of glibc 2.34 leaves a stale pointer to the lost block in each thread's descriptor.
	left_out="$left_out or is_found[busy_threads]"
	# The programs' loader is in the checkout, which may be in a private home folder.
	if ! setpriv --reuid=65534 --regid=65534 --clear-groups test -x "$prefix"; then
		echo "leaving out the tests as an unprivileged user, who cannot reach $prefix"
		left_out="$left_out or unprivileged"
	fi
	if $is_short; then
		pytest-3 -k "not ($left_out)" test_modules.py test_find_leaks.py &&
			../hostile/run.py 1-8 --without=dlmopen
	else
		pytest-3 -k "not ($left_out)" test_modules.py test_record.py test_attach.py test_children.py \
			test_find_leaks.py test_graph_native.py &&
			../hostile/run.py 1-20 --without=dlmopen &&
			../hostile/run.py 21-30 --without=dlmopen --unwind=libunwind --transport=fifo
	fi
)

# Runs a file of tests in a root that holds only glibc 2.28.
test_bare_root() (
	use_glibc 2.28 && cd tests/e2e && pytest-3 "$1"
)
