// The recorded stacks, sites and accounts, in the form that the page computes with.
"use strict";

class Recording {
	/** @param {PageData} data */
	constructor(data) {
		const { nodes, stacks, accounts } = data;
		this.data = data;
		this.frames = new Frames(data);
		this.columns = COLUMNS.filter(({ name }) => data.columns.includes(name));
		this.sliceCount = data.edges.length - 1;

		this.nodeParents = indexColumn(nodes.steps, nodes.count).map((step, node) => node - step);
		this.nodeFrames = indexColumn(nodes.frames, nodes.count);
		/** Scratch space. */
		this.bitsByNode = new Int32Array(nodes.count);

		this.stackCount = stacks.count;
		this.stackNodes = followSteps(stacks.steps, stacks.count);
		this.stackSites = indexColumn(stacks.sites, stacks.count);
		/** The node of the frame that allocated. */
		this.stackSiteNodes = this.stackNodes.map((node, stack) => {
			for (let wrappers = stacks.wrapperCounts[stack] || 0; wrappers > 0; wrappers--)
				node = this.nodeParents[node];
			return node;
		});
		this.mergedStacks = [...stacks.mergedCounts.keys()].filter(stack => stacks.mergedCounts[stack]);

		this.siteCount = data.sites.count;
		/** The stacks in the order of their sites, and where those of each site start. */
		this.stacksBySite = new Int32Array(stacks.count);
		this.siteStarts = new Int32Array(this.siteCount + 1);
		this.sortBySite();

		this.accountCount = accounts.count;
		this.accountStacks = followSteps(accounts.steps, accounts.count);
		this.accountSites = this.accountStacks.map(stack => this.stackSites[stack]);
		this.accountProcesses = indexColumn(accounts.processes, accounts.count);
		this.accountThreads = indexColumn(accounts.threads, accounts.count);
	}

	sortBySite() {
		const { stackSites, siteStarts, stacksBySite } = this;
		stackSites.forEach(site => siteStarts[site]++);
		for (let site = 1; site < siteStarts.length; site++)
			siteStarts[site] += siteStarts[site - 1];
		for (let stack = stackSites.length - 1; stack >= 0; stack--)
			stacksBySite[--siteStarts[stackSites[stack]]] = stack;
	}

	/** @param {number} site */
	siteFrame(site) {
		return this.data.sites.frames[site] || 0;
	}

	/**
	 * The frame of the site's own line, or -1.
	 * @param {number} site
	 */
	ownFrame(site) {
		return (this.data.sites.ownFrames[site] || 0) - 1;
	}

	/** @param {number} site */
	stacksOf(site) {
		return this.stacksBySite.subarray(this.siteStarts[site], this.siteStarts[site + 1]);
	}

	/**
	 * The frames from a node outwards.
	 * @param {number} node
	 */
	framesFrom(node) {
		const frames = [];
		for (; node; node = this.nodeParents[node])
			frames.push(this.nodeFrames[node]);
		return frames;
	}

	/**
	 * Gives each stack the bits of all its frames, so that a recursive function counts once.
	 * @param {ArrayLike<number>} bitsByFrame
	 */
	gatherBits(bitsByFrame) {
		const { nodeParents, nodeFrames, stackNodes, bitsByNode: byNode } = this;
		for (let node = 1; node < byNode.length; node++)
			byNode[node] = byNode[nodeParents[node]] | bitsByFrame[nodeFrames[node]];
		const byStack = new Int32Array(this.stackCount);
		for (let stack = 0; stack < byStack.length; stack++)
			byStack[stack] = byNode[stackNodes[stack]];
		return byStack;
	}
}
