// Unpacks the data, and does the sums over its long columns.
"use strict";

/**
 * The data is JSON, or in a large page that JSON deflated and in base64.
 * @param {string} text
 * @returns {Promise<PageData>}
 */
async function unpackData(text) {
	if (text.startsWith("{"))
		return JSON.parse(text);
	const characters = atob(text);
	const bytes = new Uint8Array(characters.length);
	for (let i = 0; i < bytes.length; i++)
		bytes[i] = characters.charCodeAt(i);
	const deflated = /** @type {ReadableStream<Uint8Array>} */ (new Response(bytes).body);
	return new Response(deflated.pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * A column of indexes, with the zeros that were left off its end.
 * @param {number[]} column
 * @param {number} count
 */
function indexColumn(column, count) {
	const whole = new Int32Array(count);
	whole.set(column);
	return whole;
}

/**
 * Turns the steps from each index to the next into the indexes.
 * @param {number[]} steps
 * @param {number} count
 */
function followSteps(steps, count) {
	const indexes = indexColumn(steps, count);
	for (let i = 1; i < count; i++)
		indexes[i] += indexes[i - 1];
	return indexes;
}

/**
 * @param {ArrayLike<number>} values
 * @param {Uint8Array | null} mask which of them count; null for all
 */
function sum(values, mask = null) {
	let total = 0;
	for (let i = 0; i < values.length; i++) {
		if (!mask || mask[i])
			total += values[i];
	}
	return total;
}

/**
 * Falls count like rises.
 * @param {Float64Array} values
 * @param {Uint8Array | null} mask
 */
function sumOfSizes(values, mask) {
	let total = 0;
	for (let i = 0; i < values.length; i++) {
		if (!mask || mask[i])
			total += Math.abs(values[i]);
	}
	return total;
}

/**
 * @param {Float64Array} values
 * @param {Int32Array} groups the group of each value
 * @param {number} groupCount
 * @param {Uint8Array | null} mask
 */
function sumByGroup(values, groups, groupCount, mask = null) {
	const sums = new Float64Array(groupCount);
	for (let i = 0; i < values.length; i++) {
		if (values[i] !== 0 && (!mask || mask[i]))
			sums[groups[i]] += values[i];
	}
	return sums;
}

/**
 * The indexes of the values that are largest in size, largest first and without zeros.
 * @param {ArrayLike<number>} values
 * @param {number} limit
 * @param {Uint8Array | null} mask
 */
function largest(values, limit, mask = null) {
	/** @type {number[]} */
	let best = [];
	const trim = () => best.sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]) || a - b).slice(0, limit);
	for (let i = 0, least = 0; i < values.length; i++) {
		if (Math.abs(values[i]) > least && (!mask || mask[i]) && best.push(i) === 2 * limit) {
			best = trim();
			least = Math.abs(values[best[limit - 1]]);
		}
	}
	return trim();
}

/**
 * Remembers the latest result, for as long as the arguments stay the same.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...given: Arguments) => Result} compute
 * @returns {(...given: Arguments) => Result}
 */
function rememberLatest(compute) {
	/** @type {{ given: Arguments, result: Result } | null} */
	let latest = null;
	return (...given) => {
		if (!latest || latest.given.some((argument, i) => argument !== given[i]))
			latest = { given, result: compute(...given) };
		return latest.result;
	};
}
