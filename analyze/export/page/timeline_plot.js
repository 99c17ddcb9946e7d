// Draws a stretch of the timeline: the top sites stacked, the exact total as their outline, curves and marks.
"use strict";

const PLOT_MARGIN = { left: 56, right: 56, top: 20, bottom: 20 };
const PLOT_HEADROOM = 1.1;
/** A curve this many times higher than the heap would flatten it, so it gets the right-hand axis. */
const OWN_AXIS_RATIO = 3;
const HOUR_MS = 36e5;
const TIME_STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, HOUR_MS];
const TIME_LABEL_PX = 90;
const MARK_LABEL_LENGTH = 24;
const MARK_CHARACTER_PX = 6.5;
const PEAK_BAR_PX = 4;

/**
 * @typedef {{ label: string, query: string, colour: string, atPeak: number }} Layer
 * @typedef {Curve & { colour: string, shown: boolean }} StyledCurve
 */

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

class TimelinePlot {
	/**
	 * @param {TimelineData} data
	 * @param {HTMLElement} view
	 * @param {number} first the first point to show, as `last` is the last
	 * @param {number} last
	 */
	constructor(data, view, first, last) {
		this.data = data;
		this.first = first;
		this.last = last;
		this.startMs = data.times[first];
		// A baseline may have run for longer.
		const isWhole = first === 0 && last === data.times.length - 1;
		const curveEnds = isWhole ? data.curves.map(({ times }) => times[times.length - 1]) : [];
		this.spanMs = Math.max(Math.max(data.times[last], ...curveEnds) - this.startMs, 1);
		this.width = Math.max(view.clientWidth - PLOT_MARGIN.left - PLOT_MARGIN.right, 1);
		this.height = view.clientHeight - PLOT_MARGIN.top - PLOT_MARGIN.bottom;
		this.bottom = PLOT_MARGIN.top + this.height;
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
		return point && high[point] > live[point] ? (times[point - 1] + times[point]) / 2 : times[point];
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

	/**
	 * The layers' indexes from the bottom up. Those that hold most for longest lie lowest, so bursts sit on top.
	 * @param {Layer[]} layers
	 */
	stackingOrder(layers) {
		const held = layers.map((_, layer) => this.data.samples.reduce((sum, { values }) => sum + values[layer], 0));
		return layers.map((_, layer) => layer).sort((a, b) => held[b] - held[a]);
	}

	/**
	 * Sites are known at fewer moments than the total, so their areas are clipped to its outline.
	 * @param {Layer[]} layers
	 * @param {number} top
	 */
	makeHeap(layers, top) {
		const { samples } = this.data;
		const times = samples.map(({ ms }) => ms);
		let floor = times.map(() => 0);
		const areas = this.stackingOrder(layers).map(layer => {
			const ceiling = floor.map((below, i) => below + samples[i].values[layer]);
			const points = [...this.points(times, ceiling, top), ...this.points(times, floor, top).reverse()];
			floor = ceiling;
			return svgElement("polygon", { points: points.join(" "), style: `fill:${layers[layer].colour}` });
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
		const parts = atRight ? [svgElement("text", { ...place, y: 10 }, "dashed")] : [];
		for (let bytes = 0; bytes <= top; bytes += roundStep(top / 6)) {
			const y = this.y(bytes, top);
			parts.push(svgElement("text", { ...place, y: y + 4 }, withoutZeroDecimals(formatBytes(bytes))));
			if (!atRight)
				parts.push(svgElement("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }));
		}
		return parts;
	}

	makeTimeAxis() {
		const least = this.spanMs / Math.max(this.width / TIME_LABEL_PX, 1);
		const step = TIME_STEPS_MS.find(ms => ms >= least) || HOUR_MS * roundStep(least / HOUR_MS);
		const first = Math.ceil(this.startMs / step);
		const count = Math.floor((this.startMs + this.spanMs) / step) - first + 1;
		return Array.from({ length: count }, (_, i) => (first + i) * step).map(ms =>
			svgElement("text", { x: this.x(ms), y: this.bottom + 15, "text-anchor": "middle" },
				withoutZeroDecimals(formatDuration(ms))));
	}

	/** Every mark gets a line; a label that would overlap the previous one is left to the status line. */
	makeMarks() {
		const shown = this.data.marks.filter(({ ms }) => ms >= this.startMs && ms <= this.startMs + this.spanMs);
		const parts = [];
		let freeX = 0;
		for (const { ms, text } of shown) {
			const x = this.x(ms);
			parts.push(svgElement("line", { class: "mark", x1: x, x2: x, y1: 2, y2: this.bottom }));
			if (x < freeX)
				continue;
			const label = text.length > MARK_LABEL_LENGTH ? `${text.slice(0, MARK_LABEL_LENGTH)}…` : text;
			parts.push(svgElement("text", { class: "mark-label", x: x + 4, y: 10 }, label));
			freeX = x + 8 + MARK_CHARACTER_PX * label.length;
		}
		return parts;
	}

	/**
	 * A bar of fixed width in the sites' colours.
	 * @param {Layer[]} layers
	 * @param {number} top
	 */
	makePeak(layers, top) {
		const { high, peakBytes } = this.data;
		const point = high.indexOf(peakBytes);
		if (!peakBytes || point < this.first || point > this.last || this.highMs(point) < this.startMs)
			return [];
		const [x, y] = [this.x(this.highMs(point)), this.y(peakBytes, top)];
		let stacked = 0;
		const bar = this.stackingOrder(layers).map(layer => {
			const { colour, atPeak } = layers[layer];
			stacked += atPeak;
			return svgElement("rect", { class: "peak-share", x: x - PEAK_BAR_PX / 2, width: PEAK_BAR_PX,
				y: this.y(stacked, top), height: atPeak / top * this.height, style: `fill:${colour}` });
		});
		const side = x > this.width / 2 ? { x: x - 8, "text-anchor": "end" } : { x: x + 8, "text-anchor": "start" };
		return [...bar, svgElement("circle", { class: "peak", cx: x, cy: y, r: 3.5 }),
			svgElement("text", { class: "peak", y: y - 3, ...side }, `peak ${formatBytes(peakBytes)}`)];
	}

	/**
	 * @param {Layer[]} layers
	 * @param {StyledCurve[]} curves
	 */
	render(layers, curves) {
		/** @type {(isHeap: boolean) => number[]} */
		const highs = isHeap =>
			curves.filter(curve => curve.isHeap === isHeap).map(({ values }) => Math.max(...values));
		const heapTop = PLOT_HEADROOM * Math.max(1, ...this.data.high.slice(this.first, this.last + 1), ...highs(true));
		const curveTop = PLOT_HEADROOM * Math.max(0, ...highs(false));
		const ownAxis = curveTop > OWN_AXIS_RATIO * heapTop;
		const top = ownAxis ? heapTop : Math.max(heapTop, curveTop);
		const lines = curves.map(({ times, values, colour, isHeap }) => svgElement("polyline", {
			class: isHeap ? "curve heap" : "curve",
			style: `color:${colour}`,
			points: this.points(times, values, ownAxis && !isHeap ? curveTop : top).join(" "),
		}));
		const area = svgElement("rect", { x: PLOT_MARGIN.left, y: 0, width: this.width, height: this.bottom });
		return svgElement("svg", { width: "100%", height: "100%", "aria-hidden": true },
			...this.makeByteAxis(top, false), ...ownAxis ? this.makeByteAxis(curveTop, true) : [],
			...this.makeTimeAxis(), svgElement("clipPath", { id: "plot" }, area),
			svgElement("g", { "clip-path": "url(#plot)" }, ...this.makeHeap(layers, top), ...lines),
			...this.makeMarks(), ...this.makePeak(layers, top));
	}
}
