"""From a graph to fused loops and planned memory. Nothing here knows the target."""
