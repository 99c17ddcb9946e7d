// The flame graph. Only boxes wide enough to see are in the document, so drawing does not slow with the tree's size.
"use strict";

const NARROWEST_BOX_PX = 1.5;
const NARROWEST_LABEL_PX = 28;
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

class FlameGraph {
	/**
	 * @param {PageData} data
	 * @param {Frames} frames
	 */
	constructor(data, frames) {
		this.data = data;
		this.frames = frames;
		this.view = byId("flame");
		this.cost = 0;
		this.bottomUp = false;
		this.tree = new CallTree(data.topDown, 0);
		this.zoomed = 0;
		this.current = 0;
		/** @type {boolean[] | null} */
		this.matchingFrames = null;
		/** @type {number[]} */
		this.matches = [];
		/** @type {Map<number, HTMLElement>} */
		this.boxes = new Map();
		/** @type {Map<string, number>} */
		this.moduleHues = new Map();
		this.listen();
	}

	listen() {
		this.view.addEventListener("click", event => this.zoom(this.nodeAt(event)));
		this.view.addEventListener("mouseover", event => this.hover(this.nodeAt(event)));
		this.view.addEventListener("mouseleave", () => this.describe(this.current));
		bindKeys(this.view, {
			ArrowUp: () => this.moveTo(this.tree.parents[this.current]),
			ArrowDown: () => this.moveTo(this.tree.children[this.current][0]),
			ArrowLeft: () => this.moveSideways(-1),
			ArrowRight: () => this.moveSideways(1),
			Enter: () => this.zoom(this.current),
			Backspace: () => this.zoom(this.tree.parents[this.zoomed]),
			Escape: () => this.zoom(0),
		});
		byId("flame-reset").addEventListener("click", () => {
			this.zoom(0);
			this.view.focus();
		});
		byId("top-down").addEventListener("click", () => this.show(this.cost, false));
		byId("bottom-up").addEventListener("click", () => this.show(this.cost, true));
		onWidthChange(this.view, () => this.draw());
	}

	/** @param {Event} event */
	nodeAt(event) {
		const { node } = /** @type {HTMLElement} */ (event.target).dataset;
		return node === undefined ? this.zoomed : Number(node);
	}

	/**
	 * @param {number} cost
	 * @param {boolean} bottomUp
	 */
	show(cost, bottomUp = this.bottomUp) {
		this.tree = new CallTree(bottomUp ? this.data.bottomUp : this.data.topDown, cost);
		const keepsZoom = bottomUp === this.bottomUp && this.tree.width(this.zoomed) > 0;
		this.zoomed = this.current = keepsZoom ? this.zoomed : 0;
		this.cost = cost;
		this.bottomUp = bottomUp;
		byId("flame-title").textContent = `Flame graph: ${this.data.columns[cost].label.toLowerCase()}`;
		byId("flame-key").hidden = !this.showsChange();
		setAttributes(byId("top-down"), { "aria-pressed": !bottomUp });
		setAttributes(byId("bottom-up"), { "aria-pressed": bottomUp });
		this.search(this.matchingFrames);
	}

	showsChange() {
		return this.data.isDiff || this.tree.loss(0) > 0;
	}

	/** @param {number} value */
	format(value) {
		return formatValue(value, this.data.columns[this.cost].unit, this.showsChange());
	}

	/** @param {boolean[] | null} matchingFrames */
	search(matchingFrames) {
		this.matchingFrames = matchingFrames;
		const { nodes, mayBeMore } = matchingFrames ? this.tree.find(matchingFrames) : { nodes: [], mayBeMore: false };
		this.matches = nodes;
		const net = nodes.reduce((sum, node) => sum + this.tree.net(node), 0);
		const width = nodes.reduce((sum, node) => sum + this.tree.width(node), 0);
		const found = width ? `Matches: ${this.format(net)} (${formatShare(width, this.tree.width(0))})` : "No match";
		byId("matches").textContent = matchingFrames ? found + (mayBeMore ? " outside merged boxes" : "") : "";
		this.draw();
	}

	zoomToNextMatch() {
		if (this.matches.length)
			this.zoom(this.matches[(this.matches.indexOf(this.zoomed) + 1) % this.matches.length]);
	}

	/** @param {number} node */
	zoom(node) {
		this.zoomed = this.current = node;
		this.draw();
		this.moveTo(node);
	}

	/** @param {number} step */
	moveSideways(step) {
		const siblings = this.current ? this.tree.children[this.tree.parents[this.current]] : [];
		this.moveTo(siblings[siblings.indexOf(this.current) + step]);
	}

	/** @param {number | undefined} node */
	moveTo(node) {
		if (node === undefined)
			return;
		if (!this.boxes.has(node)) {
			this.zoomed = node;
			this.draw();
		}
		this.view.querySelectorAll(".current").forEach(box => box.classList.remove("current"));
		this.current = node;
		this.describe(node);
		const box = this.boxes.get(node);
		if (!box)
			return;
		box.classList.add("current");
		const top = box.getBoundingClientRect().top - this.view.getBoundingClientRect().top;
		if (top < 0 || top + box.offsetHeight > this.view.clientHeight)
			this.view.scrollTop += top - this.view.clientHeight / 4;
	}

	/** @param {number} node */
	label(node) {
		const frame = this.tree.frames[node];
		if (node === 0)
			return this.bottomUp ? "all sites" : "all stacks";
		return frame < 0 ? `${formatCount(-frame)} merged` : this.frames.shortName(frame);
	}

	/** @param {number} node */
	describe(node) {
		const { tree } = this;
		const parts = [`${formatShare(tree.width(node), tree.width(0))} of all`];
		if (tree.gains[node] && tree.loss(node))
			parts.push(`${this.format(tree.gains[node])} and ${this.format(-tree.loss(node))}`);
		const own = tree.children[node].reduce((rest, child) => rest - tree.net(child), tree.net(node));
		if (own && tree.isFunction(node) && !this.bottomUp)
			parts.push(`${this.format(own)} in the function itself`);
		if (tree.isFunction(node))
			parts.push(this.frames.place(tree.frames[node]));
		else
			parts.push(node ? "small functions, merged to keep the page light" : "click a box to zoom");
		const name = tree.isFunction(node) ? this.frames.name(tree.frames[node]) : this.label(node);
		byId("flame-status").replaceChildren(element("b", {}, this.format(tree.net(node))),
			` · ${parts.filter(Boolean).join(" · ")}`, element("br"), element("b", {}, name));
	}

	/** @param {number} node */
	hover(node) {
		this.describe(node);
		const box = this.boxes.get(node);
		if (box)
			box.title = `${this.format(this.tree.net(node))} ${this.label(node)}`;
	}

	/**
	 * Modules differ in hue, and their functions a little. A change is paler the more of it cancels out.
	 * @param {number} node
	 */
	colourStyle(node) {
		const net = this.tree.net(node);
		if (this.showsChange()) {
			const strength = net && 0.35 + 0.85 * Math.abs(net) / this.tree.width(node);
			return `--hue:${net > 0 ? HUE_OF_MORE : HUE_OF_LESS};--strength:${strength}`;
		}
		const frame = this.tree.frames[node];
		const module = this.frames.module(frame);
		const hue = this.moduleHues.get(module) || MODULE_HUES[this.moduleHues.size % MODULE_HUES.length];
		this.moduleHues.set(module, hue);
		return `--hue:${hue + hashText(this.frames.name(frame)) % 25 - 12}`;
	}

	/**
	 * @param {number} node
	 * @param {number} left a fraction of the graph's width, as is `width`
	 * @param {number} width
	 * @param {boolean} labelled
	 */
	makeBox(node, left, width, labelled) {
		const isFunction = this.tree.isFunction(node);
		const style = `left:${100 * left}%;width:${100 * width}%;${isFunction ? this.colourStyle(node) : ""}`;
		const box = element("div", { class: "box", "data-node": node, style }, labelled ? this.label(node) : "");
		if (!isFunction)
			box.classList.add(node ? "merged" : "neutral");
		else if (this.matchingFrames && this.matchingFrames[this.tree.frames[node]])
			box.classList.add("match");
		box.classList.toggle("current", node === this.current);
		this.boxes.set(node, box);
		return box;
	}

	draw() {
		const { tree } = this;
		const whole = tree.width(this.zoomed);
		const viewPx = this.view.clientWidth;
		const rows = document.createDocumentFragment();
		this.boxes.clear();
		for (const node of tree.ancestors(this.zoomed)) {
			const box = this.makeBox(node, 0, 1, true);
			box.classList.add("above");
			rows.append(element("div", { class: "row" }, box));
		}
		for (let level = whole ? [{ node: this.zoomed, left: 0 }] : []; level.length;) {
			const row = rows.appendChild(element("div", { class: "row" }));
			const below = [];
			for (let { node, left } of level) {
				const width = tree.width(node) / whole;
				row.append(this.makeBox(node, left, width, width * viewPx >= NARROWEST_LABEL_PX));
				for (const child of tree.children[node]) {
					if (tree.width(child) / whole * viewPx >= NARROWEST_BOX_PX)
						below.push({ node: child, left });
					left += tree.width(child) / whole;
				}
			}
			level = below;
		}
		this.view.replaceChildren(whole ? rows : quiet(this.data.isDiff ? "No change." : "No stack has this cost."));
		byId("flame-reset").hidden = this.zoomed === 0;
		this.describe(this.current);
	}
}
