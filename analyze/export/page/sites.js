// The table of sites: sorted by any column, narrowed to the matching stacks, each row opening into its details.
"use strict";

const FIRST_SITE_ROWS = 25;

/**
 * Each site's figures, summed over its matching stacks.
 * @param {Scope} scope
 * @param {Matches} matches
 */
function sumUpSites(scope, matches) {
	const { stackSites, siteCount, data } = scope.recording;
	const columns = scope.columns.filter(({ isOfSite }) => !isOfSite || !matches.frames);
	const isListed = new Uint8Array(siteCount);
	/** @type {Map<Column, ArrayLike<number>>} */
	const values = new Map();
	for (const column of columns) {
		if (column.isOfSite) {
			values.set(column, data.sites[/** @type {SiteFigure} */ (column.name)]);
			continue;
		}
		const sums = sumByGroup(scope.byStack(column.name), stackSites, siteCount, matches.stacks);
		sums.forEach((value, site) => isListed[site] |= Number(value !== 0));
		values.set(column, sums);
	}
	return { columns, values, sites: [...isListed.keys()].filter(site => isListed[site]) };
}

class SiteTable {
	/**
	 * @param {View} view
	 * @param {Change} change
	 */
	constructor(view, change) {
		this.view = view;
		this.change = change;
		this.recording = view.scope.recording;
		this.frames = this.recording.frames;
		this.sumUp = rememberLatest(sumUpSites);
		/** @type {(scope: Scope, name: string) => Float64Array} One column, whatever matches. */
		this.sumWhole = rememberLatest((scope, name) =>
			sumByGroup(scope.byStack(name), this.recording.stackSites, this.recording.siteCount));
		/** @type {Column | null} Null sorts by name. */
		this.column = view.cost;
		this.descending = true;
		this.rowLimit = FIRST_SITE_ROWS;
		/** @type {Set<number>} */
		this.opened = new Set([view.state.site]);
		/** A change of zoom, for one, leaves the table as it is. */
		this.drawFor = rememberLatest(/** @type {(...inputs: unknown[]) => void} */ (() => this.draw()));
		byId("sites-more").addEventListener("click", () => showMoreRows(byId("sites-body"), () => {
			this.rowLimit += MORE_ROWS;
			this.draw();
		}));
		onWidthChange(byId("sites-frame"), () => this.fit());
	}

	/** @param {View} view */
	show(view) {
		const { scope, matches, cost, state } = view;
		if (cost !== this.view.cost || (this.column && !this.sumUp(scope, matches).values.has(this.column)))
			[this.column, this.descending] = [cost, true];
		if (matches !== this.view.matches || scope !== this.view.scope)
			this.rowLimit = FIRST_SITE_ROWS;
		if (matches !== this.view.matches)
			this.opened.add(state.site);
		this.view = view;
		this.drawFor(scope, matches, cost, state.fold);
	}

	/** @param {Column | null} column */
	toggleSort(column) {
		this.descending = column === this.column ? !this.descending : column !== null;
		this.column = column;
		if (column && column.isCost && column !== this.view.cost)
			this.change({ cost: column.name });
		else
			this.draw();
	}

	/** Brings the first row into view. */
	reveal() {
		const opener = byId("sites-body").querySelector("button");
		if (opener) {
			opener.focus();
			opener.scrollIntoView({ block: "center" });
		}
	}

	/**
	 * Changes are ordered by their size, so that both directions reach the top.
	 * @param {number[]} sites
	 * @param {ArrayLike<number> | null | undefined} values
	 */
	sort(sites, values) {
		const { frames, recording } = this;
		const { compare } = new Intl.Collator("en");
		const direction = this.descending ? -1 : 1;
		return sites.slice().sort((a, b) => direction * (values ? Math.abs(values[a] || 0) - Math.abs(values[b] || 0)
			: compare(frames.shortName(recording.siteFrame(a)), frames.shortName(recording.siteFrame(b)))));
	}

	/** @param {Column | null} column */
	makeHeading(column) {
		const { label, help } = column ||
			{ label: "Site", help: "Your own line that leads to the allocation, or else the frame that allocated" };
		const sorted = column === (this.column || this.view.cost);
		const classes = classList({ minor: column && !column.isCost, sorted });
		const heading = element("th", { scope: "col", title: help, class: classes },
			button({ class: "plain", "data-key": label }, () => this.toggleSort(column), label));
		if (column === this.column)
			heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
		return heading;
	}

	draw() {
		const { scope, matches } = this.view;
		const { columns, values, sites } = this.sumUp(scope, matches);
		const shown = this.sort(sites, this.column && values.get(this.column)).slice(0, this.rowLimit);
		const barValues = values.get(this.column || this.view.cost) || [];
		const fullBar = barValues[largest(barValues, 1)[0]];
		replaceKeepingFocus(byId("sites-head"), [element("tr", {}, ...[null, ...columns].map(column =>
			this.makeHeading(column)))]);
		replaceKeepingFocus(byId("sites-body"), shown.flatMap(site => this.makeRows(site, values, fullBar)));
		byId("sites-more").hidden = shown.length === sites.length;
		byId("sites-count").textContent = `${formatCount(shown.length)} of ${formatCount(sites.length)}` +
			(matches.frames ? ", counting only the stacks that match" : "");
		this.fit();
	}

	/** Where the columns do not fit, only the costs stay, and an open row lists the rest. */
	fit() {
		const table = byId("sites");
		table.classList.remove("compact");
		table.classList.toggle("compact", table.offsetWidth > byId("sites-frame").clientWidth);
	}

	/**
	 * @param {number} site
	 * @param {Column} column
	 * @param {number} value
	 * @param {number} fullBar
	 */
	makeCell(site, column, value, fullBar) {
		const { scope, matches, cost } = this.view;
		const { isDiff, sites } = this.recording.data;
		const cell = figureCell(value, column, isDiff);
		if (column.unit === "ms" && !value)
			cell.textContent = sites.frees[site] ? "<1 ms" : "none freed";
		if (column !== (this.column || cost))
			return cell;
		markSorted(cell, value, fullBar);
		const whole = matches.frames ? this.sumWhole(scope, column.name)[site] : value;
		if (Math.round(whole - value))
			cell.append(element("small", { class: "quiet" }, ` of ${formatValue(whole, column.unit, isDiff)}`));
		return cell;
	}

	/**
	 * @param {number} site
	 * @param {Map<Column, ArrayLike<number>>} values
	 * @param {number} fullBar
	 */
	makeRows(site, values, fullBar) {
		const { frames } = this;
		const frame = this.recording.siteFrame(site);
		const details = new SiteDetails(this.view, site);
		const remark = details.remark();
		const title = [frames.name(frame), frames.place(frame), remark].filter(Boolean).join("\n");
		const opener = element("button", { type: "button", class: "plain", title, "data-key": site },
			element("span", { class: classList({ own: frames.is(frame, FRAME_OWN) }) }, frames.shortName(frame)), " ",
			quiet(frames.shortPlace(frame)), remark && element("span", { class: "quiet remark" }, ` ${remark}`));
		const cells = [...values].map(([column, bySite]) => this.makeCell(site, column, bySite[site] || 0, fullBar));
		const row = element("tr", { class: "site" }, element("td", {}, opener), ...cells);
		const makeFigures = () => element("p", { class: "figures" }, ...[...values.keys()].map(({ label }, i) =>
			element("span", {}, quiet(`${label} `), cells[i].textContent || "")));
		const below = element("tr", { class: "stacks" });
		const update = () => {
			const open = this.opened.has(site);
			setAttributes(opener, { "aria-expanded": open });
			below.hidden = !open;
			below.replaceChildren(
				open ? element("td", { colspan: cells.length + 1 }, makeFigures(), ...details.make()) : "");
		};
		row.addEventListener("click", () => {
			if (!this.opened.delete(site))
				this.opened.add(site);
			update();
		});
		update();
		return [row, below];
	}
}
