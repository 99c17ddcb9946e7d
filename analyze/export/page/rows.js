// What the tables share: a row for each of many items, largest first, and only so many at a time.
"use strict";

const MORE_ROWS = 200;

/**
 * @param {number} value
 * @param {Column} column
 * @param {boolean} isDiff
 */
function figureCell(value, column, isDiff) {
	const text = Math.trunc(value) ? formatValue(value, column.unit, isDiff) : "–";
	const classes = classList({ minor: !column.isCost, [changeClass(Math.trunc(value))]: isDiff || value <= 0 });
	return element("td", { class: classes, title: formatCount(value) }, text);
}

/**
 * Makes a cell the one that its table is sorted by, with a bar behind its figure.
 * @param {HTMLElement} cell
 * @param {number} value
 * @param {number} fullValue
 */
function markSorted(cell, value, fullValue) {
	cell.classList.add("sorted");
	cell.style.setProperty("--share", `${100 * Math.abs(value) / (Math.abs(fullValue) || 1)}%`);
}

/**
 * After "Show more", the focus goes to the first new row.
 * @param {HTMLElement} body
 * @param {() => void} addRows
 */
function showMoreRows(body, addRows) {
	const count = body.querySelectorAll("[data-key]").length;
	addRows();
	const firstNew = body.querySelectorAll("[data-key]")[count];
	if (firstNew instanceof HTMLElement)
		firstNew.focus();
}
