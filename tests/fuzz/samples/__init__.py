"""Valid arguments for each operation, to be mutated."""

ID = "3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c"
