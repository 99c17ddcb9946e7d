// Numbers and frames as text, in the same form as the terminal report.
"use strict";

/** @param {number} bytes */
function formatBytes(bytes) {
	if (Math.abs(bytes) < 1000)
		return `${Math.round(bytes)} B`;
	let value = bytes / 1000;
	let prefix = 0;
	for (; Math.abs(value) >= 999.5; prefix++)
		value /= 1000;
	const decimals = Math.abs(value) < 9.995 ? 2 : Number(Math.abs(value) < 99.95);
	return `${value.toFixed(decimals)} ${"kMGTPE"[prefix]}B`;
}

/** @param {number} count */
function formatCount(count) {
	return count.toLocaleString("en-US");
}

/** @param {number} ms */
function formatDuration(ms) {
	const seconds = Math.floor(ms / 1000);
	const minutes = Math.floor(seconds / 60);
	if (seconds === 0)
		return `${Math.round(ms)} ms`;
	if (minutes === 0)
		return `${(ms / 1000).toFixed(2)} s`;
	if (minutes < 60)
		return `${minutes}m${String(seconds % 60).padStart(2, "0")}s`;
	return `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
	const percent = whole ? 100 * part / whole : 0;
	return percent > 0 && percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} value
 * @param {Unit} unit
 * @param {boolean} signed
 */
function formatValue(value, unit, signed = false) {
	const format = { bytes: formatBytes, rate: formatBytes, count: formatCount, ms: formatDuration }[unit];
	return (signed && value > 0 ? "+" : "") + format(value) + (unit === "rate" ? "/s" : "");
}

/**
 * The style class of a change.
 * @param {number} value
 */
function changeClass(value) {
	return ["less", "quiet", "more"][Math.sign(value) + 1];
}

/** The page's frames, by index. */
class Frames {
	/** @param {PageData} data */
	constructor(data) {
		this.strings = data.strings;
		this.frames = data.frames;
	}

	/** @param {number} frame */
	name(frame) {
		return this.strings[this.frames[frame][0]];
	}

	/**
	 * Without template and function arguments.
	 * @param {number} frame
	 */
	shortName(frame) {
		return this.strings[this.frames[frame][4]];
	}

	/** @param {number} frame */
	module(frame) {
		return this.strings[this.frames[frame][2]];
	}

	/**
	 * The file and line, or failing that the module, without folders. An address is already named after its module.
	 * @param {number} frame
	 */
	shortPlace(frame) {
		const [, file, module, line] = this.frames[frame];
		const path = this.strings[file] || this.strings[module];
		const place = path.slice(path.lastIndexOf("/") + 1) + (line ? `:${line}` : "");
		return !file && this.name(frame).startsWith(place) && /0x[\da-f]+$/.test(this.name(frame)) ? "" : place;
	}

	/** @param {number} frame */
	place(frame) {
		const [, file, module, line] = this.frames[frame];
		const source = this.strings[file] + (line ? `:${line}` : "");
		return [source, this.strings[module] && `in ${this.strings[module]}`].filter(Boolean).join(" ");
	}

	/**
	 * Whether each frame's function, file or module holds the query, ignoring case. `a|b` finds either.
	 * @param {string} query
	 * @returns {boolean[] | null} null for an empty query
	 */
	search(query) {
		const words = query.toLowerCase().split("|").map(word => word.trim()).filter(Boolean);
		if (!words.length)
			return null;
		const found = this.strings.map(text => words.some(word => text.toLowerCase().includes(word)));
		return this.frames.map(([name, file, module, , short]) =>
			found[name] || found[short] || found[file] || found[module]);
	}
}
