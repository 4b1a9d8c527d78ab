"""One module for each lab, found by its presence. It judges answers, and holds none."""
