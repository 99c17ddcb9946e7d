// What heaptrack-print writes into the page. Tables refer to one another by index.

type Unit = "bytes" | "count" | "ms" | "rate";

/** A column of the site table. The first `PageData.costs.length` columns are the costs. */
interface Column {
	label: string;
	unit: Unit;
	help: string;
}

interface Cost {
	/** The word that --flamegraph-cost-type takes. */
	name: string;
	total: number;
	detail: string;
}

/** Function, file and module as indexes into `strings`; the line or 0; the function's short name in `strings`. */
type Frame = [number, number, number, number, number];

/** Node 0 is the root, and a parent comes before its children. */
interface TreeData {
	parents: number[];
	/** A negative frame is a box that stands for that many merged functions. */
	frames: number[];
	/** By cost, then node: the sum over the stacks through the node whose cost is positive. */
	gains: number[][];
	/** The same for negative costs, without the sign. Empty for a cost that has none. */
	losses: number[][];
}

interface StackData {
	/** The innermost frame's node in `PageData.stackNodes`, or 0. */
	node: number;
	costs: number[];
}

interface Site {
	frame: number;
	/** By column. */
	values: number[];
	stackCount: number;
	/** The costliest of them. */
	stacks: StackData[];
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
	/** The top sites. */
	series: { frame: number; atPeak: number }[];
	/** At fewer moments than `times`: the live bytes of each top site, then of all others. */
	samples: { ms: number; values: number[] }[];
	curves: Curve[];
	marks: { ms: number; text: string }[];
	peakBytes: number;
}

interface PageData {
	command: string;
	facts: string[];
	notices: string[];
	merged: string[];
	isDiff: boolean;
	costs: Cost[];
	/** The name of the one to show first. */
	firstCost: string;
	columns: Column[];
	strings: string[];
	frames: Frame[];
	timeline: TimelineData | null;
	topDown: TreeData;
	bottomUp: TreeData;
	sites: Site[];
	/** Node 0 is no frame: the parent of the outermost ones. */
	stackNodes: { parents: number[]; frames: number[] };
}
