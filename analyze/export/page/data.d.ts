// What heaptrack-print writes into the page. Tables refer to one another by index.
// A table is an object with an array for each column. A column ends where only zeros would follow.

/** Function, file and module in `strings`; the line or 0; the function's short name in `strings`; FRAME_ flags. */
type Frame = [number, number, number, number, number, number];

/** The tree of all stacks. Node 0 is no frame: it is the parent of the outermost ones. */
interface NodeTable {
	count: number;
	/** A node's index less that of its parent. */
	steps: number[];
	frames: number[];
}

interface StackTable {
	count: number;
	/** The node of the innermost frame, less that of the previous stack. */
	steps: number[];
	sites: number[];
	/** How many frames lie below the one that allocated. */
	wrapperCounts: number[];
	/** For a stack that stands for others, whose callers did not fit: how many those are. */
	mergedCounts: number[];
}

/** What is known of a site only for the whole run, with all its processes and threads. */
interface SiteTableData {
	count: number;
	frames: number[];
	/** The frame of the own line, plus 1. */
	ownFrames: number[];
	/** With --split-by, the frame that names its process or program, plus 1. */
	processFrames: number[];
	growth: number[];
	ownPeak: number[];
	frees: number[];
	meanLife: number[];
	longestLife: number[];
}

/** An account has the figures of one stack in the threads of one name in one process. */
interface AccountTable {
	count: number;
	/** Its stack, less that of the previous account. */
	steps: number[];
	processes: number[];
	threads: number[];
	suppressed: number[];
	/** Before the first slice of its process. */
	liveAtStart: number[];
	/** Its share of the peak of its run, if that has several processes. */
	runPeak: number[];
	/** From the search for lost blocks. */
	lost: number[];
	lostBlocks: number[];
	lostIndirectly: number[];
	resident: number[];
	/** Lost blocks that only suppressed ones lead to. They do not count as leaked. */
	excused: number[];
	excusedBlocks: number[];
}

/** What one process did between two neighbouring edges: a table of the accounts that changed. */
interface Slice {
	/** The account, less the previous one or -1. */
	steps: number[];
	bytes: number[];
	blocks: number[];
	allocations: number[];
	temporary: number[];
	allocated: number[];
	mapped: number[];
	/** The change from the slice's start to the moment when the process's heap was highest. */
	toPeak: number[];
	/** These three are of the whole heap, with the stacks that a filter hides. */
	peakMs: number;
	peakBytes: number;
	endBytes: number;
}

interface Curve {
	label: string;
	/** Then it shares the heap's axis. */
	isHeap: boolean;
	times: number[];
	values: number[];
}

interface TimelineData {
	times: number[];
	live: number[];
	/** The highest live total since the previous point. */
	high: number[];
	curves: Curve[];
	marks: { ms: number; text: string }[];
}

interface Process {
	name: string;
	command: string;
	/** The processes of one run share a clock and a peak. The peaks of different runs are summed. */
	run: number;
	/** -1 in the baseline of a diff. */
	sign: number;
	growth: number;
	/** It has slices only from its start to its end. */
	firstSlice: number;
	slices: Slice[];
	startBytes: number;
	/** Whether its blocks cease to exist after its last slice. */
	empties: boolean;
	/** Null where the page offers no choice of process. */
	timeline: TimelineData | null;
}

/** Lines of one file, by their numbers. */
type SourceLines = Record<number, string>;

/** A path from a root of the heap graph, and the blocks of a site that are held in that way. */
interface HoldingPath {
	site: number;
	bytes: number;
	blocks: number;
	steps: string[];
}

interface PageData {
	command: string;
	facts: string[];
	notices: string[];
	merged: string[];
	isDiff: boolean;
	/** The page itself was made with --from; with --to. */
	startsLate: boolean;
	endsEarly: boolean;
	/** The time of day when the clock read 0; or 0 if that is not known, or there are several runs. */
	startedUnixMs: number;
	/** The names of the columns that are known and not all zero. */
	columns: string[];
	/** The cost to show first. */
	firstCost: string;
	mappedPeakBytes: number;
	/** What one call counts as. It is above 1 where sampled calls have fractional weights. */
	countUnit: number;
	/** The times at which slices begin and end. */
	edges: number[];
	processes: Process[];
	runs: { peakMs: number; peakBytes: number }[];
	/** Names. Thread 0 has none, and holds the mappings. */
	threads: string[];
	timeline: TimelineData | null;
	strings: string[];
	frames: Frame[];
	nodes: NodeTable;
	stacks: StackTable;
	sites: SiteTableData;
	accounts: AccountTable;
	/** By the file's index in `strings`. Absent without --with-source. */
	sources?: Record<number, SourceLines>;
	holders: HoldingPath[];
}

/** Browsers have it, but this version of TypeScript does not know it. */
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
	constructor(format: "deflate");
}
