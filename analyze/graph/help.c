#include "analyze/graph/command.h"

static const char command_line_verbs[] =
	"Usage: heaptrack-graph VERB FILE [OBJECTS] [OPTION]...\n"
	"Shows what is in a heap, what is lost, and what holds the rest. FILE is a graph file (from `snapshot` or\n"
	"`heaptrack --graph`), a core file, or a Ruby heap dump, plain or compressed.\n"
	"\n"
	"  snapshot PID -o FILE     save the graph of a running process's glibc heap\n"
	"      --ruby               save a running Ruby's heap dump instead\n"
	"      --trace-allocations  with --ruby: turn on allocation tracing, for sites and exact diffs\n"
	"  stats FILE               count and bytes by class, type or site\n"
	"  list FILE [OBJECTS]      objects with their contents and references, largest first\n"
	"  roots FILE               what globals, stacks and registers point to\n"
	"  leaks FILE               what no root reaches\n"
	"  why FILE OBJECTS         who refers to them, and the shortest paths from a root\n"
	"  retained FILE            the largest holders\n"
	"  diff BEFORE AFTER        what is new\n"
	"  border BEFORE AFTER      the old objects that keep new ones alive\n"
	"  export FILE [OBJECTS]    write a subgraph as GML, DOT or a graph file\n"
	"  shell FILE               load once, then ask at a prompt\n";

static const char prompt_verbs[] =
	"  stats                    count and bytes by class, type or site\n"
	"  list [OBJECTS]           objects with their contents and references, largest first\n"
	"  roots                    what globals, stacks and registers point to\n"
	"  leaks                    what no root reaches\n"
	"  why OBJECTS              who refers to them, and the shortest paths from a root\n"
	"  retained                 the largest holders\n"
	"  diff BEFORE              what is new since an earlier file\n"
	"  border BEFORE            the old objects that keep new ones alive\n"
	"  export [OBJECTS]         write a subgraph as GML, DOT or a graph file\n"
	"  narrow OBJECTS           go on with only a subgraph\n"
	"  back                     undo the last narrow\n"
	"  quit\n";

static const char options[] =
	"\n"
	"OBJECTS is a class, a pattern with * and ?, or an address. Every verb can be limited by it and by:\n"
	"  --type PATTERN, --site PATTERN, --lost\n"
	"  --since BEFORE           only what is new since an earlier file\n"
	"Output:\n"
	"  --by class|type|site     how stats, leaks, diff and retained group\n"
	"  -n, --limit N            rows in each table (default 20; 0 for all)\n"
	"  --json                   one JSON object\n"
	"Subgraphs:\n"
	"  --with WHAT              add the objects' paths (default), holders, reachable, retained or nothing\n"
	"  --depth N                how many steps holders and reachable go (default: all)\n"
	"  --collapse               leave out containers and VM internals, keeping the references through them\n"
	"  --mark-new BEFORE        mark what is new since an earlier file\n"
	"  -o, --output FILE        a name that ends in .gml, .dot or .graph\n"
	"  --format gml|dot|graph   for any other name\n";

static const char examples[] = "\n"
			       "Examples:\n"
			       "  heaptrack-graph snapshot 1234 -o heap.graph && heaptrack-graph leaks heap.graph\n"
			       "  heaptrack-graph retained core.1234\n"
			       "  heaptrack-graph border before.json after.json\n"
			       "  heaptrack-graph why after.json Message\n"
			       "  heaptrack-graph export after.json Message --collapse -o messages.gml\n";

void command_print_help(FILE *out, bool at_prompt)
{
	fprintf(out, "%s%s%s", at_prompt ? prompt_verbs : command_line_verbs, options, at_prompt ? "" : examples);
}
