"""One engine, and rules by subject. A rule keeps shape, dtype, domain and errors."""
