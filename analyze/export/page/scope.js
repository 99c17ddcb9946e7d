// The part of the recording that the page shows: a window, and in it all processes and threads or one of each.
"use strict";

class Scope {
	/**
	 * @param {TimeWindow} timeWindow
	 * @param {number} process -1 for all, and likewise for `thread`
	 * @param {number} thread
	 */
	constructor(timeWindow, process, thread) {
		const { recording } = timeWindow;
		this.recording = recording;
		this.window = timeWindow;
		this.process = process;
		this.thread = thread;
		this.isWhole = timeWindow.isWhole && process < 0 && thread < 0;
		this.columns = recording.columns.filter(({ needsSearch, isOfSite }) =>
			(!needsSearch || timeWindow.isWhole) && (!isOfSite || this.isWhole));
		this.costs = this.columns.filter(({ isCost }) => isCost);
		/** Which accounts count, or null for all. */
		this.mask = this.makeMask(process, thread);
		/** @type {Map<string, Float64Array>} */
		this.known = new Map();
	}

	/**
	 * @param {number} process
	 * @param {number} thread
	 */
	makeMask(process, thread) {
		if (process < 0 && thread < 0)
			return null;
		const { accountProcesses, accountThreads, accountCount } = this.recording;
		const mask = new Uint8Array(accountCount);
		for (let account = 0; account < accountCount; account++) {
			mask[account] = Number((process < 0 || accountProcesses[account] === process) &&
				(thread < 0 || accountThreads[account] === thread));
		}
		return mask;
	}

	/**
	 * Of all accounts, whatever the mask. A process on its own is shown at its own peak.
	 * @param {string} name
	 */
	byAccount(name) {
		return this.window.byAccount(name === "peak" && this.process >= 0 ? "processPeak" : name);
	}

	/** @param {string} name */
	byStack(name) {
		const { accountStacks, stackCount } = this.recording;
		const values = this.known.get(name) || sumByGroup(this.byAccount(name), accountStacks, stackCount, this.mask);
		this.known.set(name, values);
		return values;
	}

	/** @param {string} name */
	total(name) {
		return sum(this.byAccount(name), this.mask);
	}

	/** The peak of the whole heap, unless it is a sum over runs. In a diff it is that of the newer side. */
	peak() {
		const runs = new Set(this.recording.data.processes.filter(({ sign }) => sign > 0).map(({ run }) => run));
		if (this.process >= 0)
			return this.window.ownPeaks[this.process];
		return runs.size === 1 ? this.window.runPeaks[[...runs][0]] : null;
	}

	peakIsExact() {
		return this.process >= 0 || this.window.runPeaks.every(({ isExact }) => isExact);
	}

	/** Whether leaked and mapped bytes are changes over a stretch of time, which may be falls. */
	startsLate() {
		return this.window.first > 0 || this.recording.data.startsLate;
	}
}

/** The stacks that a search or the choice of a site picks out. */
class Matches {
	/**
	 * @param {Recording} recording
	 * @param {string} query
	 * @param {number} site -1 for none
	 */
	constructor(recording, query, site) {
		this.site = site;
		this.frames = site < 0 ? recording.frames.search(query) : null;
		/** @type {Uint8Array | null} By stack; null while nothing is asked for. */
		this.stacks = this.frames && new Uint8Array(recording.gatherBits(this.frames));
		if (site >= 0) {
			const stacks = this.stacks = new Uint8Array(recording.stackCount);
			recording.stacksOf(site).forEach(stack => stacks[stack] = 1);
		}
	}
}

/**
 * What each part of the page draws itself from. Its objects are replaced only when they would differ.
 * @typedef {{ state: State, scope: Scope, matches: Matches, cost: Column }} View
 */
