// The head of the page: what was recorded, which part of it is shown, the totals and the growing sites.
"use strict";

const GROWING_SITES_NAMED = 3;

/** @param {PageData} data */
function showFacts(data) {
	document.title = `${data.command} – heap ${data.isDiff ? "diff" : "profile"}`;
	byId("command").textContent = data.command;
	byId("facts").textContent = data.facts.join(" · ");
	byId("notices").append(...data.notices.map(text => element("p", { class: "notice", role: "note" }, text)));
	byId("merged").append(...data.merged.map(text => element("li", {}, text)));
	byId("merged-section").hidden = !data.merged.length;
}

/**
 * The options with which heaptrack-print gives the same figures.
 * @param {TimeWindow} timeWindow
 */
function windowOptions({ first, last, data }) {
	const from = first > 0 || data.startsLate ? `--from ${data.edges[first]}ms` : "";
	return `${from} ${last < data.edges.length - 1 || data.endsEarly ? `--to ${data.edges[last]}ms` : ""}`.trim();
}

/**
 * The time of day in brackets, in the reader's zone. In a run of under a minute it would say little.
 * @param {PageData} data
 * @param {number[]} moments one, or the two ends of a stretch
 */
function timeOfDay({ startedUnixMs, edges }, ...moments) {
	const dates = moments.map(ms => new Date(startedUnixMs + ms));
	if (!startedUnixMs || edges[edges.length - 1] < 6e4 || dates.some(date => isNaN(date.getTime())))
		return "";
	// Sweden writes dates as ISO 8601 does.
	return ` (${dates.map(date => date.toLocaleString("sv")).join(" to ")})`;
}

/**
 * A button for each choice that narrows the page, which takes it back.
 * @param {View} view
 * @param {Change} change
 */
function showChoices({ state, scope }, change) {
	const { recording } = scope;
	const { edges, processes, threads } = recording.data;
	const [from, to] = [edges[state.first], edges[state.last]];
	/** @type {(ms: number) => string} */
	const time = ms => ms < 6e4 ? formatDuration(ms) : formatTime(ms, (to - from) / 100);
	const stretch = `${time(from)} to ${time(to)}${timeOfDay(recording.data, from, to)}`;
	/** @type {[string | false, Partial<State>][]} */
	const choices = [
		[!scope.window.isWhole && stretch, { first: 0, last: recording.sliceCount }],
		[state.process >= 0 && `process ${processes[state.process].name}`, { process: -1 }],
		[state.thread >= 0 && `thread ${threads[state.thread]}`, { thread: -1 }],
		[state.site >= 0 && `site ${recording.frames.label(recording.siteFrame(state.site))}`, { site: -1 }],
	];
	const buttons = choices.flatMap(([label, undo], key) => label
		? [button({ title: "Show all", "data-key": key }, () => change(undo), element("span", {}, label), " ×")] : []);
	replaceKeepingFocus(byId("choices"), buttons.length ? [quiet("Showing"), ...buttons] : []);
}

/**
 * @param {Scope} scope
 * @param {Column} cost
 */
function describeChange(scope, { name, unit }) {
	const { accountProcesses, data } = scope.recording;
	const byProcess = sumByGroup(scope.byAccount(name), accountProcesses, data.processes.length, scope.mask);
	/** @type {(side: number) => number} */
	const totalOf = side => side * sum(byProcess.filter((_, process) => data.processes[process].sign === side));
	const caveat = name === "peak" && !scope.peakIsExact() ? ", an estimate" : "";
	return `${formatValue(totalOf(-1), unit)} → ${formatValue(totalOf(1), unit)}${caveat}`;
}

/**
 * @param {Scope} scope
 * @param {Column} cost
 */
function describeTotal(scope, { name }) {
	const [peak, { mappedPeakBytes }] = [scope.peak(), scope.recording.data];
	/** @type {(figure: string) => string} */
	const bytes = figure => formatBytes(scope.total(figure));
	/** @type {(figure: string) => string} */
	const blocks = figure => formatAmount(scope.total(figure), "block");
	/** @type {Record<string, () => string>} */
	const details = {
		peak: () => (scope.peakIsExact() ? "" : "an estimate, ") + (scope.thread < 0 ? "" : "its share, ") +
			(peak ? `at ${formatDuration(peak.ms)}` : "the sum of each run's peak"),
		leaked: () => `${scope.startsLate() ? "net change, of" : "in"} ${blocks("blocks")}` +
			(scope.total("suppressed") ? `; ${bytes("suppressed")} suppressed` : ""),
		lost: () => `in ${blocks("lostBlocks")}; ${bytes("lostIndirectly")} indirectly`,
		held: () => `in ${formatAmount(scope.total("blocks") - scope.total("lostBlocks"), "block")}`,
		allocations: () => `for ${bytes("allocated")} in all`,
		temporary: () => `${formatShare(scope.total("temporary"), scope.total("allocations"))} of allocations`,
		mapped: () => (scope.startsLate() ? "net change" : "at the end") +
			(scope.isWhole ? `; ${formatBytes(mappedPeakBytes)} at most` : ""),
	};
	return details[name]();
}

/**
 * The cards are also the buttons that choose a cost.
 * @param {Scope} scope
 * @param {Change} change
 */
function showTotals(scope, change) {
	const { isDiff } = scope.recording.data;
	replaceKeepingFocus(byId("costs"), scope.costs.map(cost => {
		const { name, label, unit, help } = cost;
		const total = scope.total(name);
		const figure = element("strong", { class: isDiff ? changeClass(total) : "", title: formatCount(total) },
			formatValue(total, unit, isDiff));
		return button({ id: `cost-${name}`, title: help, "data-key": name }, () => change({ cost: name }), quiet(label),
			figure, element("small", { class: "quiet" }, (isDiff ? describeChange : describeTotal)(scope, cost)));
	}));
	byId("last-cost-key").textContent = String(scope.costs.length);
}

/**
 * Names the sites that grow fastest, ahead of everything else.
 * @param {Recording} recording
 * @param {(site: number) => void} reveal
 */
function showGrowth(recording, reveal) {
	const { frames, data: { sites: { growth } } } = recording;
	const unnamed = growth.filter(Boolean).length - GROWING_SITES_NAMED;
	byId("growth").append(...largest(growth, GROWING_SITES_NAMED).map(site => button({}, () => reveal(site),
		element("b", { class: "more" }, formatValue(growth[site], "rate", true)),
		` ${frames.shortName(recording.siteFrame(site))} `, quiet(frames.shortPlace(recording.siteFrame(site))))));
	if (unnamed > 0)
		byId("growth").append(quiet(`and ${formatCount(unnamed)} more`));
}
