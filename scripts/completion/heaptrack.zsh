#compdef heaptrack heaptrack-c heaptrack-print heaptrack-graph heaptrack-replay heaptrack-export

_heaptrack_record() {
	_arguments -s -S \
		'*'{-p+,--pid=}'[attach to a running process]:process:_pids' \
		'--tree[also attach to its running descendants]' \
		'*--cgroup=[attach to all processes of a control group]:folder:_files -/' \
		'*--unit=[attach to all processes of a systemd unit]:unit' \
		'--exec[give the program the pid of heaptrack]' \
		'--best-effort[run the program even if it cannot be recorded]' \
		'--duration=[stop recording after this long]:time' \
		'--sample=-[record one allocation in about so many bytes]::bytes' \
		'--unwind=[where stacks come from]:walker:(cached libunwind)' \
		'--transport=[how events reach the collector]:transport:(shared fifo)' \
		'--no-children[leave out the processes that the program starts]' \
		'--native-only[leave out Ruby and Python frames]' \
		'--python-objects[make the small objects of Python visible]' \
		'--find-leaks[tell lost blocks from held ones]' \
		'--hook=[name the functions of an allocator in the program]:functions:(none malloc=)' \
		'--graph=[also save the heap graph]:file:_files' \
		'--replayable[keep what heaptrack-replay needs]' \
		'--ignore-seccomp[attach although a seccomp filter might kill the process]' \
		'--asan[the program is built with AddressSanitizer]' \
		{-d,--debug}'[run the program in gdb]' \
		{-o+,--output=,--output-file=}'[name the recording]:name:_files' \
		'--rotate=[start new files this often]:time' \
		'*--keep=[remove the oldest files past a size or an age]:size or age' \
		{-q,--quiet}'[print only warnings and errors]' \
		'--push=[send profiles to this Pyroscope]:URL' \
		'--every=[how often to push]:time' \
		'--service=[the name of the service]:name' \
		'*--label=[a label for every profile]:KEY=VALUE' \
		'--tenant=[the tenant to push as]:id' \
		'--credentials=[holds USER\:PASSWORD or a token]:file:_files' \
		'--ca-file=[trust these certificates]:file:_files' \
		{-r,--raw}'[record without symbols]' \
		'(*)'{-i+,--interpret=}'[add symbols to a recording]:recording:_files' \
		'--debuginfod=-[afterwards, fetch missing debug files]::time limit' \
		'--sysroot=[look for the files of the program under this folder]:folder:_files -/' \
		'--debug-paths=[more folders of debug files]:folders:_dir_list' \
		'--extra-paths=[more folders of programs and libraries]:folders:_dir_list' \
		{-a,--analyze}'[open a recording]:*:recording:_files' \
		{--record-only,--use-inject}'[accepted as in KDE heaptrack]' \
		'(- *)'{-v,--version}'[print the version]' \
		'(- *)'{-h,--help}'[print the help]' \
		'(-)1:program:_command_names -e' \
		'*::argument:_normal'
}

_heaptrack_print() {
	_arguments -S \
		'*'{-f+,--file=}'[a recording to read]:recording:_files' \
		'*'{-d+,--diff=}'[subtract this recording]:recording:_files' \
		'--children[add the recordings of child processes]' \
		'--from=[start of the window]:time or mark' \
		'--to=[end of the window]:time or mark' \
		'--at=[what was live at this moment]:time or mark' \
		'--pid=[only this process]:process id' \
		'--program=[only the processes of this program]:name' \
		'--split-by=[keep each process or each program apart]:unit:(process program)' \
		'--filter-bt-function=[only stacks with such a function]:text' \
		'*--wrapper=[blame the callers of this code]:function, path or library' \
		'*--own=[count this code as your own]:function, path or library' \
		'--group-by=[what a row stands for]:unit:(line function file module)' \
		'*--suppressions=[leave out the leaks that this file lists]:file:_files' \
		'--disable-embedded-suppressions[ignore the suppressions of the program]' \
		'--disable-builtin-suppressions[ignore the built-in suppressions]' \
		'--no-index[read every event]' \
		{-p,--print-peaks}'[sites by their share of the peak]' \
		{-l,--print-leaks}'[sites by leaked bytes]' \
		{-a,--print-allocators}'[sites by calls]' \
		{-T,--print-temporary}'[sites by temporary allocations]' \
		'--threads[costs by thread name]' \
		'--print-suppressions[what each suppression matched]' \
		'--details[frees, own peak, sizes and lifetimes of each site]' \
		{-n+,--peak-limit=}'[rows in each table]:number' \
		{-s+,--sub-peak-limit=}'[whole stacks for each site]:number' \
		{-m+,--merge-backtraces=}'[with 0, a row for each stack]:switch:(0 1)' \
		{-t+,--shorten-templates=}'[with 0, names keep their arguments]:switch:(0 1)' \
		'--source=[with 0, no source lines under the top rows]:switch:(0 1)' \
		'--json[the report as JSON]' \
		'*--fail-if=[exit with 3 if a cost is over its limit]:COST>LIMIT' \
		{-F+,--print-flamegraph=}'[write folded stacks]:file:_files' \
		'--flamegraph-cost-type=[the cost of folded stacks]:cost:(allocations temporary leaked peak mapped lost)' \
		{-H+,--print-histogram=}'[write the number of allocations of each size]:file:_files' \
		'--html=[write a web page]:file:_files' \
		'--with-source[put the source around each site into the page]' \
		'--graph=[show on the page what holds the blocks, from this heap graph]:file:_files' \
		'--pprof=[write a profile for pprof]:file:_files' \
		'--max-samples=[merge the smallest stacks of the pprof profile down to so many]:number' \
		'--max-size=[merge the smallest stacks of the pprof profile down to this size]:size' \
		{-M+,--print-massif=}'[write the heap over time for ms_print]:file:_files' \
		'--massif-threshold=[merge the entries below this part of the heap]:percent' \
		'--massif-detailed-freq=[a tree in every Nth snapshot]:number' \
		'--watch[follow a recording in progress]' \
		'(- *)'{-v,--version}'[print the version]' \
		'(- *)'{-h,--help}'[print the help]' \
		'*:recording:_files'
}

_heaptrack_graph_verb() {
	local -a choice=('--type=[only this type]:pattern' '--site=[only this site]:pattern' '--lost[only what is lost]'
		'--json[one JSON object]' '*:file:_files')
	local -a limit=({-n+,--limit=}'[rows in each table]:number') output=({-o+,--output=}'[the file to write]:file:_files')
	local since='--since=[only what is new since this file]:file:_files' by='--by=[how to group]:key:(class type site)'
	case $words[1] in
	snapshot)
		_arguments $output '--json[one JSON object]' '--ruby[save the heap dump of a Ruby]' \
			'--trace-allocations[turn on allocation tracing in Ruby]' '1:process:_pids'
		;;
	stats | leaks | retained) _arguments $choice $limit $since $by ;;
	list | roots | why) _arguments $choice $limit $since ;;
	diff) _arguments $choice $limit $by ;;
	border) _arguments $choice $limit ;;
	export)
		_arguments $choice $since $output '--with=[what to add]:what:(paths holders reachable retained nothing)' \
			'--depth=[how many steps to go]:number' '--collapse[leave out containers and VM internals]' \
			'--mark-new=[mark what is new since this file]:file:_files' '--format=[the format]:format:(gml dot graph)'
		;;
	*) _files ;;
	esac
}

_heaptrack_graph() {
	local -a verbs=('snapshot:save the heap of a running process' 'stats:count and bytes by class, type or site'
		'list:objects with their contents and references' 'roots:what globals, stacks and registers point to'
		'leaks:what no root reaches' 'why:who refers to an object' 'retained:the largest holders' 'diff:what is new'
		'border:the old objects that keep new ones alive' 'export:write a subgraph' 'shell:ask at a prompt')
	_arguments '(- *)'{-h,--help}'[print the help]' '(- *)--version[print the version]' \
		'(-)1:verb:{ _describe verb verbs }' '*::argument:_heaptrack_graph_verb'
}

_heaptrack_allocators() {
	_alternative 'names:name:(glibc jemalloc tcmalloc mimalloc tbbmalloc snmalloc hoard)' 'files:library:_files -g "*.so*"'
}

_heaptrack_replay() {
	_arguments -s -S \
		'*'{-a+,--allocator=}'[try this allocator]:allocator:_heaptrack_allocators' \
		{-r+,--runs=}'[timed runs of each allocator]:number' \
		'--touch=[write to only so much of each block]:size' \
		'--json[one JSON object]' \
		{-q,--quiet}'[show no progress]' \
		'(- *)--version[print the version]' \
		'(- *)'{-h,--help}'[print the help]' \
		'1:recording:_files -g "*.zst"'
}

_heaptrack_export() {
	_arguments -s -S \
		'--push=[send profiles to this Pyroscope]:URL' \
		'--every=[how often to push]:time' \
		'--service=[the name of the service]:name' \
		'*--label=[a label for every profile]:KEY=VALUE' \
		'--tenant=[the tenant to push as]:id' \
		'--credentials=[holds USER\:PASSWORD or a token]:file:_files' \
		'--ca-file=[trust these certificates]:file:_files' \
		'--from-start[also send the allocations that are in the files already]' \
		'--listen=[serve profiles at this address]:port or HOST\:PORT' \
		'--max-samples=[merge the smallest stacks down to so many]:number' \
		'--max-size=[merge the smallest stacks down to this size]:size' \
		'--by-pid[label samples with their pid]' \
		'--run=[follow only this run]:id' \
		'--pid=[finish when this process has ended]:process:_pids' \
		'--check[check the options and exit]' \
		{-q,--quiet}'[print only warnings and errors]' \
		'(- *)'{-v,--version}'[print the version]' \
		'(- *)'{-h,--help}'[print the help]' \
		'1:recording or folder:_files'
}

case $service in
heaptrack-export) _heaptrack_export ;;
heaptrack-print) _heaptrack_print ;;
heaptrack-graph) _heaptrack_graph ;;
heaptrack-replay) _heaptrack_replay ;;
*) _heaptrack_record ;;
esac
