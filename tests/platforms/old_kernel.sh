# Part of scripts/test-platforms: a seccomp filter takes away what is newer than Linux 4.18.
# shellcheck shell=sh disable=SC2154 # scripts/test-platforms sets platforms and is_short.

test_old_kernel() (
	filter=$platforms/linux-4.18/old_kernel
	mkdir -p "${filter%/*}" && cd tests/e2e && cc -O2 -o "$filter" programs/old_kernel.c || exit
	# Under this filter heaptrack cannot read another's, which two tests need.
	$is_short || "$filter" absent pytest-3 -k 'not (soak or denying_filter or in_a_container)' \
		test_record.py test_launch.py test_children.py test_service_manager.py test_surroundings.py \
		test_attach.py test_groups.py test_find_leaks.py test_graph_native.py || exit
	if $is_short; then seeds=31-36; else seeds=31-50; fi
	"$filter" absent ../hostile/run.py $seeds
)
