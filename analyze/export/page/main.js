// Puts the page together. Its parts ask for changes of the state, and are all shown the view that follows from it.
"use strict";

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
 * Returns the function that gives a state's view. It works out again only what the change of state touches.
 * @param {Recording} recording
 * @returns {(state: State) => View}
 */
function makeViewer(recording) {
	/** @type {(first: number, last: number) => TimeWindow} */
	const windowOf = rememberLatest((first, last) => new TimeWindow(recording, first, last));
	/** @type {(timeWindow: TimeWindow, process: number, thread: number) => Scope} */
	const scopeOf = rememberLatest((timeWindow, process, thread) => new Scope(timeWindow, process, thread));
	/** @type {(search: string, site: number) => Matches} */
	const matchesOf = rememberLatest((search, site) => new Matches(recording, search, site));
	return state => {
		const scope = scopeOf(windowOf(state.first, state.last), state.process, state.thread);
		// A window has no lost or held bytes.
		const [cost] = [state.cost, "leaked"].flatMap(wanted => scope.costs.filter(({ name }) => name === wanted));
		return { state, scope, matches: matchesOf(state.search, state.site), cost };
	};
}

class Page {
	/** @param {Recording} recording */
	constructor(recording) {
		this.recording = recording;
		this.viewOf = makeViewer(recording);
		this.view = this.viewOf(parseAddress(recording, location.hash));
		this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
		/** @type {Change} */
		const change = (changes, amends) => this.change(changes, amends);
		this.flame = new FlameGraph(this.view, change);
		this.sites = new SiteTable(this.view, change);
		this.parts = [new Timeline(this.view, change), new Breakdown("process", this.view, change),
			new Breakdown("thread", this.view, change), this.flame, this.sites];
		this.showTotals = rememberLatest(/** @param {Scope} scope */ scope => showTotals(scope, change));
		showFacts(recording.data);
		showGrowth(recording, site => {
			this.change({ site, search: "", cost: "leaked", zoomDown: "", zoomUp: "" });
			this.sites.reveal();
		});
		this.listen();
		this.show(this.view.state);
	}

	listen() {
		window.addEventListener("popstate", () => this.show(parseAddress(this.recording, location.hash)));
		// A search is one step of the history, however many keys it takes.
		this.searchBox.addEventListener("input", () => {
			const search = this.searchBox.value;
			this.change({ search, site: -1 }, Boolean(search && this.view.state.search));
		});
		bindKeys(this.searchBox, {
			Enter: () => this.flame.zoomToNextMatch(),
			Escape: () => {
				this.change({ search: "", site: -1 });
				this.flame.graph.focus();
			},
		});
		/** @type {(index: number) => void} */
		const chooseCost = index => this.change({ cost: (this.view.scope.costs[index] || this.view.cost).name });
		bindKeys(document.body, {
			...Object.fromEntries(this.recording.columns.filter(({ isCost }) => isCost)
				.map((_, index) => [index + 1, () => chooseCost(index)])),
			"/": () => this.searchBox.focus(),
			b: () => this.change({ bottomUp: !this.view.state.bottomUp }),
			f: () => this.recording.frames.anyIsOwn && byId("fold").click(),
			t: () => byId("theme").click(),
		});
		byId("fold-key").hidden = !this.recording.frames.anyIsOwn;
	}

	/**
	 * @param {Partial<State>} changes
	 * @param {boolean} amends
	 */
	change(changes, amends = false) {
		const state = { ...this.view.state, ...changes };
		const address = formatAddress(this.recording, state);
		if (address === formatAddress(this.recording, this.view.state))
			return;
		this.show(state);
		history[amends ? "replaceState" : "pushState"](null, "", address);
	}

	/** @param {State} state */
	show(state) {
		const view = this.view = this.viewOf(state);
		if (this.searchBox.value !== state.search)
			this.searchBox.value = state.search;
		showChoices(view, changes => this.change(changes));
		this.showTotals(view.scope);
		for (const { name } of view.scope.costs)
			setAttributes(byId(`cost-${name}`), { "aria-pressed": name === view.cost.name });
		byId("growth").hidden = !view.scope.columns.some(({ name }) => name === "growth");
		this.parts.forEach(part => part.show(view));
	}
}

async function startPage() {
	setUpTheme();
	const main = byId("main");
	try {
		const recording = new Recording(await unpackData(byId("data").textContent || ""));
		main.hidden = false;
		new Page(recording);
		byId("loading").textContent = "";
	} catch (error) {
		main.hidden = true;
		byId("loading").textContent = `The page is damaged, or this browser is too old for it: ${error}`;
		throw error;
	}
}

startPage();
