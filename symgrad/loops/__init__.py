"""The loop op, its builder, and the passes that vectorise and optimise loops."""
