// Adds up the slices of a stretch of time. The results are those of --from and --to at its two edges.
"use strict";

/**
 * Adds one of a slice's columns to the accounts.
 * @param {Float64Array} sums
 * @param {Slice} slice
 * @param {number[]} column
 * @param {number} factor
 */
function addColumn(sums, slice, column, factor) {
	const { steps } = slice;
	for (let i = 0, account = -1; i < column.length; i++) {
		account += steps[i];
		sums[account] += column[i] * factor;
	}
}

class TimeWindow {
	/**
	 * @param {Recording} recording
	 * @param {number} first the edge at which it starts, as `last` is the one at which it ends
	 * @param {number} last
	 */
	constructor(recording, first, last) {
		this.recording = recording;
		this.data = recording.data;
		this.first = first;
		this.last = last;
		this.isWhole = first === 0 && last === recording.sliceCount;
		/** @type {Map<string, Float64Array>} */
		this.known = new Map();
		const { processes } = this.data;
		this.ownPeaks = processes.map(process => findOwnPeak(process, first, last));
		/** @type {Process[][]} */
		const runs = [];
		for (const process of processes)
			(runs[process.run] = runs[process.run] || []).push(process);
		this.runPeaks = runs.map(members => findRunPeak(this.data, members, first, last));
	}

	/**
	 * @param {Process} process
	 * @param {number} first
	 * @param {number} last
	 */
	slicesOf({ slices, firstSlice }, first = this.first, last = this.last) {
		return slices.slice(Math.max(first - firstSlice, 0), Math.max(last - firstSlice, 0));
	}

	/**
	 * Each account's live bytes at the peak that its process has a part in.
	 * @param {Peak[]} peaks of each run, or of each process
	 */
	sharesOf(peaks) {
		const { accountProcesses, accountCount } = this.recording;
		const { processes, accounts } = this.data;
		const shares = new Float64Array(accountCount);
		/** @type {Set<Process>} */
		const positioned = new Set();
		for (const { process, edge, atPeak } of peaks.flatMap(({ positions }) => positions || [])) {
			positioned.add(process);
			for (const earlier of this.slicesOf(process, 0, edge))
				addColumn(shares, earlier, earlier.bytes, process.sign);
			for (const slice of this.slicesOf(process, edge, edge + Number(atPeak)))
				addColumn(shares, slice, slice.toPeak, process.sign);
		}
		/** @type {(column: number[], counts: (process: Process) => boolean) => void} */
		const addWhere = (column, counts) => {
			const factors = processes.map(process => counts(process) ? process.sign : 0);
			column.forEach((bytes, account) => shares[account] += bytes * factors[accountProcesses[account]]);
		};
		addWhere(accounts.liveAtStart, process => positioned.has(process));
		addWhere(accounts.runPeak, ({ run }) => peaks === this.runPeaks && !peaks[run].positions);
		return shares;
	}

	/**
	 * @param {"bytes" | "blocks" | "allocations" | "temporary" | "allocated" | "mapped"} column
	 * @param {number} unit
	 */
	sumSlices(column, unit = 1) {
		const sums = new Float64Array(this.recording.accountCount);
		for (const process of this.data.processes) {
			for (const slice of this.slicesOf(process))
				addColumn(sums, slice, slice[column], process.sign / unit);
		}
		return sums;
	}

	/**
	 * A column that comes from the search for lost blocks, which is of the whole run.
	 * @param {number[]} column
	 */
	searched(column) {
		const { accountProcesses, accountCount } = this.recording;
		const values = new Float64Array(accountCount);
		for (let account = 0; this.isWhole && account < column.length; account++)
			values[account] = column[account] * this.data.processes[accountProcesses[account]].sign;
		return values;
	}

	/**
	 * @param {Float64Array} changes which it overwrites
	 * @param {number[]} excused
	 */
	lessSuppressions(changes, excused) {
		if (excused.length)
			this.searched(excused).forEach((value, account) => changes[account] -= value);
		this.data.accounts.suppressed.forEach((suppressed, account) => changes[account] *= 1 - suppressed);
		return changes;
	}

	/**
	 * @param {string} name
	 * @param {Float64Array} values
	 */
	less(name, values) {
		return this.byAccount(name).map((value, account) => value - values[account]);
	}

	/**
	 * @param {string} name of a column, or of another figure that the totals give
	 * @returns {Float64Array}
	 */
	byAccount(name) {
		const { accounts, countUnit } = this.data;
		/** @type {Record<string, () => Float64Array>} */
		const ways = {
			peak: () => this.sharesOf(this.runPeaks),
			processPeak: () => this.sharesOf(this.ownPeaks),
			change: () => this.sumSlices("bytes"),
			leaked: () => this.lessSuppressions(this.byAccount("change").slice(), accounts.excused),
			suppressed: () => this.less("change", this.byAccount("leaked")),
			blocks: () => this.lessSuppressions(this.sumSlices("blocks", countUnit), accounts.excusedBlocks),
			allocations: () => this.sumSlices("allocations", countUnit),
			temporary: () => this.sumSlices("temporary", countUnit),
			allocated: () => this.sumSlices("allocated"),
			mapped: () => this.sumSlices("mapped"),
			lost: () => this.searched(accounts.lost),
			lostBlocks: () => this.searched(accounts.lostBlocks),
			lostIndirectly: () => this.searched(accounts.lostIndirectly),
			held: () => this.less("leaked", this.byAccount("lost")),
			resident: () => this.searched(accounts.resident),
		};
		const values = this.known.get(name) || ways[name]();
		this.known.set(name, values);
		return values;
	}
}
