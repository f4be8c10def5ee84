"""Whether two sides agree, and how fast each is. docs/verdict.md gives the method."""
