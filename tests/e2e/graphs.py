"""Questions to heaptrack-graph."""
import harness as h


def ask(*words):
    return h.run_json(h.GRAPH, *words, "--json")


def counts(report):
    return {row["name"]: row["count"] for row in report["types"]}
