// What a row of the table says about its site beyond the figures: its caller, source, holders and stacks.
"use strict";

const FIRST_STACKS = 20;
const CALLERS_IN_SUMMARY = 4;
/** As many as html_details.c embeds. */
const SOURCE_LINES_AROUND = 6;

class SiteDetails {
	/**
	 * @param {View} view
	 * @param {number} site
	 */
	constructor(view, site) {
		this.view = view;
		this.site = site;
		this.recording = view.scope.recording;
		this.frames = this.recording.frames;
		this.frame = this.recording.siteFrame(site);
		const own = this.recording.ownFrame(site);
		/** The line to change, whose source is shown. */
		this.sourceFrame = own >= 0 ? own : this.frame;
		this.costs = view.scope.byStack(view.cost.name);
	}

	/** @param {number} stack */
	isMatching(stack) {
		const { stacks } = this.view.matches;
		return !stacks || stacks[stack] === 1;
	}

	/** The words that follow a site's name in the terminal report. */
	remark() {
		const process = this.recording.data.sites.processFrames[this.site];
		return [this.describeNeighbour(), process && `in ${this.frames.name(process - 1)}`].filter(Boolean).join(", ");
	}

	describeNeighbour() {
		const own = this.recording.ownFrame(this.site);
		if (own >= 0)
			return own === this.frame ? this.describeEntry() : `under ${this.frames.label(own)}`;
		return this.frames.is(this.frame, FRAME_UNNAMED) ? this.describeNamedCaller() : "";
	}

	/**
	 * Sums the sizes of the site's costs by a name for each stack. Returns the largest sum's name, and its share.
	 * @param {(node: number) => number} frameFrom given the node that allocated; -1 for none
	 * @param {(frame: number) => string} nameOf
	 */
	commonestName(frameFrom, nameOf) {
		const { costs, recording } = this;
		/** @type {Map<number, { size: number }>} */
		const byFrame = new Map();
		for (const stack of recording.stacksOf(this.site)) {
			if (costs[stack] === 0 || !this.isMatching(stack))
				continue;
			const frame = frameFrom(recording.stackSiteNodes[stack]);
			const entry = byFrame.get(frame) || { size: 0 };
			if (!entry.size)
				byFrame.set(frame, entry);
			entry.size += Math.abs(costs[stack]);
		}
		/** @type {Map<string, number>} */
		const byName = new Map();
		for (const [frame, { size }] of byFrame) {
			const name = frame < 0 ? "" : nameOf(frame);
			byName.set(name, (byName.get(name) || 0) + size);
		}
		const [name, size] = [...byName].reduce((best, entry) => entry[1] > best[1] ? entry : best, ["", 0]);
		return { name, share: size / sum([...byName.values()]) };
	}

	/** An offset in a stripped library says little, so it is followed by the named function that leads to it. */
	describeNamedCaller() {
		const { frames, recording: { nodeParents, nodeFrames } } = this;
		const { name, share } = this.commonestName(node => {
			while (node && frames.is(nodeFrames[node], FRAME_UNNAMED))
				node = nodeParents[node];
			return node && !frames.is(nodeFrames[node], FRAME_STARTS_THREAD | FRAME_MERGED) ? nodeFrames[node] : -1;
		}, frame => frames.shortName(frame));
		return name && share > 0.5 ? `${share < 1 ? "mostly " : ""}under ${name}` : "";
	}

	/** The library function through which an own line allocates. */
	describeEntry() {
		const { frames, recording: { nodeParents, nodeFrames } } = this;
		const own = frames.functions[this.frame];
		/** @type {(frame: number, entry: number) => boolean} */
		const saysNoMore = (frame, entry) => frames.is(frame, FRAME_WRAPPER) ||
			(entry >= 0 && frames.is(frame, FRAME_UNNAMED) && frames.module(frame) === frames.module(entry));
		const { name, share } = this.commonestName(node => {
			let entry = -1;
			for (; node && frames.functions[nodeFrames[node]] !== own; node = nodeParents[node])
				entry = saysNoMore(nodeFrames[node], entry) ? entry : nodeFrames[node];
			return node ? entry : -1;
		}, frame => frames.is(frame, FRAME_UNNAMED) ? baseName(frames.module(frame)) : frames.shortName(frame));
		return name && `${share < 1 ? "partly " : ""}via ${name}`;
	}

	make() {
		const { scope } = this.view;
		const columns = scope.costs.map(({ name }) => scope.byStack(name));
		const stacks = Array.from(this.recording.stacksOf(this.site))
			.filter(stack => this.isMatching(stack) && columns.some(values => values[stack]));
		return [...this.makeSource(), ...this.makeHolders(), ...this.makeStacks(stacks, FIRST_STACKS, true)];
	}

	/**
	 * @param {number} value
	 * @param {Column} column
	 */
	format(value, { unit }) {
		return formatValue(value, unit, this.recording.data.isDiff);
	}

	/**
	 * For each of up to 31 lines, the cost of the matching stacks that pass through it, whatever their site.
	 * @param {number} firstLine
	 * @param {number} count
	 */
	costsByLine(firstLine, count) {
		const { frames, costs, view: { matches } } = this;
		const file = frames.file(this.sourceFrame);
		const bits = this.recording.gatherBits(frames.functions.map((_, frame) => {
			const offset = frames.line(frame) - firstLine;
			return frames.file(frame) === file && offset >= 0 && offset < count ? 1 << offset : 0;
		}));
		const sums = new Float64Array(count);
		for (let stack = 0; stack < bits.length; stack++) {
			const counts = !matches.frames || !matches.stacks || matches.stacks[stack];
			for (let rest = counts ? bits[stack] : 0; rest; rest &= rest - 1)
				sums[31 - Math.clz32(rest & -rest)] += costs[stack];
		}
		return sums;
	}

	makeSource() {
		const { sources } = this.recording.data;
		const line = this.frames.line(this.sourceFrame);
		const lines = sources && sources[this.frames.file(this.sourceFrame)];
		if (!sources || !line)
			return [];
		if (!lines || lines[line] === undefined)
			return [element("p", { class: "quiet" }, "No source: the file was not at hand, or may have changed.")];
		const { cost } = this.view;
		const firstLine = Math.max(line - SOURCE_LINES_AROUND, 1);
		const costs = this.costsByLine(firstLine, line + SOURCE_LINES_AROUND + 1 - firstLine);
		const title = `${cost.label} of all stacks through this line`;
		const rows = [...costs].flatMap((value, offset) => lines[firstLine + offset] === undefined ? [] : [
			element("div", { class: classList({ chosen: firstLine + offset === line }) },
				element("b", { title }, value ? this.format(value, cost) : ""),
				quiet(String(firstLine + offset)), element("code", {}, lines[firstLine + offset]))]);
		return [element("div", { class: "source" }, ...rows)];
	}

	/** The graph is of the end of the run, and does not tell threads apart. */
	makeHolders() {
		const paths = this.recording.data.holders.filter(({ site }) => site === this.site && this.view.scope.isWhole);
		return paths.map(({ bytes, blocks, steps }) => element("p", { class: "holder" },
			element("b", {}, formatBytes(bytes)), ` in ${formatAmount(blocks, "block")}, held by `,
			element("code", {}, steps.join(" → "))));
	}

	/** @param {number[]} stacks */
	describeCosts(stacks) {
		const { scope, cost } = this.view;
		const parts = [cost, ...scope.costs.filter(other => other !== cost)].flatMap(column => {
			const values = scope.byStack(column.name);
			const value = stacks.reduce((total, stack) => total + values[stack], 0);
			const word = Math.abs(Math.trunc(value)) === 1 ? column.name.replace(/s$/, "") : column.name;
			return value || column === cost ? [`${this.format(value, column)} ${word}`] : [];
		});
		return [element("b", {}, parts[0]), parts.slice(1).map(part => `, ${part}`).join("")];
	}

	/**
	 * The costliest of the stacks, then the sum of the rest and a button that lists more of them.
	 * @param {number[]} stacks
	 * @param {number} limit
	 * @param {boolean} opensFirst
	 * @returns {HTMLElement[]}
	 */
	makeStacks(stacks, limit, opensFirst) {
		const ranked = largest(stacks.map(stack => Math.abs(this.costs[stack]) + 1), limit).map(place => stacks[place]);
		const listed = ranked.map((stack, index) => this.makeStack(stack, opensFirst && index === 0));
		const isListed = new Set(ranked);
		const rest = stacks.filter(stack => !isListed.has(stack));
		if (!rest.length)
			return listed;
		const more = element("p", { class: "rest" }, ...this.describeCosts(rest),
			` in ${formatAmount(rest.length, "more stack")} `, button({}, () => {
				const added = this.makeStacks(rest, MORE_ROWS, false);
				more.replaceWith(...added);
				/** @type {HTMLElement} */ (added[0].firstChild).focus();
			}, "Show more"));
		return [...listed, more];
	}

	/** @param {number} frame */
	makeFrame(frame) {
		const { frames, view: { matches } } = this;
		const classes = classList({ own: frames.is(frame, FRAME_OWN), match: matches.frames && matches.frames[frame],
			chosen: frame === this.frame });
		return element("li", { title: frames.name(frame), class: classes },
			element("span", {}, frames.shortName(frame)), " ", quiet(frames.place(frame)));
	}

	/**
	 * Folding never hides the site, a match, or the library function that the user's code called.
	 * @param {number[]} path
	 */
	makeFrames(path) {
		const { frames, view: { state, matches } } = this;
		const folds = path.map((frame, i) => state.fold && frame !== this.frame && !frames.is(frame, FRAME_OWN) &&
			!(matches.frames && matches.frames[frame]) && !(i + 1 < path.length && frames.is(path[i + 1], FRAME_OWN)));
		const items = [];
		for (let start = 0, end = 1; start < path.length; start = end++) {
			while (folds[start] && folds[end])
				end++;
			const item = end - start > 1 ? element("li", { class: "quiet" }, `${end - start} library frames`)
				: this.makeFrame(path[start]);
			items.push(setAttributes(item, { value: start + 1 }));
		}
		return items;
	}

	/**
	 * @param {number} stack
	 * @param {boolean} open
	 */
	makeStack(stack, open) {
		const { recording, frames } = this;
		const path = recording.framesFrom(recording.stackNodes[stack]);
		const mergedCount = recording.data.stacks.mergedCounts[stack];
		const callers = path.slice(path.indexOf(this.frame) + 1)
			.filter(frame => !this.view.state.fold || frames.is(frame, FRAME_OWN)).slice(0, CALLERS_IN_SUMMARY);
		const summary = element("summary", {}, ...this.describeCosts([stack]),
			quiet(mergedCount ? ` in ${formatAmount(mergedCount, "merged stack")}`
				: callers.map(frame => ` ← ${frames.shortName(frame)}`).join("")));
		const list = element("ol");
		const fill = () => list.replaceChildren(...this.makeFrames(path));
		if (open)
			fill();
		else
			summary.addEventListener("click", fill, { once: true });
		return element("details", open ? { open } : {}, summary, list);
	}
}
