# shellcheck shell=bash disable=SC2154 # _init_completion sets cur, prev, words, cword and split.
# Completion for heaptrack, heaptrack-print, heaptrack-graph, heaptrack-replay and heaptrack-export. It needs bash-completion.

_heaptrack_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$*" -- "$cur")
}

# Prints the position of the first word that is neither an option nor the value of one that matches the pattern.
_heaptrack_first_operand() {
	local i
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i + 1]} == = ]]; then
			((i += 2))
		elif [[ ${COMP_WORDS[i]} =~ ^($1)$ ]]; then
			((i++))
		elif [[ ${COMP_WORDS[i]} != -* ]]; then
			break
		fi
		# bash splits a URL at its colons, and a label at its equals sign.
		while [[ ${COMP_WORDS[i + 1]} == [:=] ]]; do
			((i += 2))
		done
	done
	echo "$i"
}

_heaptrack_record() {
	local cur prev words cword split program_at
	_init_completion -s || return
	if [[ " ${words[*]:1:cword-1} " =~ ^\ (-a|--analyze)\  ]]; then
		_heaptrack_print
		return
	fi
	program_at=$(_heaptrack_first_operand '-[poi]|--(rotate|keep|pid|cgroup|unit|duration|graph|hook|output(-file)?|interpret|sysroot|.*-paths)|--(push|every|service|label|tenant|credentials|ca-file)')
	if ((program_at < COMP_CWORD)); then
		_command_offset "$program_at"
		return
	fi
	case $prev in
	-p | --pid) _pids ;;
	--cgroup) _filedir -d ;;
	--unit) ;;
	--rotate | --keep | --duration) ;;
	--hook) _heaptrack_offer none malloc= ;;
	-o | --output | --output-file | --graph | -i | --interpret) _filedir ;;
	--sysroot | --debug-paths | --extra-paths) _filedir -d ;;
	--push | --every | --service | --label | --tenant) ;;
	--credentials | --ca-file) _filedir ;;
	--unwind) _heaptrack_offer cached libunwind ;;
	--transport) _heaptrack_offer shared fifo ;;
	*)
		if [[ $cur == -* ]]; then
			_heaptrack_offer -p --pid --duration --sample --no-children --native-only --python-objects \
				-r --raw -i --interpret --sysroot --debug-paths --extra-paths --debuginfod -a --analyze --record-only \
				--tree --cgroup --unit --exec --best-effort \
				--find-leaks --graph --hook --replayable --ignore-seccomp --unwind --transport --asan -d --debug -o --output -q --quiet \
				--push --every --service --label --tenant --credentials --ca-file \
				--rotate --keep --use-inject --output-file -v --version -h --help
		elif [[ $split != true ]]; then
			_command_offset "$COMP_CWORD"
		fi
		;;
	esac
}

_heaptrack_print() {
	local cur prev words cword split
	_init_completion -s || return
	case $prev in
	--split-by) _heaptrack_offer process program ;;
	--group-by) _heaptrack_offer line function file module ;;
	--flamegraph-cost-type) _heaptrack_offer allocations temporary leaked peak mapped lost ;;
	--wrapper | --own | --max-samples | --max-size) ;;
	--from | --to | --at | --pid | --program | --filter-bt-function | --fail-if | --massif-threshold | --massif-detailed-freq) ;;
	-n | --peak-limit | -s | --sub-peak-limit) ;;
	*)
		if [[ $cur == -* ]]; then
			_heaptrack_offer -f --file -d --diff --from --to --at --pid --program --split-by \
				--filter-bt-function --group-by --suppressions \
				--disable-embedded-suppressions --disable-builtin-suppressions --no-index -p --print-peaks \
				-l --print-leaks -a --print-allocators -T --print-temporary --threads --print-suppressions \
				--details -n --peak-limit -s --sub-peak-limit -m --merge-backtraces -t --shorten-templates \
				--json --fail-if -F --print-flamegraph --flamegraph-cost-type -H --print-histogram --html \
				--pprof -M --print-massif --massif-threshold --massif-detailed-freq --watch -h --help \
				--with-source --graph \
				--max-samples --max-size --children --wrapper --own --source -v --version
		else
			_filedir
		fi
		;;
	esac
}

_heaptrack_graph_options() {
	local choice='--type --site --lost' table='-n --limit --json'
	case $1 in
	snapshot) echo --ruby --trace-allocations -o --output --json ;;
	stats | leaks | retained) echo "$choice $table" --since --by ;;
	list | roots | why) echo "$choice $table" --since ;;
	diff) echo "$choice $table" --by ;;
	border) echo "$choice $table" ;;
	export) echo "$choice" --since --with --depth --collapse --mark-new -o --output --format --json ;;
	*) echo --version ;;
	esac
}

_heaptrack_graph() {
	local cur prev words cword split
	_init_completion -s || return
	case $prev in
	--by) _heaptrack_offer class type site ;;
	--with) _heaptrack_offer paths holders reachable retained nothing ;;
	--format) _heaptrack_offer gml dot graph ;;
	--type | --site | -n | --limit | --depth) ;;
	-o | --output) _filedir ;;
	*)
		if [[ $cur == -* ]]; then
			_heaptrack_offer -h --help "$(_heaptrack_graph_options "${words[1]}")"
		elif ((cword == 1)); then
			_heaptrack_offer snapshot stats list roots leaks why retained diff border export shell
		elif [[ ${words[1]} == snapshot ]]; then
			_pids
		else
			_filedir
		fi
		;;
	esac
}

_heaptrack_replay() {
	local cur prev words cword split
	_init_completion -s || return
	case $prev in
	-a | --allocator)
		_filedir so
		_heaptrack_offer glibc jemalloc tcmalloc mimalloc tbbmalloc snmalloc hoard
		;;
	-r | --runs | --touch) ;;
	*)
		if [[ $cur == -* ]]; then
			_heaptrack_offer -a --allocator -r --runs --touch --json -q --quiet -h --help --version
		else
			_filedir zst
		fi
		;;
	esac
}

_heaptrack_export() {
	local cur prev words cword split
	_init_completion -s || return
	case $prev in
	--push | --every | --service | --label | --tenant | --listen | --max-samples | --max-size | --run) ;;
	--pid) _pids ;;
	*)
		if [[ $cur == -* ]]; then
			_heaptrack_offer --push --every --service --label --tenant --credentials --ca-file --from-start \
				--listen --max-samples --max-size --by-pid --run --pid --check -q --quiet -v --version -h --help
		else
			_filedir
		fi
		;;
	esac
}

complete -F _heaptrack_record heaptrack heaptrack-c
complete -F _heaptrack_print heaptrack-print
complete -F _heaptrack_graph heaptrack-graph
complete -F _heaptrack_replay heaptrack-replay
complete -F _heaptrack_export heaptrack-export
