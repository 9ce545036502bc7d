"""Files that make test runners report every test and linters fix nothing. They run only in the sandbox."""
