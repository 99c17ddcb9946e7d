// The table of sites: sorted by any column, filtered by the search, each row opening into its stacks.
"use strict";

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const NAME_COLUMN = -1;

class SiteTable {
	/**
	 * @param {PageData} data
	 * @param {Frames} frames
	 */
	constructor(data, frames) {
		this.data = data;
		this.frames = frames;
		/** The cost by which stacks are ordered: the last one that the table was sorted by. */
		this.cost = 0;
		this.column = 0;
		this.descending = true;
		this.rowLimit = FIRST_ROWS;
		/** @type {boolean[] | null} */
		this.matchingFrames = null;
		/** @type {Set<Site>} */
		this.opened = new Set();
		const nameColumn = {
			label: "Site",
			help: "Your own line that leads to the allocation, or else the frame that allocated",
		};
		this.headings = [nameColumn, ...data.columns].map(({ label, help }, index) =>
			element("th", { scope: "col", title: help },
				button({ class: "plain" }, () => this.toggleSort(index - 1), label)));
		byId("sites-head").append(element("tr", {}, ...this.headings));
		byId("sites-more").addEventListener("click", () => {
			this.rowLimit += MORE_ROWS;
			this.draw();
		});
	}

	/** @param {number} column */
	toggleSort(column) {
		this.sort(column, column === this.column ? !this.descending : column !== NAME_COLUMN);
	}

	/**
	 * @param {number} column
	 * @param {boolean} descending
	 */
	sort(column, descending = true) {
		this.column = column;
		this.descending = descending;
		if (this.data.costs[column])
			this.cost = column;
		this.headings.forEach(heading => heading.removeAttribute("aria-sort"));
		this.headings[column + 1].setAttribute("aria-sort", descending ? "descending" : "ascending");
		this.draw();
	}

	/**
	 * Opens a site that is among the first of a column, with the stacks that leaked most first.
	 * @param {Site} site
	 * @param {number} column
	 */
	reveal(site, column) {
		this.opened = new Set([site]);
		this.cost = this.data.costs.findIndex(({ name }) => name === "leaked");
		this.sort(column);
		const opener = /** @type {HTMLElement} */ (byId("sites-body").querySelector("[aria-expanded=true]"));
		opener.focus();
		opener.scrollIntoView({ block: "center" });
	}

	/** @param {boolean[] | null} matchingFrames */
	search(matchingFrames) {
		this.matchingFrames = matchingFrames;
		this.rowLimit = FIRST_ROWS;
		this.draw();
	}

	/**
	 * A diff is ordered by the size of the change, so that both directions reach the top.
	 * @param {Site} a
	 * @param {Site} b
	 */
	compare(a, b) {
		if (this.column === NAME_COLUMN)
			return this.frames.name(a.frame).localeCompare(this.frames.name(b.frame));
		const [first, second] = [a.values[this.column], b.values[this.column]];
		return this.data.isDiff ? Math.abs(first) - Math.abs(second) : first - second;
	}

	/** The sites that match the search, or have a caller that does. */
	matchingSites() {
		const matching = this.matchingFrames;
		if (!matching)
			return this.data.sites.slice();
		const { parents, frames } = this.data.stackNodes;
		const underMatch = [false];
		for (let node = 1; node < parents.length; node++)
			underMatch.push(underMatch[parents[node]] || matching[frames[node]]);
		return this.data.sites.filter(site => matching[site.frame] || site.stacks.some(({ node }) => underMatch[node]));
	}

	draw() {
		const sites = this.matchingSites().sort((a, b) => this.descending ? this.compare(b, a) : this.compare(a, b));
		const largest = sites.reduce((most, site) => Math.max(most, Math.abs(site.values[this.column] || 0)), 1);
		const shown = sites.slice(0, this.rowLimit);
		byId("sites-body").replaceChildren(...shown.flatMap(site => this.makeRows(site, largest)));
		byId("sites-more").hidden = shown.length === sites.length;
		const someMerged = this.data.sites.some(site => site.stacks.length < site.stackCount);
		const searched = someMerged ? "stacks, merged ones aside" : "stacks";
		const qualifier = this.matchingFrames ? ` with a match in their ${searched}` : "";
		byId("sites-count").textContent = `${formatCount(shown.length)} of ${formatCount(sites.length)}${qualifier}`;
	}

	/**
	 * @param {number} value
	 * @param {number} column
	 */
	format(value, column) {
		return formatValue(value, this.data.columns[column].unit, this.data.isDiff);
	}

	/**
	 * @param {number} value
	 * @param {number} column
	 * @param {number} largest
	 */
	makeCell(value, column, largest) {
		const cell = element("td", { title: formatCount(value) }, value ? this.format(value, column) : "–");
		if (this.data.isDiff || value <= 0)
			cell.classList.add(changeClass(value));
		if (column === this.column) {
			cell.classList.add("sorted");
			cell.style.setProperty("--share", `${100 * Math.abs(value) / largest}%`);
		}
		return cell;
	}

	/**
	 * @param {Site} site
	 * @param {number} largest
	 */
	makeRows(site, largest) {
		const name = this.frames.shortName(site.frame);
		const title = `${this.frames.name(site.frame)}\n${this.frames.place(site.frame)}`;
		const opener = element("button", { type: "button", class: "plain", title }, name, " ",
			quiet(this.frames.shortPlace(site.frame)));
		const cells = site.values.map((value, column) => this.makeCell(value, column, largest));
		const row = element("tr", { class: "site" }, element("td", {}, opener), ...cells);
		const stacks = element("tr", { class: "stacks" });
		const update = () => {
			const open = this.opened.has(site);
			setAttributes(opener, { "aria-expanded": open });
			stacks.hidden = !open;
			stacks.replaceChildren(open ? element("td", { colspan: cells.length + 1 }, ...this.makeStacks(site)) : "");
		};
		row.addEventListener("click", () => {
			if (!this.opened.delete(site))
				this.opened.add(site);
			update();
		});
		update();
		return [row, stacks];
	}

	/** @param {number[]} costs */
	describeCosts(costs) {
		const parts = costs.map((value, cost) => `${this.format(value, cost)} ${this.data.costs[cost].name}`);
		const others = parts.filter((_, cost) => costs[cost] && cost !== this.cost);
		return [element("b", {}, parts[this.cost]), others.map(part => `, ${part}`).join("")];
	}

	/** @param {Site} site */
	makeStacks(site) {
		const stacks = site.stacks.slice().sort((a, b) => Math.abs(b.costs[this.cost]) - Math.abs(a.costs[this.cost]));
		const parts = stacks.map((stack, index) => this.makeStack(site, stack, index === 0));
		const unlisted = site.stackCount - stacks.length;
		if (unlisted) {
			const rest = this.data.costs.map((_, cost) =>
				stacks.reduce((left, stack) => left - stack.costs[cost], site.values[cost]));
			parts.push(element("p", { class: "quiet" }, ...this.describeCosts(rest),
				` in ${formatCount(unlisted)} merged ${unlisted === 1 ? "stack" : "stacks"}`));
		}
		return parts;
	}

	/**
	 * @param {Site} site
	 * @param {StackData} stack
	 * @param {boolean} open
	 */
	makeStack(site, stack, open) {
		const { parents, frames } = this.data.stackNodes;
		/** @type {number[]} */
		const path = [];
		for (let node = stack.node; node; node = parents[node])
			path.push(frames[node]);
		const callers = path.slice(path.indexOf(site.frame) + 1).slice(0, 4);
		const summary = element("summary", {}, ...this.describeCosts(stack.costs),
			quiet(callers.map(frame => ` ← ${this.frames.shortName(frame)}`).join("")));
		const list = element("ol");
		const details = element("details", open ? { open } : {}, summary, list);
		const fill = () => list.replaceChildren(...path.map(frame =>
			element("li", { title: this.frames.name(frame) },
				element(frame === site.frame ? "b" : "span", {}, this.frames.shortName(frame)), " ",
				quiet(this.frames.place(frame)))));
		if (open)
			fill();
		else
			summary.addEventListener("click", fill, { once: true });
		return details;
	}
}
