// What the reader has chosen, and its spelling in the page's address, so that reload, Back and a sent link work.
"use strict";

/**
 * @typedef {object} State
 * @property {string} cost
 * @property {number} first the edge at which the window starts
 * @property {number} last
 * @property {number} process -1 for none, as with `thread` and `site`
 * @property {number} thread
 * @property {number} site
 * @property {string} search
 * @property {boolean} bottomUp
 * @property {boolean} fold
 * @property {boolean} byProcess how the timeline is split
 * @property {string} zoomDown the functions that lead to the zoomed box of the top-down graph, with dots between them
 * @property {string} zoomUp
 *
 * @typedef {(changes: Partial<State>, amends?: boolean) => void} Change
 * With `amends`, the new state takes the place of the last one in the browser's history.
 */

/**
 * The index of the time that is closest to `ms`.
 * @param {number[]} times
 * @param {number} ms
 */
function nearestTime(times, ms) {
	return times.reduce((best, time, i) => Math.abs(time - ms) <= Math.abs(times[best] - ms) ? i : best, 0);
}

/**
 * Whatever does not fit this recording gets its default.
 * @param {Recording} recording
 * @param {string} hash
 * @returns {State}
 */
function parseAddress(recording, hash) {
	const { data } = recording;
	const words = new URLSearchParams(hash.slice(1));
	/** @type {(name: string) => string} */
	const text = name => words.get(name) || "";
	/** @type {(name: string, count: number) => number} */
	const index = (name, count) => /^\d+$/.test(text(name)) && Number(text(name)) < count ? Number(text(name)) : -1;
	/** @type {(name: string, otherwise: number) => number} */
	const edge = (name, otherwise) =>
		/^\d+ms$/.test(text(name)) ? nearestTime(data.edges, parseInt(text(name))) : otherwise;
	/** @type {(name: string) => string} */
	const path = name => /^\d+(\.\d+)*$/.test(text(name)) &&
		text(name).split(".").every(frame => Number(frame) < data.frames.length) ? text(name) : "";
	const first = Math.min(edge("from", 0), recording.sliceCount - 1);
	const cost = recording.columns.find(({ name, isCost }) => isCost && name === text("cost"));
	const site = index("site", recording.siteCount);
	return {
		cost: cost ? cost.name : data.firstCost,
		first,
		last: Math.max(edge("to", recording.sliceCount), first + 1),
		process: index("process", data.isDiff ? 0 : data.processes.length),
		thread: text("thread") ? data.threads.indexOf(text("thread")) : -1,
		site,
		search: site < 0 ? text("search") : "",
		bottomUp: text("direction") === "up",
		fold: text("fold") === "1" && recording.frames.anyIsOwn,
		byProcess: text("split") === "process",
		zoomDown: path("zoom-down"),
		zoomUp: path("zoom-up"),
	};
}

/**
 * Defaults are left out.
 * @param {Recording} recording
 * @param {State} state
 */
function formatAddress({ data, sliceCount }, state) {
	const words = {
		cost: state.cost !== data.firstCost && state.cost,
		from: state.first > 0 && `${data.edges[state.first]}ms`,
		to: state.last < sliceCount && `${data.edges[state.last]}ms`,
		process: state.process >= 0 && String(state.process),
		thread: state.thread >= 0 && data.threads[state.thread],
		site: state.site >= 0 && String(state.site),
		search: state.search,
		direction: state.bottomUp && "up",
		fold: state.fold && "1",
		split: state.byProcess && "process",
		"zoom-down": state.zoomDown,
		"zoom-up": state.zoomUp,
	};
	const given = /** @type {string[][]} */ (Object.entries(words).filter(([, value]) => value));
	return `#${new URLSearchParams(given)}`;
}
