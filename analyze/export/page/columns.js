// The figures that the page can show of a site. The costs among them can also be chosen for the flame graph.
"use strict";

/**
 * @typedef {"bytes" | "count" | "ms" | "rate"} Unit
 * @typedef {"growth" | "ownPeak" | "meanLife" | "longestLife"} SiteFigure
 * @typedef {object} Column
 * @property {string} name
 * @property {string} label
 * @property {Unit} unit
 * @property {string} help
 * @property {boolean} [isCost]
 * @property {boolean} [needsSearch] It comes from the search for lost blocks, so a window does not have it.
 * @property {boolean} [isOfSite] It is known only for a whole site in the whole run.
 */

/** @type {Column[]} */
const COLUMNS = [
	{ name: "peak", label: "Peak", unit: "bytes", isCost: true,
		help: "Live bytes at the moment when the whole heap was highest" },
	{ name: "leaked", label: "Leaked", unit: "bytes", isCost: true,
		help: "Live at the end, less suppressions; in a window, the net change" },
	{ name: "lost", label: "Lost", unit: "bytes", isCost: true, needsSearch: true,
		help: "Leaked, and not reachable from any root" },
	{ name: "held", label: "Held", unit: "bytes", isCost: true, needsSearch: true,
		help: "Leaked, and still reachable" },
	{ name: "allocations", label: "Allocations", unit: "count", isCost: true,
		help: "Calls to the allocator that succeeded" },
	{ name: "temporary", label: "Temporary", unit: "count", isCost: true,
		help: "Allocations freed before their thread allocated again" },
	{ name: "mapped", label: "Mapped", unit: "bytes", isCost: true,
		help: "The program's own mappings at the end; not part of the heap" },
	{ name: "growth", label: "Growth", unit: "rate", isOfSite: true,
		help: "The rate of a site whose live bytes keep rising" },
	{ name: "ownPeak", label: "Own peak", unit: "bytes", isOfSite: true,
		help: "The most that this site held at any moment" },
	{ name: "resident", label: "Resident", unit: "bytes", needsSearch: true,
		help: "The leaked bytes that were in memory at the leak search" },
	{ name: "blocks", label: "Live blocks", unit: "count", help: "The number of leaked blocks" },
	{ name: "allocated", label: "Allocated", unit: "bytes", help: "All bytes requested, whether freed or not" },
	{ name: "meanLife", label: "Mean life", unit: "ms", isOfSite: true,
		help: "The mean lifetime of the blocks that were freed" },
	{ name: "longestLife", label: "Longest life", unit: "ms", isOfSite: true,
		help: "The longest lifetime of a block that was freed" },
];
