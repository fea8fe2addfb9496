"""Variables, nodes, the Op protocol and the evaluator. Nothing here knows an op."""
