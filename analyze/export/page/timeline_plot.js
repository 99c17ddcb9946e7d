// Draws a stretch of the timeline: the top sites stacked, the exact total as their outline, curves and marks.
"use strict";

const PLOT_MARGIN = { left: 56, right: 16, rightAxis: 66, top: 20, bottom: 20 };
const PLOT_HEADROOM = 1.1;
/** A curve this many times higher than the heap would flatten it, so it gets the right-hand axis. */
const OWN_AXIS_RATIO = 3;
const HOUR_MS = 36e5;
const TIME_STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, HOUR_MS];
const TIME_LABEL_PX = 80;
const MARK_LABEL_LENGTH = 24;
const MARK_CHARACTER_PX = 6.5;
const PEAK_BAR_PX = 4;

/** @typedef {Curve & { colour: string }} StyledCurve */

/**
 * The smallest of 1, 2 and 5 times a power of ten that reaches `least`.
 * @param {number} least
 */
function roundStep(least) {
	const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
	return power * ([1, 2, 5].find(factor => factor * power >= least) || 10);
}

/** @param {string} figure */
function withoutZeroDecimals(figure) {
	return figure.replace(/\.0+ /, " ");
}

/**
 * A window's edge is moved to the next timestamp, as it is by --from and --to.
 * @param {number[]} times
 * @param {number} ms
 */
function pointAtEdge(times, ms) {
	const point = times.findIndex(time => time >= ms);
	return point < 0 ? times.length - 1 : point;
}

class TimelinePlot {
	/**
	 * @param {TimelineData} data
	 * @param {HTMLElement} graph
	 * @param {Scope} scope
	 * @param {Layer[]} layers
	 * @param {StyledCurve[]} curves
	 */
	constructor(data, graph, scope, layers, curves) {
		const { times } = data;
		const { first, last, isWhole } = scope.window;
		const edges = scope.recording.data.edges.slice(first, last + 1);
		this.data = data;
		this.layers = layers;
		this.curves = curves;
		/** The first point to show, as `last` is the last. */
		this.first = first ? pointAtEdge(times, edges[0]) : 0;
		this.last = last < scope.recording.sliceCount ? pointAtEdge(times, edges[last - first]) : times.length - 1;
		this.startMs = times[this.first];
		/** When the layers have their values. A process may live for only a part of the window. */
		this.edges = edges.map(ms => Math.min(Math.max(ms, this.startMs), times[this.last]));
		const peak = scope.peak();
		this.peakBytes = peak ? peak.bytes : 0;
		const peakPoint = peak && peak.bytes ? pointAtEdge(times, peak.ms) : -1;
		this.peakPoint = peakPoint < 0 ? -1 : Math.max(Math.min(peakPoint, this.last), this.first);
		// A baseline may have run for longer.
		const curveEnds = isWhole ? data.curves.map(curve => curve.times[curve.times.length - 1]) : [];
		this.spanMs = Math.max(Math.max(times[this.last], ...curveEnds) - this.startMs, 1);
		this.tops = this.chooseTops();
		this.fullWidth = graph.clientWidth;
		const rightMargin = this.tops.right ? PLOT_MARGIN.rightAxis : PLOT_MARGIN.right;
		this.width = Math.max(this.fullWidth - PLOT_MARGIN.left - rightMargin, 1);
		this.height = graph.clientHeight - PLOT_MARGIN.top - PLOT_MARGIN.bottom;
		this.bottom = PLOT_MARGIN.top + this.height;
	}

	/** The bytes at the top of each axis. There is no right one if that is 0. */
	chooseTops() {
		const { live, high } = this.data;
		/** @type {(isHeap: boolean) => number[]} */
		const highs = isHeap =>
			this.curves.filter(curve => curve.isHeap === isHeap).map(({ values }) => Math.max(...values));
		const heap = PLOT_HEADROOM *
			Math.max(1, this.peakBytes, live[this.first], ...high.slice(this.first + 1, this.last + 1), ...highs(true));
		const curves = PLOT_HEADROOM * Math.max(0, ...highs(false));
		const ownAxis = curves > OWN_AXIS_RATIO * heap;
		return ownAxis ? { left: heap, right: curves } : { left: Math.max(heap, curves), right: 0 };
	}

	/** @param {number} ms */
	formatMoment(ms) {
		return ms < 6e4 ? formatDuration(ms) : formatTime(ms, this.spanMs / 100);
	}

	/** @param {number} ms */
	x(ms) {
		return PLOT_MARGIN.left + (ms - this.startMs) / this.spanMs * this.width;
	}

	/** @param {number} x */
	ms(x) {
		return this.startMs + (x - PLOT_MARGIN.left) / this.width * this.spanMs;
	}

	/**
	 * @param {number} bytes
	 * @param {number} top the bytes at the top of the axis
	 */
	y(bytes, top) {
		return this.bottom - bytes / top * this.height;
	}

	/**
	 * @param {number[]} times
	 * @param {number[]} values
	 * @param {number} top
	 */
	points(times, values, top) {
		return values.map((value, i) => `${this.x(times[i]).toFixed(1)},${this.y(value, top).toFixed(1)}`);
	}

	/**
	 * When a point's high was reached, as nearly as is known.
	 * @param {number} point
	 */
	highMs(point) {
		const { times, live, high } = this.data;
		return point > this.first && high[point] > live[point] ? (times[point - 1] + times[point]) / 2 : times[point];
	}

	/**
	 * A high that stands above the points on both sides becomes a spike, however short it was.
	 * @param {number} top
	 */
	outline(top) {
		const { times, live, high } = this.data;
		const edge = this.points(times, live, top).map((point, i) => {
			const isSpike = high[i] > Math.max(live[i], i ? live[i - 1] : 0);
			return isSpike ? `${this.points([this.highMs(i)], [high[i]], top)} ${point}` : point;
		});
		return [...edge, ...this.points([times[times.length - 1], times[0]], [0, 0], top)].join(" ");
	}

	/** From the bottom up. Those that hold most for longest lie lowest, so bursts sit on top. */
	stackedLayers() {
		return this.layers.slice().sort((a, b) => sum(b.values) - sum(a.values));
	}

	/**
	 * The layers are known at fewer moments than the total, so their areas are clipped to its outline.
	 * @param {number} top
	 */
	makeHeap(top) {
		const { edges } = this;
		let floor = edges.map(() => 0);
		const areas = this.stackedLayers().map(({ values, colour }) => {
			const ceiling = floor.map((below, i) => below + values[i]);
			const points = [...this.points(edges, ceiling, top), ...this.points(edges, floor, top).reverse()];
			floor = ceiling;
			return svgElement("polygon", { points: points.join(" "), style: `fill:${colour}` });
		});
		const points = this.outline(top);
		return [svgElement("polygon", { class: "high", points }),
			svgElement("clipPath", { id: "heap" }, svgElement("polygon", { points })),
			svgElement("g", { "clip-path": "url(#heap)" }, ...areas)];
	}

	/**
	 * @param {number} top
	 * @param {boolean} atRight
	 */
	makeByteAxis(top, atRight) {
		const [left, right] = [PLOT_MARGIN.left, PLOT_MARGIN.left + this.width];
		const place = atRight ? { x: right + 6, "text-anchor": "start" } : { x: left - 6, "text-anchor": "end" };
		const parts = [];
		for (let bytes = 0; bytes <= top; bytes += roundStep(top / 6)) {
			const y = this.y(bytes, top);
			parts.push(svgElement("text", { ...place, y: y + 4 }, withoutZeroDecimals(formatBytes(bytes))));
			if (!atRight)
				parts.push(svgElement("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }));
		}
		return parts;
	}

	/** It is named after the curves that use it. */
	makeRightAxis() {
		const [x, y] = [this.fullWidth - 4, this.bottom - this.height / 2];
		const place = `translate(${x} ${y})`;
		return [...this.makeByteAxis(this.tops.right, true),
			svgElement("text", { class: "axis-title", transform: `${place} rotate(-90)`, "text-anchor": "middle" },
				this.curves.filter(({ isHeap }) => !isHeap).map(({ label }) => label).join(", "))];
	}

	makeTimeAxis() {
		const least = this.spanMs / Math.max(this.width / TIME_LABEL_PX, 1);
		const step = TIME_STEPS_MS.find(ms => ms >= least) || HOUR_MS * roundStep(least / HOUR_MS);
		const first = Math.ceil(this.startMs / step);
		const count = Math.floor((this.startMs + this.spanMs) / step) - first + 1;
		return Array.from({ length: count }, (_, i) => (first + i) * step).map(ms =>
			svgElement("text", { class: "time", x: this.x(ms), y: this.bottom + 15, "text-anchor": "middle" },
				withoutZeroDecimals(formatTime(ms, step))));
	}

	/** Every mark gets a line; a label that would overlap the previous one is left to the status line. */
	makeMarks() {
		const shown = this.data.marks.filter(({ ms }) => ms >= this.startMs && ms <= this.startMs + this.spanMs);
		const parts = [];
		let freeX = 0;
		for (const { ms, text } of shown) {
			const x = this.x(ms);
			parts.push(svgElement("line", { class: "mark", x1: x, x2: x, y1: 2, y2: this.bottom }));
			const label = text.length > MARK_LABEL_LENGTH ? `${text.slice(0, MARK_LABEL_LENGTH)}…` : text;
			const room = 8 + MARK_CHARACTER_PX * label.length;
			const fitsAfter = x + room <= this.fullWidth;
			if ((fitsAfter ? x : x - room) < freeX)
				continue;
			const side = fitsAfter ? { x: x + 4, "text-anchor": "start" } : { x: x - 4, "text-anchor": "end" };
			parts.push(svgElement("text", { class: "mark-label", y: 10, ...side }, label));
			freeX = fitsAfter ? x + room : x;
		}
		return parts;
	}

	/**
	 * A bar of fixed width in the layers' colours.
	 * @param {number} top
	 */
	makePeak(top) {
		const { peakPoint, peakBytes } = this;
		if (peakPoint < 0)
			return [];
		const [x, y] = [this.x(this.highMs(peakPoint)), this.y(peakBytes, top)];
		let stacked = 0;
		const bar = this.stackedLayers().map(({ colour, atPeak }) => {
			stacked += atPeak;
			return svgElement("rect", { class: "peak-share", x: x - PEAK_BAR_PX / 2, width: PEAK_BAR_PX,
				y: this.y(stacked, top), height: atPeak / top * this.height, style: `fill:${colour}` });
		});
		const side = x > this.width / 2 ? { x: x - 8, "text-anchor": "end" } : { x: x + 8, "text-anchor": "start" };
		return [...bar, svgElement("circle", { class: "peak", cx: x, cy: y, r: 3.5 }),
			svgElement("text", { class: "peak", y: y - 3, ...side }, `peak ${formatBytes(peakBytes)}`)];
	}

	render() {
		const { left: top, right } = this.tops;
		const lines = this.curves.map(({ times, values, colour, isHeap }) => svgElement("polyline", {
			class: isHeap ? "curve heap" : "curve",
			style: `color:${colour}`,
			points: this.points(times, values, (!isHeap && right) || top).join(" "),
		}));
		const area = svgElement("rect", { x: PLOT_MARGIN.left, y: 0, width: this.width, height: this.bottom });
		return svgElement("svg", { width: "100%", height: "100%", "aria-hidden": true },
			...this.makeByteAxis(top, false), ...right ? this.makeRightAxis() : [],
			...this.makeTimeAxis(), svgElement("clipPath", { id: "plot" }, area),
			svgElement("g", { "clip-path": "url(#plot)" }, ...this.makeHeap(top), ...lines),
			...this.makeMarks(), ...this.makePeak(top));
	}
}
