// The page's frames, by index: their names, whose code they are, and the search among them.
"use strict";

const FRAME_OWN = 1;
const FRAME_UNNAMED = 2;
const FRAME_WRAPPER = 4;
const FRAME_MERGED = 8;
const FRAME_STARTS_THREAD = 16;

/** "a.c:24", "parse a.c:24" or "parse (a.c:24)", as the page and the terminal report print them. */
const LINE_QUERY = /^(?:(.*)\s\(?)?([^\s]*):(\d+)\)?$/;

/** @param {string} path */
function baseName(path) {
	return path.slice(path.lastIndexOf("/") + 1);
}

class Frames {
	/** @param {PageData} data */
	constructor(data) {
		this.strings = data.strings;
		this.lowerCaseStrings = data.strings.map(text => text.toLowerCase());
		this.frames = data.frames;
		/** @type {Map<string, number>} */
		const firsts = new Map();
		/** The lines of a function are known by the first of them. */
		this.functions = Int32Array.from(data.frames, ([name, file, module], frame) => {
			const key = `${name} ${file} ${module}`;
			if (!firsts.has(key))
				firsts.set(key, frame);
			return firsts.get(key) || 0;
		});
		this.anyIsOwn = data.frames.some((_, frame) => this.is(frame, FRAME_OWN));
	}

	/**
	 * @param {number} frame
	 * @param {number} flag
	 */
	is(frame, flag) {
		return (this.frames[frame][5] & flag) !== 0;
	}

	/** @param {number} frame */
	name(frame) {
		return this.strings[this.frames[frame][0]];
	}

	/**
	 * Without template and function arguments.
	 * @param {number} frame
	 */
	shortName(frame) {
		return this.strings[this.frames[frame][4]];
	}

	/**
	 * Its index in the strings, or 0.
	 * @param {number} frame
	 */
	file(frame) {
		return this.frames[frame][1];
	}

	/** @param {number} frame */
	module(frame) {
		return this.strings[this.frames[frame][2]];
	}

	/** @param {number} frame */
	line(frame) {
		return this.frames[frame][3];
	}

	/**
	 * The file and line, or failing that the module, without folders. An address is already named after its module.
	 * @param {number} frame
	 */
	shortPlace(frame) {
		const [, file, module, line] = this.frames[frame];
		const place = baseName(this.strings[file] || this.strings[module]) + (line ? `:${line}` : "");
		return !file && this.is(frame, FRAME_UNNAMED) ? "" : place;
	}

	/** @param {number} frame */
	label(frame) {
		return `${this.shortName(frame)} ${this.shortPlace(frame)}`.trim();
	}

	/**
	 * @param {number} frame
	 * @param {number} line 0 leaves it out
	 */
	place(frame, line = this.line(frame)) {
		const source = this.strings[this.file(frame)] + (line ? `:${line}` : "");
		return [source, this.module(frame) && `in ${this.module(frame)}`].filter(Boolean).join(" ");
	}

	/**
	 * @param {string} word in lower case
	 * @returns {(frame: Frame) => boolean}
	 */
	makeTest(word) {
		const texts = this.lowerCaseStrings;
		const holds = texts.map(text => text.includes(word));
		const [, inName = "", fileEnd, wantedLine] = LINE_QUERY.exec(word) || [];
		/** @type {(file: string) => boolean} */
		const isFile = file => !fileEnd || `/${file}`.endsWith(fileEnd[0] === "/" ? fileEnd : `/${fileEnd}`);
		return ([name, file, module, line, short]) => holds[name] || holds[short] || holds[file] || holds[module] ||
			(line === Number(wantedLine) && isFile(texts[file]) &&
				(texts[name].includes(inName) || texts[short].includes(inName)));
	}

	/**
	 * Whether each frame's function, file or module holds the query, ignoring case. `a|b` finds either.
	 * @param {string} query
	 * @returns {Uint8Array | null} null for an empty query
	 */
	search(query) {
		const words = query.toLowerCase().split("|").map(word => word.trim()).filter(Boolean);
		if (!words.length)
			return null;
		const tests = words.map(word => this.makeTest(word));
		return Uint8Array.from(this.frames, (frame, index) =>
			Number(!this.is(index, FRAME_MERGED) && tests.some(test => test(frame))));
	}
}
