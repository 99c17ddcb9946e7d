// The flame graph. Only boxes that can be seen are in the document, so drawing does not slow with the tree's size.
"use strict";

const NARROWEST_BOX_PX = 1.5;
const NARROWEST_LABEL_PX = 28;
/** A browser slows on more. Zooming in shows the rest. */
const ROWS_BELOW_ZOOM = 1000;
/** As in page.css. */
const ROW_PX = 20;
const ROWS_FILLED_AHEAD = 8;
const MATCHES_VISITED = 200;
const HUE_OF_MORE = 14;
const HUE_OF_LESS = 212;
const MODULE_HUES = [26, 200, 150, 250, 90, 345, 175];

/** @param {string} text */
function hashText(text) {
	let hash = 0;
	for (let i = 0; i < text.length; i++)
		hash = (Math.imul(hash, 31) + text.charCodeAt(i)) >>> 0;
	return hash;
}

/** @param {string} zoom */
function parsePath(zoom) {
	return zoom ? zoom.split(".").map(Number) : [];
}

/**
 * A zoom made in the other direction still holds: only the stacks through its box are shown.
 * @param {TreeMemory} memory
 * @param {StackPaths} paths
 * @param {Float64Array} costs
 * @param {Matches} matches
 * @param {string} otherZoom
 */
function buildTree(memory, paths, costs, matches, otherZoom) {
	const { recording, bottomUp, isFolded } = paths;
	const mask = otherZoom ? new StackPaths(recording, !bottomUp, isFolded).through(parsePath(otherZoom)) : null;
	return new CallTree(memory, paths, costs, mask, matches);
}

class FlameGraph {
	/**
	 * @param {View} view
	 * @param {Change} change
	 */
	constructor(view, change) {
		this.view = view;
		this.change = change;
		this.recording = view.scope.recording;
		this.frames = this.recording.frames;
		this.graph = byId("flame");
		this.memory = new TreeMemory(this.recording);
		/** @type {(bottomUp: boolean, fold: boolean) => StackPaths} */
		this.pathsFor = rememberLatest((bottomUp, fold) => new StackPaths(this.recording, bottomUp, fold));
		this.buildTree = rememberLatest(buildTree);
		this.tree = this.findTree();
		this.zoomed = this.current = this.tree.root;
		/** @type {{ box: Box, left: number }[][]} From the top. `left` is a fraction of the graph's width. */
		this.rows = [];
		/** @type {Map<Box, HTMLElement>} Of the rows that have been filled. */
		this.elements = new Map();
		/** @type {WeakMap<EventTarget, Box>} */
		this.boxes = new WeakMap();
		/** @type {WeakMap<Box, Box>} The child from which the keys last came up. */
		this.wayBack = new WeakMap();
		/** @type {Map<string, number>} */
		this.moduleHues = new Map();
		/** The width of all stacks, whatever the zoom. */
		this.wholeWidth = 0;
		this.showsChange = false;
		this.widthPx = 1;
		this.listen();
	}

	listen() {
		/** @type {(event: Event) => Box} */
		const boxAt = ({ target }) => (target && this.boxes.get(target)) || this.zoomed;
		const reset = () => this.change({ zoomDown: "", zoomUp: "" });
		this.graph.addEventListener("click", event => this.zoom(boxAt(event)));
		this.graph.addEventListener("mouseover", event => this.hover(boxAt(event)));
		this.graph.addEventListener("mouseleave", () => this.describe(this.current));
		this.graph.addEventListener("scroll", () => this.fillRowsInView());
		bindKeys(this.graph, {
			ArrowUp: () => this.moveUp(),
			ArrowDown: () => this.moveTo(this.wayBack.get(this.current) || this.tree.childrenOf(this.current)[0]),
			ArrowLeft: () => this.moveSideways(-1),
			ArrowRight: () => this.moveSideways(1),
			Enter: () => this.zoom(this.current),
			Backspace: () => this.zoomed.parent ? this.zoom(this.zoomed.parent) : reset(),
			Escape: reset,
		});
		byId("flame-reset").addEventListener("click", () => {
			reset();
			this.graph.focus();
		});
		byId("top-down").addEventListener("click", () => this.change({ bottomUp: false }));
		byId("bottom-up").addEventListener("click", () => this.change({ bottomUp: true }));
		byId("fold").addEventListener("click", () =>
			this.change({ fold: !this.view.state.fold, zoomDown: "", zoomUp: "" }));
		onWidthChange(this.graph, () => this.draw());
	}

	costs() {
		return this.view.scope.byStack(this.view.cost.name);
	}

	otherZoom() {
		const { state } = this.view;
		return state.bottomUp ? state.zoomDown : state.zoomUp;
	}

	findTree() {
		const { state, matches } = this.view;
		const paths = this.pathsFor(state.bottomUp, state.fold);
		return this.buildTree(this.memory, paths, this.costs(), matches, this.otherZoom());
	}

	/** @param {View} view */
	show(view) {
		const { state, cost } = view;
		const [oldZoom, oldCurrent] = [this.zoomed.path().join(), this.current.path()];
		const isSameShape = state.bottomUp === this.view.state.bottomUp && state.fold === this.view.state.fold;
		this.view = view;
		this.tree = this.findTree();
		this.zoomed = this.tree.find(parsePath(state.bottomUp ? state.zoomUp : state.zoomDown));
		const staysPut = isSameShape && oldZoom === this.zoomed.path().join();
		this.current = staysPut ? this.tree.find(oldCurrent) : this.zoomed;
		const costs = this.costs();
		this.wholeWidth = sumOfSizes(costs, null);
		this.showsChange = this.recording.data.isDiff || this.wholeWidth > sum(costs);

		byId("flame-title").textContent = `Flame graph: ${cost.label.toLowerCase()}`;
		byId("flame-key").hidden = !this.showsChange;
		byId("flame-reset").hidden = !state.zoomDown && !state.zoomUp;
		byId("fold").hidden = !this.frames.anyIsOwn;
		setAttributes(byId("fold"), { "aria-pressed": state.fold });
		setAttributes(byId("top-down"), { "aria-pressed": !state.bottomUp });
		setAttributes(byId("bottom-up"), { "aria-pressed": state.bottomUp });
		this.showMatches();
		this.draw();
		if (!staysPut)
			this.scrollGraphTo(this.zoomed);
	}

	/** @param {number} value */
	format(value) {
		return formatValue(value, this.view.cost.unit, this.showsChange);
	}

	/** The total is taken over whole stacks, so it depends on neither the direction nor the zoom. */
	showMatches() {
		const { stacks, site } = this.view.matches;
		const line = byId("matches");
		if (!stacks) {
			line.replaceChildren();
			return;
		}
		const costs = this.costs();
		const width = sumOfSizes(costs, stacks);
		const unsearched = site >= 0 ? 0
			: sum(this.recording.mergedStacks.map(stack => stacks[stack] ? 0 : Math.abs(costs[stack])));
		const total = sum(costs, stacks);
		const figure = element("b", { title: formatCount(total) }, this.format(total));
		const none = stacks.includes(1) ? `No ${this.view.cost.label.toLowerCase()} cost in the matches` : "No match";
		line.replaceChildren(...width ? ["Matches: ", figure, ` (${formatShare(width, this.wholeWidth)})`] : [none],
			unsearched ? `; the callers of another ${formatValue(unsearched, this.view.cost.unit)} are merged` : "");
	}

	/** Goes through the boxes at which the costliest matching stacks first match. */
	zoomToNextMatch() {
		const { frames, stacks } = this.view.matches;
		const { paths } = this.tree;
		const zooms = !frames ? [] : [...new Set(largest(this.costs(), MATCHES_VISITED, stacks).map(stack => {
			const nodes = paths.nodesOf(stack);
			const depth = nodes.findIndex(node => frames[this.recording.nodeFrames[node]]);
			// A wrapper or a folded frame has no box. The innermost one stands for it.
			const shown = nodes.slice(0, depth >= 0 ? depth + 1 : paths.bottomUp ? 1 : nodes.length);
			return shown.map(node => paths.functionAt(node)).join(".");
		}))];
		const next = zooms[(zooms.indexOf(this.zoomed.path().join(".")) + 1) % zooms.length];
		if (next)
			this.change(paths.bottomUp ? { zoomUp: next, zoomDown: "" } : { zoomDown: next, zoomUp: "" });
	}

	/** @param {Box} box */
	zoom(box) {
		const path = box.path().join(".");
		this.current = box;
		this.change(this.view.state.bottomUp ? { zoomUp: path } : { zoomDown: path });
	}

	moveUp() {
		const { parent } = this.current;
		if (parent)
			this.wayBack.set(parent, this.current);
		this.moveTo(parent);
	}

	/** @param {number} step */
	moveSideways(step) {
		const siblings = this.current.parent ? this.tree.childrenOf(this.current.parent) : [];
		this.moveTo(siblings[siblings.indexOf(this.current) + step]);
	}

	/** @param {Box | null | undefined} box */
	moveTo(box) {
		if (!box)
			return;
		const depth = box.path().length;
		if (!(this.rows[depth] || []).some(placed => placed.box === box))
			this.zoom(box);
		this.fillRow(depth);
		this.graph.querySelectorAll(".current").forEach(drawn => drawn.classList.remove("current"));
		this.current = box;
		this.describe(box);
		const drawn = this.elements.get(box);
		if (drawn) {
			drawn.classList.add("current");
			drawn.scrollIntoView({ block: "nearest" });
		}
	}

	/**
	 * Leaves the page itself where it is.
	 * @param {Box} box
	 */
	scrollGraphTo(box) {
		const top = box.path().length * ROW_PX - this.graph.scrollTop;
		if (top < 0 || top > this.graph.clientHeight * 3 / 4)
			this.graph.scrollTop += top - this.graph.clientHeight / 4;
		this.fillRowsInView();
	}

	/** @param {Box} box */
	label(box) {
		if (box.parent)
			return this.frames.shortName(box.frame);
		const through = parsePath(this.otherZoom()).pop();
		if (through !== undefined)
			return `stacks through ${this.frames.shortName(through)}`;
		return this.view.state.bottomUp ? "all sites" : "all stacks";
	}

	/** @param {Box} box */
	describe(box) {
		const { bottomUp, fold } = this.view.state;
		const parts = [`${formatShare(box.width, this.wholeWidth)} of all`];
		if (box.gain && box.loss)
			parts.push(`${this.format(box.gain)} and ${this.format(-box.loss)}`);
		if (box.matchedWidth && !box.isMatch)
			parts.push(`${formatShare(box.matchedWidth, box.width)} of it matches`);
		const own = this.tree.childrenOf(box).reduce((rest, child) => rest - child.net, box.net);
		if (Math.round(own) && box.parent && !bottomUp && !fold)
			parts.push(`${this.format(own)} in the function itself`);
		if (!box.parent)
			parts.push(`click a box to zoom${this.frames.anyIsOwn ? " · your own code is bold" : ""}`);
		else if (this.frames.is(box.frame, FRAME_MERGED))
			parts.push("the callers of small stacks, merged to keep the page light");
		else
			parts.push(this.frames.place(box.frame, 0));
		byId("flame-status").replaceChildren(element("b", { title: formatCount(box.net) }, this.format(box.net)),
			` · ${parts.filter(Boolean).join(" · ")}`, element("br"),
			element("b", {}, box.parent ? this.frames.name(box.frame) : this.label(box)));
	}

	/** @param {Box} box */
	hover(box) {
		this.describe(box);
		const drawn = this.elements.get(box);
		if (drawn)
			drawn.title = `${this.format(box.net)} ${this.label(box)}`;
	}

	/**
	 * Modules differ in hue, and their functions a little. A change is paler the more of it cancels out.
	 * @param {Box} box
	 */
	colourStyle({ frame, net, width }) {
		if (this.showsChange) {
			const strength = net && 0.35 + 0.85 * Math.abs(net) / width;
			return `--hue:${net > 0 ? HUE_OF_MORE : HUE_OF_LESS};--strength:${strength}`;
		}
		const module = this.frames.module(frame);
		const hue = this.moduleHues.get(module) || MODULE_HUES[this.moduleHues.size % MODULE_HUES.length];
		this.moduleHues.set(module, hue);
		const isLibrary = this.frames.anyIsOwn && !this.frames.is(frame, FRAME_OWN);
		return `--hue:${hue + hashText(this.frames.shortName(frame)) % 25 - 12}${isLibrary ? ";--strength:0.45" : ""}`;
	}

	/**
	 * @param {Box} box
	 * @param {number} left a fraction of the graph's width, as is `width`
	 * @param {number} width
	 * @param {boolean} labelled
	 */
	makeElement(box, left, width, labelled) {
		const style = [`left:${100 * left}%;width:${100 * width}%`, box.parent && this.colourStyle(box),
			box.matchedWidth && `--matched:${100 * box.matchedWidth / box.width}%`].filter(Boolean).join(";");
		const classes = { box: true, neutral: !box.parent, match: box.isMatch, current: box === this.current,
			partial: box.matchedWidth && !box.isMatch, own: box.parent && this.frames.is(box.frame, FRAME_OWN),
			merged: box.parent && this.frames.is(box.frame, FRAME_MERGED) };
		const drawn = element("div", { class: classList(classes), style }, labelled ? this.label(box) : "");
		this.elements.set(box, drawn);
		this.boxes.set(drawn, box);
		return drawn;
	}

	/**
	 * The zoomed box and the rows below it.
	 * @param {number} narrowest a fraction of the graph's width
	 */
	layOut(narrowest) {
		const whole = this.zoomed.width;
		const rows = [];
		for (let row = [{ box: this.zoomed, left: 0 }]; row.length && rows.length < ROWS_BELOW_ZOOM;) {
			rows.push(row);
			const below = [];
			for (let { box, left } of row) {
				for (const child of this.tree.childrenOf(box)) {
					if (child.width / whole < narrowest)
						break;
					below.push({ box: child, left });
					left += child.width / whole;
				}
			}
			row = below;
		}
		return rows;
	}

	/** @param {number} depth */
	fillRow(depth) {
		const row = this.graph.children[depth];
		if (!this.rows[depth] || row.firstChild)
			return;
		row.append(...this.rows[depth].map(({ box, left }) => {
			const width = Math.min(box.width / this.zoomed.width, 1);
			return this.makeElement(box, left, width, width * this.widthPx >= NARROWEST_LABEL_PX);
		}));
	}

	fillRowsInView() {
		const { scrollTop, clientHeight } = this.graph;
		const end = (scrollTop + clientHeight) / ROW_PX + ROWS_FILLED_AHEAD;
		for (let depth = Math.max(Math.floor(scrollTop / ROW_PX) - ROWS_FILLED_AHEAD, 0); depth < end; depth++)
			this.fillRow(depth);
	}

	draw() {
		const above = this.zoomed.lineage().slice(0, -1).map(box => [{ box, left: 0 }]);
		this.widthPx = Math.max(this.graph.clientWidth, 1);
		this.rows = this.zoomed.width ? [...above, ...this.layOut(NARROWEST_BOX_PX / this.widthPx)] : [];
		this.elements.clear();
		const rows = this.rows.map((_, depth) => element("div", { class: depth < above.length ? "row above" : "row" }));
		const nothing = quiet(this.recording.data.isDiff ? "No change." : "No stack has this cost.");
		this.graph.replaceChildren(...rows.length ? rows : [nothing]);
		this.fillRowsInView();
		this.describe(this.current);
	}
}
