// A call tree seen through one cost.
"use strict";

class CallTree {
	/**
	 * @param {TreeData} data
	 * @param {number} cost
	 */
	constructor(data, cost) {
		this.parents = data.parents;
		this.frames = data.frames;
		this.gains = data.gains[cost];
		this.losses = data.losses[cost];
		/** @type {number[][]} Widest first, merged boxes last; nodes without this cost are left out. */
		this.children = data.parents.map(() => []);
		for (let node = 1; node < data.parents.length; node++) {
			if (this.width(node) > 0)
				this.children[data.parents[node]].push(node);
		}
		for (const nodes of this.children)
			nodes.sort((a, b) => Number(this.isMerged(a)) - Number(this.isMerged(b)) || this.width(b) - this.width(a));
	}

	/** @param {number} node */
	loss(node) {
		return this.losses[node] || 0;
	}

	/**
	 * Gains and losses both take room, so that a change which cancels out still shows.
	 * @param {number} node
	 */
	width(node) {
		return this.gains[node] + this.loss(node);
	}

	/** @param {number} node */
	net(node) {
		return this.gains[node] - this.loss(node);
	}

	/** @param {number} node */
	isMerged(node) {
		return this.frames[node] < 0;
	}

	/** @param {number} node */
	isFunction(node) {
		return node > 0 && !this.isMerged(node);
	}

	/**
	 * From the root to the node's parent.
	 * @param {number} node
	 */
	ancestors(node) {
		const path = [];
		while (node > 0) {
			node = this.parents[node];
			path.push(node);
		}
		return path.reverse();
	}

	/**
	 * The outermost nodes with a matching frame, so that recursion is counted once. Widest first.
	 * @param {boolean[]} matchingFrames
	 */
	find(matchingFrames) {
		const found = [];
		const pending = [0];
		for (const node of pending) {
			if (this.isFunction(node) && matchingFrames[this.frames[node]])
				found.push(node);
			else
				this.children[node].forEach(child => pending.push(child));
		}
		const nodes = found.sort((a, b) => this.width(b) - this.width(a));
		return { nodes, mayBeMore: pending.some(node => this.isMerged(node)) };
	}
}
