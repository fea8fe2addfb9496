"""References, fixtures and generators that the tests share."""
