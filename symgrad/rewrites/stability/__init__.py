"""Hand-written formulas become forms that neither overflow nor cancel."""
