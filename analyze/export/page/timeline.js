// The timeline's legend, cursor and zoom.
"use strict";

const SERIES_HUES = [218, 28, 160, 335, 48, 268, 190, 100];
const CURVE_COLOURS = ["var(--text)", "var(--less)", "var(--more)"];
const SHORTEST_DRAG_PX = 5;
const ARROW_KEY_STEPS = 100;

/**
 * The index of the time that is closest to `ms`.
 * @param {number[]} times
 * @param {number} ms
 */
function nearestTime(times, ms) {
	return times.reduce((best, time, i) => Math.abs(time - ms) <= Math.abs(times[best] - ms) ? i : best, 0);
}

class Timeline {
	/**
	 * @param {TimelineData} data
	 * @param {Frames} frames
	 * @param {(query: string) => void} searchFor
	 */
	constructor(data, frames, searchFor) {
		this.data = data;
		this.view = byId("timeline");
		this.plot = new TimelinePlot(data, this.view, 0, data.times.length - 1);
		this.peakPoint = data.high.indexOf(data.peakBytes);
		this.current = Math.max(this.peakPoint, 0);
		/** @type {number | null} */
		this.dragStartX = null;
		this.cursor = svgElement("line", { class: "cursor" });
		this.selection = svgElement("rect", { class: "selection" });
		/** @type {Layer[]} */
		this.layers = data.series.map(({ frame, atPeak }, index) => ({
			label: `${frames.shortName(frame)} ${frames.shortPlace(frame)}`,
			colour: `hsl(${SERIES_HUES[index]} var(--series-saturation) var(--series-lightness))`,
			query: frames.name(frame),
			atPeak,
		}));
		const atPeak = data.series.reduce((rest, series) => rest - series.atPeak, data.peakBytes);
		if (atPeak || data.samples.some(({ values }) => values[data.series.length]))
			this.layers.push({ label: "other sites", colour: "var(--other)", query: "", atPeak });
		this.curves = data.curves.map((curve, index) => ({ ...curve, colour: CURVE_COLOURS[index], shown: true }));
		this.readouts = this.makeLegend(searchFor);
		this.listen();
		this.reset();
	}

	/**
	 * Returns the elements that show the values at the cursor.
	 * @param {(query: string) => void} searchFor
	 */
	makeLegend(searchFor) {
		/** @type {(swatch: string, colour: string, name: HTMLElement) => HTMLElement} */
		const addEntry = (swatch, colour, name) => byId("legend")
			.appendChild(element("li", {}, element("i", { class: swatch, style: `color:${colour}` }), name))
			.appendChild(quiet(""));
		const heading = byId("legend").appendChild(element("li", { class: "quiet" }));
		const layers = this.layers.map(({ label, colour, query }) =>
			addEntry("swatch", colour, button({ class: "plain name", title: label }, () => searchFor(query), label)));
		const curves = this.curves.map(curve => {
			const toggle = button({ class: "plain name", "aria-pressed": true, title: "Show or hide" }, () => {
				curve.shown = !curve.shown;
				setAttributes(toggle, { "aria-pressed": curve.shown });
				this.zoom(this.plot.first, this.plot.last);
			}, curve.label);
			return addEntry(curve.isHeap ? "swatch line heap" : "swatch line", curve.colour, toggle);
		});
		return { heading, layers, curves };
	}

	listen() {
		this.view.addEventListener("pointerdown", event => {
			this.dragStartX = this.pointerX(event);
			this.view.setPointerCapture(event.pointerId);
		});
		this.view.addEventListener("pointermove", event => this.followPointer(this.pointerX(event)));
		this.view.addEventListener("pointerup", event => this.endDrag(this.pointerX(event)));
		this.view.addEventListener("pointercancel", () => this.endDrag(this.dragStartX || 0));
		this.view.addEventListener("dblclick", () => this.reset());
		byId("timeline-reset").addEventListener("click", () => {
			this.reset();
			this.view.focus();
		});
		/** @type {(parts: number) => number} */
		const stride = parts => Math.ceil((this.plot.last - this.plot.first) / parts);
		bindKeys(this.view, {
			ArrowLeft: () => this.moveTo(this.current - stride(ARROW_KEY_STEPS)),
			ArrowRight: () => this.moveTo(this.current + stride(ARROW_KEY_STEPS)),
			Home: () => this.moveTo(this.plot.first),
			End: () => this.moveTo(this.plot.last),
			p: () => this.moveTo(this.peakPoint),
			Enter: () => this.zoom(this.clamp(this.current - stride(4)), this.clamp(this.current + stride(4))),
			Escape: () => this.reset(),
		});
		onWidthChange(this.view, () => this.zoom(this.plot.first, this.plot.last));
	}

	/** @param {number} point */
	clamp(point) {
		return Math.min(Math.max(point, this.plot.first), this.plot.last);
	}

	/** @param {PointerEvent} event */
	pointerX(event) {
		return event.clientX - this.view.getBoundingClientRect().left;
	}

	/** @param {number} x */
	pointAtX(x) {
		return this.clamp(nearestTime(this.data.times, this.plot.ms(x)));
	}

	/** @param {number} x */
	followPointer(x) {
		const peakX = this.plot.x(this.plot.highMs(this.peakPoint));
		this.moveTo(Math.abs(peakX - x) < PEAK_BAR_PX ? this.peakPoint : this.pointAtX(x));
		if (this.dragStartX !== null) {
			setAttributes(this.selection, { x: Math.min(x, this.dragStartX), width: Math.abs(x - this.dragStartX),
				y: PLOT_MARGIN.top, height: this.plot.height });
		}
	}

	/** @param {number} x */
	endDrag(x) {
		const start = this.dragStartX;
		this.dragStartX = null;
		setAttributes(this.selection, { width: 0 });
		if (start !== null && Math.abs(x - start) >= SHORTEST_DRAG_PX)
			this.zoom(this.pointAtX(Math.min(start, x)), this.pointAtX(Math.max(start, x)));
	}

	reset() {
		this.zoom(0, this.data.times.length - 1);
	}

	/**
	 * @param {number} first
	 * @param {number} last
	 */
	zoom(first, last) {
		const { times } = this.data;
		const whole = first === 0 && last === times.length - 1;
		if (!whole && times[first] === times[last])
			return;
		byId("timeline-reset").hidden = whole;
		byId("timeline-range").textContent = whole ? "Drag to zoom"
			: `For a report of this window: --from ${times[first]}ms --to ${times[last]}ms`;
		this.plot = new TimelinePlot(this.data, this.view, first, last);
		const drawing = this.plot.render(this.layers, this.curves.filter(curve => curve.shown));
		drawing.append(this.selection, setAttributes(this.cursor, { visibility: "hidden" }));
		this.view.replaceChildren(drawing);
		this.current = this.clamp(this.current);
		this.describe();
	}

	/** @param {number} point */
	moveTo(point) {
		this.current = this.clamp(point);
		const atPeak = this.current === this.peakPoint;
		const x = this.plot.x(atPeak ? this.plot.highMs(this.current) : this.data.times[this.current]);
		setAttributes(this.cursor, { x1: x, x2: x, y1: PLOT_MARGIN.top, y2: this.plot.bottom, visibility: "visible" });
		this.describe();
	}

	describe() {
		const { times, live, high, marks, samples } = this.data;
		const point = this.current;
		const sample = samples[nearestTime(samples.map(({ ms }) => ms), times[point])];
		const atPeak = point === this.peakPoint || !sample;
		this.readouts.heading.textContent = atPeak ? "At the peak" : `Sites at ${formatDuration(sample.ms)}`;
		this.layers.forEach((layer, i) =>
			this.readouts.layers[i].replaceChildren(formatBytes(atPeak ? layer.atPeak : sample.values[i])));
		this.curves.forEach((curve, i) => {
			const ended = times[point] > curve.times[curve.times.length - 1];
			const value = curve.values[nearestTime(curve.times, times[point])];
			this.readouts.curves[i].replaceChildren(ended ? "ended" : formatBytes(value));
		});
		const passed = marks.filter(({ ms }) => ms <= times[point]).pop();
		const [liveText, highText] = [formatBytes(live[point]), formatBytes(high[point])];
		byId("timeline-status").replaceChildren(`At ${formatDuration(times[point])}: `,
			element("b", {}, liveText), " live", highText === liveText ? "" : `, after a high of ${highText}`,
			passed ? ` · last mark: ${passed.text}` : "");
	}
}
