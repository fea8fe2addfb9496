"""The rules of docs/guarantees.md, each tested as a whole kind."""
