// Puts the page together: the summary, and the cost, search and theme that its parts share.
"use strict";

const GROWING_SITES_NAMED = 3;

/** @param {PageData} data */
function showSummary(data) {
	document.title = `${data.command} – heap ${data.isDiff ? "diff" : "profile"}`;
	byId("command").textContent = data.command;
	byId("facts").textContent = data.facts.join(" · ");
	byId("notices").append(...data.notices.map(text => element("p", { class: "notice", role: "note" }, text)));
	byId("merged").append(...data.merged.map(text => element("li", {}, text)));
	byId("merged-section").hidden = !data.merged.length;
}

/**
 * Returns the cards, which are also the buttons that choose a cost.
 * @param {PageData} data
 * @param {(cost: number) => void} choose
 */
function showCosts(data, choose) {
	return data.costs.map(({ name, total, detail }, cost) => {
		const { label, unit, help } = data.columns[cost];
		const figure = element("strong", { class: data.isDiff ? changeClass(total) : "", title: formatCount(total) },
			formatValue(total, unit, data.isDiff));
		return byId("costs").appendChild(button({ id: `cost-${name}`, title: help }, () => choose(cost),
			quiet(label), figure, element("small", { class: "quiet" }, detail)));
	});
}

/**
 * Names the sites that grow fastest, ahead of everything else.
 * @param {PageData} data
 * @param {Frames} frames
 * @param {(site: Site, column: number) => void} reveal
 */
function showGrowth(data, frames, reveal) {
	const column = data.columns.findIndex(({ unit }) => unit === "rate");
	const growing = data.sites.filter(({ values }) => values[column] > 0);
	growing.sort((a, b) => b.values[column] - a.values[column]);
	byId("growth").hidden = !growing.length || data.isDiff;
	byId("growth").append(...growing.slice(0, GROWING_SITES_NAMED).map(site => button({}, () => reveal(site, column),
		element("b", { class: "more" }, formatValue(site.values[column], "rate", true)),
		` ${frames.shortName(site.frame)} `, quiet(frames.shortPlace(site.frame)))));
	if (growing.length > GROWING_SITES_NAMED)
		byId("growth").append(quiet(`and ${growing.length - GROWING_SITES_NAMED} more`));
}

/** Follows the system's theme until the button is pressed. */
function setUpTheme() {
	const root = document.documentElement;
	const system = window.matchMedia("(prefers-color-scheme: dark)");
	/** @param {boolean} dark */
	const apply = dark => {
		root.dataset.theme = dark ? "dark" : "light";
		byId("theme").textContent = dark ? "Light" : "Dark";
	};
	apply(system.matches);
	system.addEventListener("change", () => apply(system.matches));
	byId("theme").addEventListener("click", () => apply(root.dataset.theme !== "dark"));
}

/**
 * Returns a function that searches as though its argument had been typed.
 * @param {Frames} frames
 * @param {FlameGraph} flame
 * @param {SiteTable} sites
 */
function setUpSearch(frames, flame, sites) {
	const input = /** @type {HTMLInputElement} */ (byId("search"));
	const update = () => {
		const matchingFrames = frames.search(input.value);
		flame.search(matchingFrames);
		sites.search(matchingFrames);
	};
	/** @param {string} query */
	const searchFor = query => {
		input.value = query;
		update();
	};
	input.addEventListener("input", update);
	bindKeys(input, {
		Enter: () => flame.zoomToNextMatch(),
		Escape: () => {
			searchFor("");
			flame.view.focus();
		},
	});
	return searchFor;
}

function startPage() {
	/** @type {PageData} */
	const data = JSON.parse(byId("data").textContent || "");
	setUpTheme();
	showSummary(data);
	const frames = new Frames(data);
	const flame = new FlameGraph(data, frames);
	const sites = new SiteTable(data, frames);
	const searchFor = setUpSearch(frames, flame, sites);

	/** @param {number} cost */
	const choose = cost => {
		cards.forEach((card, index) => setAttributes(card, { "aria-pressed": index === cost }));
		flame.show(cost);
		sites.sort(cost);
	};
	const cards = showCosts(data, choose);
	choose(data.costs.findIndex(({ name }) => name === data.firstCost));

	showGrowth(data, frames, (site, column) => {
		searchFor("");
		sites.reveal(site, column);
	});

	if (data.timeline)
		new Timeline(data.timeline, frames, searchFor);
	else
		byId("timeline-section").hidden = true;

	bindKeys(document.body, {
		...Object.fromEntries(cards.map((_, cost) => [cost + 1, () => choose(cost)])),
		"/": () => byId("search").focus(),
		b: () => flame.show(flame.cost, !flame.bottomUp),
		t: () => byId("theme").click(),
	});
}

startPage();
