// Splits the timeline's heap into layers: the sites or the processes that hold most within the window.
"use strict";

const LAYER_HUES = [218, 28, 160, 335, 48, 268, 190, 100];
/** One that is too small to see is left among the others. */
const LEAST_LAYER_SHARE = 0.002;

/**
 * @typedef {object} Layer
 * @property {string} label
 * @property {string} colour
 * @property {Partial<State> | null} choice what a click on it selects
 * @property {number} atPeak
 * @property {number[]} values its live bytes at each edge of the window
 */

class LayerSplit {
	/**
	 * @param {Scope} scope
	 * @param {boolean} byProcess
	 */
	constructor(scope, byProcess) {
		const { recording } = scope;
		const { processes, isDiff } = recording.data;
		this.scope = scope;
		this.byProcess = byProcess;
		this.groups = byProcess ? recording.accountProcesses : recording.accountSites;
		this.groupCount = byProcess ? processes.length : recording.siteCount;
		/** The timeline of a diff is that of its newer side. */
		this.mask = !isDiff ? scope.mask : Uint8Array.from(recording.accountProcesses, (process, account) =>
			Number(processes[process].sign > 0 && (!scope.mask || scope.mask[account])));
	}

	/**
	 * Goes through the edges up to the window's last, with the live bytes of each group there.
	 * @param {(live: Float64Array) => void} visit called for those within the window
	 */
	replay(visit) {
		const { recording, window: { first, last } } = this.scope;
		const { processes, accounts } = recording.data;
		const { groups, mask } = this;
		const live = new Float64Array(this.groupCount);
		/** @type {(account: number, bytes: number) => unknown} */
		const add = (account, bytes) => (!mask || mask[account]) && (live[groups[account]] += bytes);
		/** @type {(slice: Slice, sign: number) => void} */
		const addSlice = ({ steps, bytes }, sign) => {
			for (let i = 0, account = -1; i < bytes.length; i++)
				add(account += steps[i], sign * bytes[i]);
		};
		/** @type {number[][]} */
		const carriedAccounts = processes.map(() => []);
		accounts.liveAtStart.forEach((bytes, account) =>
			bytes && carriedAccounts[recording.accountProcesses[account]].push(account));
		for (let edge = 0; edge <= last; edge++) {
			processes.forEach(({ slices, firstSlice, empties }, process) => {
				const passed = edge - firstSlice;
				if (passed === 0)
					carriedAccounts[process].forEach(account => add(account, accounts.liveAtStart[account]));
				else if (slices[passed - 1])
					addSlice(slices[passed - 1], 1);
				// What a process leaves unfreed goes when it ends.
				if (empties && passed === slices.length && edge < recording.sliceCount && this.scope.process < 0) {
					carriedAccounts[process].forEach(account => add(account, -accounts.liveAtStart[account]));
					slices.forEach(slice => addSlice(slice, -1));
				}
			});
			if (edge >= first)
				visit(live);
		}
	}

	/**
	 * @param {number} group
	 * @param {number} index
	 */
	describe(group, index) {
		const { frames, data } = this.scope.recording;
		return {
			label: this.byProcess ? data.processes[group].name : frames.label(this.scope.recording.siteFrame(group)),
			colour: `hsl(${LAYER_HUES[index]} var(--series-saturation) var(--series-lightness))`,
			choice: this.byProcess ? { process: group } : { site: group, search: "", zoomDown: "", zoomUp: "" },
		};
	}

	/** @returns {Layer[]} */
	layers() {
		const atPeak = sumByGroup(this.scope.byAccount("peak"), this.groups, this.groupCount, this.mask);
		const highest = atPeak.slice();
		this.replay(live => {
			for (let group = 0; group < live.length; group++)
				highest[group] = Math.max(highest[group], live[group]);
		});
		const chosen = largest(highest, LAYER_HUES.length)
			.filter((group, _, [top]) => highest[group] >= highest[top] * LEAST_LAYER_SHARE);
		/** @type {Layer[]} */
		const layers = chosen.map((group, index) =>
			({ ...this.describe(group, index), atPeak: atPeak[group], values: [] }));
		/** @type {(all: Float64Array) => number} */
		const rest = all => chosen.reduce((left, group) => left - all[group], sum(all));
		/** @type {Layer} */
		const others = { label: this.byProcess ? "other processes" : "other sites", colour: "var(--other)",
			choice: null, atPeak: rest(atPeak), values: [] };
		this.replay(live => {
			chosen.forEach((group, index) => layers[index].values.push(live[group]));
			others.values.push(rest(live));
		});
		return others.atPeak || others.values.some(Boolean) ? [...layers, others] : layers;
	}
}
