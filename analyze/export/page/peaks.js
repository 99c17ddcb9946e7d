// Finds the peak of a window in the slices.
"use strict";

/** A peak this far inside a window does not depend on where each process's timestamps cut it. */
const PEAK_MARGIN_MS = 100;

/**
 * Where a process stands at a peak: at an edge, or at its own peak in the slice after that edge.
 * @typedef {{ process: Process, edge: number, atPeak: boolean }} Position
 *
 * @typedef {object} Peak
 * @property {number} ms
 * @property {number} bytes
 * @property {boolean} isExact
 * @property {Position[] | null} positions null for the peak of the whole run, whose shares are in the data
 */

/**
 * The process's heap at an edge.
 * @param {Process} process
 * @param {number} edge
 */
function bytesAtEdge({ slices, firstSlice, startBytes, empties }, edge) {
	const passed = edge - firstSlice;
	if (passed < 0 || (passed >= slices.length && empties))
		return 0;
	return passed ? slices[Math.min(passed, slices.length) - 1].endBytes : startBytes;
}

/**
 * The first moment at which one process was highest.
 * @param {Process} process
 * @param {number} first
 * @param {number} last
 * @returns {Peak}
 */
function findOwnPeak(process, first, last) {
	/** @type {Peak} */
	let peak = { ms: 0, bytes: 0, isExact: true, positions: [] };
	process.slices.forEach(({ peakMs, peakBytes }, index) => {
		const edge = process.firstSlice + index;
		if (edge >= first && edge < last && peakBytes > peak.bytes)
			peak = { ms: peakMs, bytes: peakBytes, isExact: true, positions: [{ process, edge, atPeak: true }] };
	});
	return peak;
}

/**
 * Follows the rule for the peak of a run, with edges in the place of timestamps: either all processes are at an edge,
 * or one is at its own peak and each other one at the lower of the edges around it.
 * @param {Process[]} processes
 * @param {number[]} edges
 * @param {number} first
 * @param {number} last
 * @returns {Peak}
 */
function estimateRunPeak(processes, edges, first, last) {
	/** @type {(process: Process, edge: number) => number} */
	const lowerEdge = (process, edge) => edge + Number(bytesAtEdge(process, edge + 1) < bytesAtEdge(process, edge));
	let best = { ms: 0, bytes: -1, edge: first, high: -1 };
	for (let edge = first; edge <= last; edge++) {
		const bytes = sum(processes.map(process => bytesAtEdge(process, edge)));
		if (bytes > best.bytes)
			best = { ms: edges[edge], bytes, edge, high: -1 };
		const lows = processes.map(process => bytesAtEdge(process, lowerEdge(process, edge)));
		const least = sum(lows);
		for (let high = 0; edge < last && high < processes.length; high++) {
			const slice = processes[high].slices[edge - processes[high].firstSlice];
			if (slice && least - lows[high] + slice.peakBytes > best.bytes)
				best = { ms: slice.peakMs, bytes: least - lows[high] + slice.peakBytes, edge, high };
		}
	}
	const positions = processes.map((process, index) => ({ process, atPeak: index === best.high,
		edge: best.high < 0 || index === best.high ? best.edge : lowerEdge(process, best.edge) }));
	return { ms: best.ms, bytes: best.bytes, isExact: false,
		positions: positions.filter(({ process, edge, atPeak }) => atPeak || bytesAtEdge(process, edge)) };
}

/**
 * @param {PageData} data
 * @param {Process[]} processes all those of one run
 * @param {number} first
 * @param {number} last
 * @returns {Peak}
 */
function findRunPeak({ edges, runs }, processes, first, last) {
	if (processes.length === 1)
		return findOwnPeak(processes[0], first, last);
	const { peakMs, peakBytes } = runs[processes[0].run];
	const margin = Math.min(first ? peakMs - edges[first] : Infinity,
		last < edges.length - 1 ? edges[last] - peakMs : Infinity);
	if (margin >= PEAK_MARGIN_MS)
		return { ms: peakMs, bytes: peakBytes, isExact: true, positions: null };
	const present = processes.filter(({ firstSlice, slices, empties }) =>
		firstSlice < last && (firstSlice + slices.length > first || !empties));
	if (present.length === 1 && present[0].firstSlice + present[0].slices.length > first)
		return findOwnPeak(present[0], first, last);
	return estimateRunPeak(present, edges, first, last);
}
