// Numbers as text, in the same form as the terminal report.
"use strict";

const COUNT_FORMAT = new Intl.NumberFormat("en-US");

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

/**
 * Sampled counts have fractions, which the terminal report drops.
 * @param {number} count
 */
function formatCount(count) {
	return COUNT_FORMAT.format(Math.trunc(count) || 0);
}

/**
 * "1 block", "2 blocks"
 * @param {number} count
 * @param {string} noun
 */
function formatAmount(count, noun) {
	return `${formatCount(count)} ${noun}${Math.abs(Math.trunc(count)) === 1 ? "" : "s"}`;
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
 * A time with enough digits to tell it from one that is `stepMs` later.
 * @param {number} ms
 * @param {number} stepMs
 */
function formatTime(ms, stepMs) {
	const decimals = Math.max(0, 3 - Math.floor(Math.log10(Math.max(stepMs, 1))));
	const seconds = (ms % 6e4 / 1000).toFixed(decimals);
	const minutes = Math.floor(ms / 6e4);
	if (ms < 1000)
		return `${ms} ms`;
	if (minutes === 0)
		return `${seconds} s`;
	const rest = `${seconds.padStart(decimals ? decimals + 3 : 2, "0")}s`;
	if (minutes < 60)
		return `${minutes}m${rest}`;
	return `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m${stepMs < 6e4 ? rest : ""}`;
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
