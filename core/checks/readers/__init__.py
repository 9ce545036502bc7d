"""One module for each format in which a runner tells what it found."""
