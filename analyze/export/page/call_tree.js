// The flame graph's tree. A box finds its children when they are first asked for, so the work follows what is drawn.
"use strict";

/** The stacks as paths of functions: in one direction, and with or without library frames. */
class StackPaths {
	/**
	 * @param {Recording} recording
	 * @param {boolean} bottomUp
	 * @param {boolean} fold
	 */
	constructor(recording, bottomUp, fold) {
		this.recording = recording;
		this.bottomUp = bottomUp;
		this.isFolded = fold;
		this.parents = recording.nodeParents;
		/** The innermost node of each stack's path. */
		this.ends = bottomUp ? recording.stackSiteNodes : recording.stackNodes;
		if (fold)
			this.fold();
	}

	/** Keeps only the outermost frame of each run of library frames. Bottom-up, a path starts at the user's code. */
	fold() {
		const { nodeParents, nodeFrames, frames } = this.recording;
		const [nearestKept, nearestOwn] = [0, 1].map(() => new Int32Array(nodeParents.length));
		for (let node = 1; node < nodeParents.length; node++) {
			const parent = nodeParents[node];
			const isOwn = frames.is(nodeFrames[node], FRAME_OWN);
			nearestOwn[node] = isOwn ? node : nearestOwn[parent];
			nearestKept[node] = isOwn || nearestOwn[parent] === parent ? node : nearestKept[parent];
		}
		this.parents = nodeParents.map(parent => nearestKept[parent]);
		this.ends = this.ends.map(node => this.bottomUp ? nearestOwn[node] || node : nearestKept[node]);
	}

	/** @param {number} node */
	functionAt(node) {
		return this.recording.frames.functions[this.recording.nodeFrames[node]];
	}

	/**
	 * From the graph's top row downwards.
	 * @param {number} stack
	 */
	nodesOf(stack) {
		const nodes = [];
		for (let node = this.ends[stack]; node; node = this.parents[node])
			nodes.push(node);
		return this.bottomUp ? nodes : nodes.reverse();
	}

	/**
	 * Which stacks have a path that starts with these functions.
	 * @param {number[]} path
	 */
	through(path) {
		const { parents, ends } = this;
		const mask = new Uint8Array(ends.length);
		if (this.bottomUp) {
			ends.forEach((node, stack) => {
				let depth = 0;
				for (; node && this.functionAt(node) === path[depth]; depth++)
					node = parents[node];
				mask[stack] = Number(depth === path.length);
			});
			return mask;
		}
		const depths = new Int32Array(parents.length);
		for (let node = 1; node < parents.length; node++) {
			const depth = depths[parents[node]];
			depths[node] = depth === path.length ? depth : this.functionAt(node) === path[depth] ? depth + 1 : -1;
		}
		ends.forEach((node, stack) => mask[stack] = Number(depths[node] === path.length));
		return mask;
	}
}

class Box {
	/**
	 * @param {Box | null} parent
	 * @param {number} frame its function; -1 in the root
	 */
	constructor(parent, frame) {
		this.parent = parent;
		this.frame = frame;
		/** Positive and negative costs are summed apart, so that a change which cancels out still shows. */
		this.gain = 0;
		this.loss = 0;
		/** The part of the width that is in matching stacks. */
		this.matchedWidth = 0;
		/** Whether the search found the function itself. */
		this.isMatch = false;
		this.firstItem = -1;
		/** @type {Box[] | null} */
		this.children = null;
	}

	get width() {
		return this.gain + this.loss;
	}

	get net() {
		return this.gain - this.loss;
	}

	/** From the root to the box itself. */
	lineage() {
		const boxes = [];
		for (let box = /** @type {Box | null} */ (this); box; box = box.parent)
			boxes.push(box);
		return boxes.reverse();
	}

	path() {
		return this.lineage().slice(1).map(({ frame }) => frame);
	}
}

/** The arrays of one tree at a time. Fresh ones would take longer to come by than to fill. */
class TreeMemory {
	/** @param {Recording} recording */
	constructor({ nodeParents, stackCount }) {
		const count = Math.max(nodeParents.length, stackCount);
		this.sums = [0, 1, 2].map(() => new Float64Array(count));
		this.links = [0, 1].map(() => new Int32Array(count));
	}
}

/** Each box has a linked list of items, which it hands on to its children: nodes top-down, and stacks bottom-up. */
class CallTree {
	/**
	 * @param {TreeMemory} memory which it takes over from the last tree
	 * @param {StackPaths} paths
	 * @param {Float64Array} costs by stack
	 * @param {Uint8Array | null} mask the stacks to show
	 * @param {Matches} matches
	 */
	constructor(memory, paths, costs, mask, matches) {
		this.paths = paths;
		this.matchingFrames = matches.frames;
		const itemCount = paths.bottomUp ? costs.length : paths.parents.length;
		this.gains = memory.sums[0].subarray(0, itemCount).fill(0);
		this.losses = memory.sums[1].fill(0, 0, itemCount);
		this.matchedWidths = memory.sums[2].fill(0, 0, itemCount);
		this.nextItems = memory.links[0];
		/** Bottom-up, the node that each stack will give next. Top-down, each node's first child. */
		this.nextNodes = memory.links[1].fill(0);
		if (paths.bottomUp)
			this.nextNodes.set(paths.ends);
		/** @type {(Box | null)[]} By function, while one box is expanded. */
		this.siblings = new Array(paths.recording.frames.functions.length).fill(null);
		this.root = new Box(null, -1);
		this.addStacks(costs, mask, matches.stacks);
		if (!paths.bottomUp)
			this.sumUpNodes();
	}

	/**
	 * @param {Float64Array} costs
	 * @param {Uint8Array | null} mask
	 * @param {Uint8Array | null} matching
	 */
	addStacks(costs, mask, matching) {
		const { gains, losses, matchedWidths, root, paths: { bottomUp, ends } } = this;
		for (let stack = 0; stack < costs.length; stack++) {
			const cost = costs[stack];
			if (cost === 0 || (mask && !mask[stack]))
				continue;
			const item = bottomUp ? stack : ends[stack];
			if (cost > 0)
				gains[item] += cost;
			else
				losses[item] -= cost;
			if (matching && matching[stack])
				matchedWidths[item] += Math.abs(cost);
			if (bottomUp)
				this.add(root, item);
		}
	}

	/** Until a node joins a box, its link leads to its next sibling. */
	sumUpNodes() {
		const { gains, losses, matchedWidths, nextItems, nextNodes } = this;
		for (let node = gains.length - 1; node > 0; node--) {
			if (gains[node] + losses[node] === 0)
				continue;
			const parent = this.paths.parents[node];
			gains[parent] += gains[node];
			losses[parent] += losses[node];
			matchedWidths[parent] += matchedWidths[node];
			nextItems[node] = nextNodes[parent];
			nextNodes[parent] = node;
		}
		this.add(this.root, 0);
	}

	/**
	 * @param {Box} box
	 * @param {number} item
	 */
	add(box, item) {
		box.gain += this.gains[item];
		box.loss += this.losses[item];
		box.matchedWidth += this.matchedWidths[item];
		this.nextItems[item] = box.firstItem;
		box.firstItem = item;
	}

	/**
	 * @param {Box} parent
	 * @param {Box[]} children
	 * @param {number} item
	 * @param {number} node
	 */
	addToChild(parent, children, item, node) {
		const frame = this.paths.functionAt(node);
		let child = this.siblings[frame];
		if (!child)
			children.push(child = this.siblings[frame] = new Box(parent, frame));
		if (this.matchingFrames && this.matchingFrames[this.paths.recording.nodeFrames[node]])
			child.isMatch = true;
		this.add(child, item);
	}

	/**
	 * Widest first.
	 * @param {Box} box
	 */
	childrenOf(box) {
		if (box.children)
			return box.children;
		const { nextItems, nextNodes, paths } = this;
		/** @type {Box[]} */
		const children = [];
		for (let item = box.firstItem, nextItem; item >= 0; item = nextItem) {
			nextItem = nextItems[item];
			let node = nextNodes[item];
			if (paths.bottomUp && node) {
				nextNodes[item] = paths.parents[node];
				this.addToChild(box, children, item, node);
			}
			for (let sibling; !paths.bottomUp && node; node = sibling) {
				sibling = nextItems[node];
				this.addToChild(box, children, node, node);
			}
		}
		for (const { frame } of children)
			this.siblings[frame] = null;
		return box.children = children.sort((a, b) => b.width - a.width || a.frame - b.frame);
	}

	/**
	 * The box at the end of the path, or the last one on the way that has a cost.
	 * @param {number[]} path
	 */
	find(path) {
		let box = this.root;
		for (const frame of path) {
			const child = this.childrenOf(box).find(candidate => candidate.frame === frame);
			if (!child)
				break;
			box = child;
		}
		return box;
	}
}
