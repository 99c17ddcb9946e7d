// Building the document. Strings only ever become text nodes, so no name from a recording can become markup.
"use strict";

/** @typedef {Record<string, string | number | boolean>} Attributes */

/** @param {string} id */
function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {Element} T
 * @param {T} target
 * @param {Attributes} attributes
 */
function setAttributes(target, attributes) {
	for (const [name, value] of Object.entries(attributes))
		target.setAttribute(name, String(value));
	return target;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function element(tag, attributes = {}, ...children) {
	const made = setAttributes(document.createElement(tag), attributes);
	made.append(...children);
	return made;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function svgElement(tag, attributes = {}, ...children) {
	const made = setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
	made.append(...children);
	return made;
}

/**
 * @param {Attributes} attributes
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
function button(attributes, action, ...children) {
	const made = element("button", { type: "button", ...attributes }, ...children);
	made.addEventListener("click", action);
	return made;
}

/**
 * The names of the classes whose condition holds.
 * @param {Record<string, unknown>} conditions
 */
function classList(conditions) {
	return Object.keys(conditions).filter(name => conditions[name]).join(" ");
}

/** @param {string} text */
function quiet(text) {
	return element("span", { class: "quiet" }, text);
}

/**
 * Replaces the children. If one had the focus, that goes to the new element with the same `data-key`, or to the first.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} children
 */
function replaceKeepingFocus(parent, children) {
	const focused = /** @type {HTMLElement} */ (document.activeElement);
	const hadFocus = parent.contains(focused);
	parent.replaceChildren(...children);
	if (!hadFocus)
		return;
	const keyed = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[data-key]")]);
	const heir = keyed.find(({ dataset }) => dataset.key === focused.dataset.key) || keyed[0];
	if (heir)
		heir.focus({ preventScroll: true });
}

/**
 * Runs the action named by a key, and leaves the browser's own shortcuts and typing alone.
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions
 */
function bindKeys(target, actions) {
	target.addEventListener("keydown", event => {
		const typing = event.target instanceof HTMLInputElement && event.target !== target;
		if (!actions[event.key] || typing || event.ctrlKey || event.metaKey || event.altKey)
			return;
		event.preventDefault();
		actions[event.key]();
	});
}

/**
 * @param {HTMLElement} target
 * @param {() => void} action
 */
function onWidthChange(target, action) {
	let width = target.offsetWidth;
	// A scroll bar changes the width too. Drawing in the next frame keeps the observer from calling itself.
	new ResizeObserver(() => requestAnimationFrame(() => {
		if (target.offsetWidth !== width)
			action();
		width = target.offsetWidth;
	})).observe(target);
}
