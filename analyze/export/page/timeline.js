// The timeline's legend and cursor, and the choice of a window on it.
"use strict";

const CURVE_COLOURS = ["var(--text)", "var(--less)", "var(--more)"];
const SHORTEST_DRAG_PX = 5;
const ARROW_KEY_STEPS = 100;

class Timeline {
	/**
	 * @param {View} view
	 * @param {Change} change
	 */
	constructor(view, change) {
		this.view = view;
		this.change = change;
		this.edges = view.scope.recording.data.edges;
		this.graph = byId("timeline");
		this.cursor = svgElement("line", { class: "cursor" });
		this.selection = svgElement("rect", { class: "selection" });
		/** @type {TimelinePlot | null} Null while there is no timeline to show. */
		this.plot = null;
		this.current = 0;
		/** @type {number | null} */
		this.dragStartX = null;
		/** @type {Set<string>} By label. */
		this.hiddenCurves = new Set();
		/** @type {HTMLElement[]} The legend's heading, then the figures of its layers and curves. */
		this.readouts = [];
		this.splitHeap = rememberLatest(/** @type {(scope: Scope, byProcess: boolean) => Layer[]} */
			((scope, byProcess) => new LayerSplit(scope, byProcess).layers()));
		this.listen();
	}

	listen() {
		const reset = () => this.change({ first: 0, last: this.edges.length - 1 });
		this.graph.addEventListener("pointerdown", event => {
			this.dragStartX = this.pointerX(event);
			this.graph.setPointerCapture(event.pointerId);
		});
		this.graph.addEventListener("pointermove", event => this.followPointer(this.pointerX(event)));
		this.graph.addEventListener("pointerup", event => this.endDrag(this.pointerX(event)));
		this.graph.addEventListener("pointercancel", () => this.endDrag(this.dragStartX || 0));
		this.graph.addEventListener("dblclick", reset);
		byId("timeline-reset").addEventListener("click", () => {
			reset();
			this.graph.focus();
		});
		byId("by-site").addEventListener("click", () => this.change({ byProcess: false }));
		byId("by-process").addEventListener("click", () => this.change({ byProcess: true }));
		/** @type {(action: (plot: TimelinePlot) => void) => () => void} */
		const onPlot = action => () => this.plot && action(this.plot);
		/** @type {(plot: TimelinePlot) => number} */
		const stride = ({ first, last }) => Math.ceil((last - first) / ARROW_KEY_STEPS);
		/** @type {(plot: TimelinePlot) => number} */
		const now = ({ data }) => data.times[this.current];
		bindKeys(this.graph, {
			ArrowLeft: onPlot(plot => this.moveTo(plot, this.current - stride(plot))),
			ArrowRight: onPlot(plot => this.moveTo(plot, this.current + stride(plot))),
			Home: onPlot(plot => this.moveTo(plot, plot.first)),
			End: onPlot(plot => this.moveTo(plot, plot.last)),
			p: onPlot(plot => this.moveTo(plot, plot.peakPoint)),
			Enter: onPlot(plot => this.select(now(plot) - plot.spanMs / 4, now(plot) + plot.spanMs / 4)),
			"[": onPlot(plot => this.select(now(plot), Infinity)),
			"]": onPlot(plot => this.select(0, now(plot))),
			Escape: reset,
		});
		onWidthChange(this.graph, () => this.draw());
	}

	/** @param {PointerEvent} event */
	pointerX(event) {
		return event.clientX - this.graph.getBoundingClientRect().left;
	}

	/** @param {number} x */
	followPointer(x) {
		const { plot } = this;
		if (!plot)
			return;
		const isOnPeak = plot.peakPoint >= 0 && Math.abs(plot.x(plot.highMs(plot.peakPoint)) - x) < PEAK_BAR_PX;
		this.moveTo(plot, isOnPeak ? plot.peakPoint : nearestTime(plot.data.times, plot.ms(x)));
		if (this.dragStartX !== null) {
			setAttributes(this.selection, { x: Math.min(x, this.dragStartX), width: Math.abs(x - this.dragStartX),
				y: PLOT_MARGIN.top, height: plot.height });
		}
	}

	/** @param {number} x */
	endDrag(x) {
		const start = this.dragStartX;
		this.dragStartX = null;
		setAttributes(this.selection, { width: 0 });
		if (this.plot && start !== null && Math.abs(x - start) >= SHORTEST_DRAG_PX)
			this.select(this.plot.ms(Math.min(start, x)), this.plot.ms(Math.max(start, x)));
	}

	/**
	 * Narrows the window to the edges around this stretch.
	 * @param {number} fromMs
	 * @param {number} toMs
	 */
	select(fromMs, toMs) {
		let { first, last } = this.view.state;
		while (first + 1 < last && this.edges[first + 1] <= fromMs)
			first++;
		while (last - 1 > first && this.edges[last - 1] >= toMs)
			last--;
		this.change({ first, last });
	}

	/** @param {View} view */
	show(view) {
		const isSame = view.scope === this.view.scope && view.state.byProcess === this.view.state.byProcess;
		this.view = view;
		if (!isSame || !this.plot)
			this.draw();
	}

	draw() {
		const { scope, state } = this.view;
		const { processes, timeline, isDiff } = scope.recording.data;
		const data = state.process < 0 ? timeline : processes[state.process].timeline;
		this.plot = null;
		byId("timeline-section").hidden = !data;
		if (!data)
			return;
		const canSplit = processes.length > 1 && state.process < 0 && !isDiff;
		const byProcess = canSplit && state.byProcess;
		byId("timeline-split").hidden = !canSplit;
		setAttributes(byId("by-site"), { "aria-pressed": !byProcess });
		setAttributes(byId("by-process"), { "aria-pressed": byProcess });
		byId("timeline-reset").hidden = scope.window.isWhole;
		byId("timeline-range").textContent = scope.window.isWhole ? "Drag to choose a stretch of time"
			: windowOptions(scope.window);

		const curves = data.curves.map((curve, index) => ({ ...curve, colour: CURVE_COLOURS[index] }));
		const plot = this.plot = new TimelinePlot(data, this.graph, scope, this.splitHeap(scope, byProcess),
			curves.filter(({ label }) => !this.hiddenCurves.has(label)));
		const drawing = plot.render();
		drawing.append(this.selection, setAttributes(this.cursor, { visibility: "hidden" }));
		this.graph.replaceChildren(drawing);
		this.makeLegend(plot.layers, curves);
		this.current = plot.peakPoint >= 0 ? plot.peakPoint : plot.last;
		this.describe(plot);
	}

	/**
	 * @param {Layer[]} layers
	 * @param {StyledCurve[]} curves
	 */
	makeLegend(layers, curves) {
		this.readouts = [element("li", { class: "quiet" })];
		/** @type {(swatch: string, colour: string, name: HTMLElement) => HTMLElement} */
		const makeEntry = (swatch, colour, name) => {
			const figure = quiet("");
			this.readouts.push(figure);
			return element("li", {}, element("i", { class: swatch, style: `color:${colour}` }), name, figure);
		};
		const ofLayers = layers.map(({ label, colour, choice }) => makeEntry("swatch", colour, choice
			? button({ class: "plain name", title: label, "data-key": label }, () => this.change(choice), label)
			: element("span", { class: "name" }, label)));
		const ofCurves = curves.map(({ label, colour, isHeap }) => {
			const attributes = { class: "plain name", title: "Show or hide", "data-key": label,
				"aria-pressed": !this.hiddenCurves.has(label) };
			return makeEntry(isHeap ? "swatch line heap" : "swatch line", colour, button(attributes, () => {
				if (!this.hiddenCurves.delete(label))
					this.hiddenCurves.add(label);
				this.draw();
			}, label));
		});
		replaceKeepingFocus(byId("legend"), [this.readouts[0], ...ofLayers, ...ofCurves]);
	}

	/**
	 * @param {TimelinePlot} plot
	 * @param {number} point
	 */
	moveTo(plot, point) {
		this.current = Math.min(Math.max(point, plot.first), plot.last);
		const x = plot.x(this.current === plot.peakPoint ? plot.highMs(this.current) : plot.data.times[this.current]);
		setAttributes(this.cursor, { x1: x, x2: x, y1: PLOT_MARGIN.top, y2: plot.bottom, visibility: "visible" });
		this.describe(plot);
	}

	/** @param {TimelinePlot} plot */
	describe(plot) {
		const { times, live, high, marks, curves } = plot.data;
		const point = this.current;
		const edge = nearestTime(plot.edges, times[point]);
		const atPeak = point === plot.peakPoint;
		const texts = [
			atPeak ? "At the peak" : `At ${plot.formatMoment(plot.edges[edge])}`,
			...plot.layers.map(layer => formatBytes(atPeak ? layer.atPeak : layer.values[edge])),
			...curves.map(curve => times[point] > curve.times[curve.times.length - 1] ? "ended"
				: formatBytes(curve.values[nearestTime(curve.times, times[point])])),
		];
		texts.forEach((text, i) => this.readouts[i].textContent = text);
		const passed = marks.filter(({ ms }) => ms <= times[point]).pop();
		const [liveText, highText] = [formatBytes(live[point]), formatBytes(high[point])];
		const when = plot.formatMoment(times[point]) + timeOfDay(this.view.scope.recording.data, times[point]);
		byId("timeline-status").replaceChildren(`At ${when}: `, element("b", {}, liveText),
			this.view.state.thread < 0 ? " live" : " live in all threads",
			highText === liveText ? "" : `, after a high of ${highText}`, passed ? ` · last mark: ${passed.text}` : "");
	}
}
