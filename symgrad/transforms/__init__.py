"""What users apply to whole graphs: batching, Jacobians, custom rules and their own rewrites."""
