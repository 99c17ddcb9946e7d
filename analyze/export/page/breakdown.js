// The tables of processes and of threads. A click on a row narrows the page to it, and another widens it again.
"use strict";

const FIRST_BREAKDOWN_ROWS = 6;

class Breakdown {
	/**
	 * @param {"process" | "thread"} kind
	 * @param {View} view
	 * @param {Change} change
	 */
	constructor(kind, view, change) {
		const { data, accountProcesses, accountThreads } = view.scope.recording;
		this.kind = kind;
		this.view = view;
		this.change = change;
		this.names = kind === "process" ? data.processes.map(({ name }) => name) : data.threads;
		this.groups = kind === "process" ? accountProcesses : accountThreads;
		this.rowLimit = FIRST_BREAKDOWN_ROWS;
		this.isOffered = this.names.filter(Boolean).length > 1 && !(kind === "process" && data.isDiff);
		this.sumUp = rememberLatest(/** @param {Scope} scope */ scope => this.sumCosts(scope));
		byId(`${kind}-section`).hidden = !this.isOffered;
		byId(`${kind}-more`).addEventListener("click", () => showMoreRows(byId(`${kind}-body`), () => {
			this.rowLimit += MORE_ROWS;
			this.show(this.view);
		}));
	}

	/**
	 * Each row has the figures that the page shows once it is chosen, so a process has its own peak.
	 * @param {Scope} scope
	 */
	sumCosts(scope) {
		const isProcess = this.kind === "process";
		const mask = isProcess ? scope.makeMask(-1, scope.thread) : scope.makeMask(scope.process, -1);
		return scope.costs.filter(({ name }) => isProcess || name !== "mapped").map(column => {
			const values = scope.byAccount(isProcess && column.name === "peak" ? "processPeak" : column.name);
			return { column, values: sumByGroup(values, this.groups, this.names.length, mask) };
		});
	}

	/** @param {View} view */
	show(view) {
		this.view = view;
		if (!this.isOffered)
			return;
		const { kind, names } = this;
		const { isDiff, processes } = view.scope.recording.data;
		const costs = this.sumUp(view.scope);
		const sorted = costs.find(({ column }) => column === view.cost) || costs[0];
		const chosen = view.state[kind];
		const order = [...names.keys()]
			.filter(row => row === chosen || (names[row] && costs.some(({ values }) => values[row])))
			.sort((a, b) => Math.abs(sorted.values[b]) - Math.abs(sorted.values[a]));
		const shown = order.filter((row, place) => place < this.rowLimit || row === chosen);

		byId(`${kind}-head`).replaceChildren(element("tr", {}, element("th", { scope: "col" }, "Name"),
			...costs.map(cost => element("th", { scope: "col", class: classList({ sorted: cost === sorted }) },
				kind === "process" && cost.column.name === "peak" ? "Own peak" : cost.column.label))));
		replaceKeepingFocus(byId(`${kind}-body`), shown.map(row => {
			const cells = costs.map(({ column, values }) => figureCell(values[row], column, isDiff));
			markSorted(cells[costs.indexOf(sorted)], sorted.values[row], sorted.values[order[0]]);
			const { command = "", growth = 0 } = kind === "process" ? processes[row] : {};
			const grows = growth > 0 && view.scope.window.isWhole ? ` ${formatValue(growth, "rate", true)}` : "";
			const attributes = { class: "plain", title: command, "data-key": row, "aria-pressed": row === chosen };
			const name = element("button", { type: "button", ...attributes },
				names[row], element("b", { class: "more" }, grows), " ", quiet(command));
			const drawn = element("tr", { class: classList({ part: true, chosen: row === chosen }) },
				element("td", {}, name), ...cells);
			drawn.addEventListener("click", () => this.change({ [kind]: row === chosen ? -1 : row }));
			return drawn;
		}));
		byId(`${kind}-count`).textContent = `${formatCount(shown.length)} of ${formatCount(order.length)}`;
		byId(`${kind}-more`).hidden = shown.length === order.length;
	}
}
