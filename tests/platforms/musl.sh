# Part of scripts/test-platforms: programs that are built for musl, under this system's build of heaptrack.
# shellcheck shell=sh disable=SC2154 # scripts/test-platforms sets is_short.

test_musl() (
	PATH=$PWD/tests/platforms/musl:$PATH
	cd tests/e2e || exit
	# These need libraries or tools that are built for glibc.
	left_out='tcmalloc or mimalloc or jemalloc or extended_entries or valgrind or users_ or inner_calls or redis'
	left_out="$left_out or soak or container or through_the_loader"
	# These count on glibc's realloc(p, 0), on its sigtimedwait, on the exit status or on the order of destructors.
	left_out="$left_out or c_entries or thousand or other_namespaces or sigtimedwait or exit-2000"
	# These need glibc's makecontext, or a loader that works during exit.
	left_out="$left_out or inner_coroutine or under_way"
	# musl 1.2.3 deadlocks by itself if one thread forks while another, whose dlopen has failed, ends.
	without=dlmopen,snapshot,dlopen
	# An attach knows a coroutine that a timer has switched to only if glibc made it.
	without=$without,timer_switch,timer_move
	if $is_short; then
		pytest-3 -k "not ($left_out)" test_find_leaks.py && ../hostile/run.py 1-8 --without=$without
	else
		pytest-3 -k "not ($left_out)" test_record.py test_attach.py test_children.py \
			test_find_leaks.py &&
			../hostile/run.py 1-40 --without=$without &&
			../hostile/run.py 41-45 --without=snapshot --only=dlopen,threads &&
			../hostile/run.py 46-55 --without=$without --transport=fifo
	fi
)
